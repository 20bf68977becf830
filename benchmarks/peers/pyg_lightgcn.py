"""An epoch of PyG's LightGCN. Its quickest input is a CSR matrix that is normalised once."""

from typing import Any

import numpy as np
import torch
from _job import answer, fastest
from torch_geometric.nn import LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected


def work(
    user: np.ndarray, item: np.ndarray, shape: np.ndarray, batch_size: int, graph: str
) -> dict[str, Any]:
    users, nodes = int(shape[0]), int(shape.sum())
    pairs = torch.tensor(np.stack([user, item + users]))
    edges, weight = gcn_norm(to_undirected(pairs), num_nodes=nodes, add_self_loops=False)
    if graph == "csr":
        edges, weight = to_torch_csr_tensor(edges, weight, nodes), None
    model = LightGCN(nodes, 64, 3, normalize=False)
    optimizer = torch.optim.Adam(model.parameters(), 0.001, fused=True)

    def epoch() -> None:
        for batch in torch.randperm(len(user)).split(batch_size):
            positive = pairs[:, batch]
            negative = torch.stack([positive[0], torch.randint(users, nodes, batch.shape)])
            both = torch.cat([positive, negative], 1)
            loss = model.recommendation_loss(*model(edges, both, weight).chunk(2), both.unique())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return {"seconds": fastest(epoch, 1)[0]}


answer(work)
