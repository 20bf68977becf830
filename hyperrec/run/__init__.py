"""Runs: fitting one, storing it, serving and exporting from it."""
