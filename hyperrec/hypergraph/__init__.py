"""Hypergraphs, and means across them."""

from hyperrec.hypergraph.hypergraph import Batch, Block, Hypergraph
from hyperrec.hypergraph.named import Hypergraphs
from hyperrec.hypergraph.typed import TypedHypergraph

__all__ = ["Batch", "Block", "Hypergraph", "Hypergraphs", "TypedHypergraph"]
