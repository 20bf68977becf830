"""A task's objective: a softmax over all of its hyperedges, in place of one negative."""

from torch.nn import functional as F

import hyperrec as hr


@hr.loss(task="item.brand")
def brand_softmax(nodes, hyperedges, graph):
    return F.cross_entropy(10 * nodes[graph.node] @ hyperedges.T, graph.hyperedge)
