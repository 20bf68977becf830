"""Hypergraphs, and means across them."""

from hyperrec.hypergraph.hypergraph import Block, Hypergraph
from hyperrec.hypergraph.typed import TypedHypergraph

__all__ = ["Block", "Hypergraph", "TypedHypergraph"]
