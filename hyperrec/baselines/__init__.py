"""The models that the default is compared with."""
