"""Encoders give nodes their features."""

from hyperrec.encoders.base import Encoder
from hyperrec.encoders.id_table import IdTable

__all__ = ["Encoder", "IdTable"]
