"""Node classification on Cora in a plain PyTorch loop, over random 50/25/25 splits.

    python benchmarks/cora.py data/cora

The folder has `papers.csv` (paper, label, words joined by |), and `coauthorship.csv` and
`cocitation.csv` (paper, hyperedge). Test accuracy is taken at the best validation epoch.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import hyperrec as hr

DIM, DROPOUT, EPOCHS = 128, 0.6, 100
MODELS = {
    "HGNN": ["coauthorship"],
    "UniGCNII": ["coauthorship"],
    "TA layer": ["coauthorship"],
    "TA layer, both hypergraphs": ["coauthorship", "cocitation"],
}


class Classifier(nn.Module):
    def __init__(self, kind: str, graphs: hr.Hypergraphs, classes: int) -> None:
        super().__init__()
        self.kind, self.words = kind, graphs["words"]
        self.graphs = {task: graphs[task].with_self_loops() for task in MODELS[kind]}
        self.embeddings = nn.Parameter(0.05 * torch.randn(self.words.num_hyperedges, DIM))
        layers = {
            "HGNN": lambda n: hr.nn.HGNNConv(DIM, DIM),
            "UniGCNII": lambda n: hr.nn.UniGCNIIConv(DIM, DIM, beta=math.log(0.5 / n + 1)),
        }.get(kind, lambda n: hr.nn.TALayer(DIM, MODELS[kind], gamma=4))
        self.layers = nn.ModuleList(map(layers, (1, 2) if kind.startswith("TA") else (1,)))
        self.output = nn.Linear(DIM, classes)

    def forward(self) -> Tensor:
        # A bag of words is a hypergraph too, so the first linear layer is a sparse mean.
        x = first = self.words.to_nodes(
            self.embeddings, F.dropout(self.words.weight, 0.5, self.training)
        )
        for layer in self.layers:
            graph = self.graphs if self.kind.startswith("TA") else self.graphs["coauthorship"]
            x = layer(x, graph, *[first] * (self.kind == "UniGCNII"))
            x = F.dropout(x.relu(), DROPOUT, self.training)
        return self.output(x)


def accuracy(kind: str, graphs: hr.Hypergraphs, labels: Tensor, seed: int) -> tuple[float, float]:
    """On validation and on the test."""
    torch.manual_seed(seed)
    train, valid, test = torch.randperm(len(labels)).tensor_split(
        [len(labels) // 2, len(labels) * 3 // 4]
    )
    model, best = Classifier(kind, graphs, int(labels.max()) + 1), (0.0, 0.0)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-5)
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        F.cross_entropy(model.train()()[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()().argmax(1) == labels).float()
        if right[valid].mean() > best[0]:
            best = right[valid].mean().item(), right[test].mean().item()
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    papers = pd.read_csv(arguments.data / "papers.csv")
    tables = {
        name: pd.read_csv(arguments.data / f"{name}.csv") for name in ("coauthorship", "cocitation")
    }
    tables["words"] = papers.assign(hyperedge=papers["words"].str.split("|")).explode("hyperedge")
    graphs = hr.Hypergraphs.from_frames(tables, "paper", ids=papers["paper"])

    print("| model | test accuracy | validation |\n|---|---|---|")
    for kind in MODELS:
        runs = (
            accuracy(kind, graphs, torch.tensor(papers["label"]), n)
            for n in range(arguments.splits)
        )
        valid, test = 100 * np.array(list(runs)).T
        print(
            f"| {kind} | {test.mean():.1f} ± {test.std(ddof=1):.1f} | {valid.mean():.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
