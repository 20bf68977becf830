"""Reranking: the TA layer over (query, candidate) pairs, fed by the live hypergraphs."""
