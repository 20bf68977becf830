"""A task's hyperedges, and its view of the nodes, in the space of the exported vectors."""

import numpy as np
import pandas as pd
import torch

from hyperrec.hypergraph import Hypergraph
from hyperrec.run.export_folder import Embeddings


def of_hyperedges(graph: Hypergraph, names: pd.Index, nodes: Embeddings) -> Embeddings:
    """The mean of each one's members. A name that only a fold had is left out."""
    kept = np.unique(graph.hyperedge.numpy())
    return Embeddings(names[kept], graph.to_edges(torch.from_numpy(nodes.vectors)).numpy()[kept])


def as_seen_by(graph: Hypergraph, nodes: Embeddings) -> Embeddings:
    """The mean of each node's hyperedges. A node that is in none is left out."""
    vectors, kept = (
        graph.to_nodes(graph.to_edges(torch.from_numpy(nodes.vectors))),
        graph.covered.numpy(),
    )
    return Embeddings(nodes.ids[kept], vectors.numpy()[kept])
