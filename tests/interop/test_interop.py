"""Each conversion, with the real library on the other side."""

import json
import os
import sys
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import AWKWARD_IDS, incidence, quick_fit, random_hypergraph
from torch_geometric import nn as pyg
from torch_geometric.data import Batch, HeteroData

import hyperrec as hr
from hyperrec import interop

os.environ.setdefault("DGLBACKEND", "pytorch")
HIF = Path(os.environ.get("HYPERREC_HIF", "data/hif"))
with_hif_files = pytest.mark.skipif(not HIF.is_dir(), reason="HYPERREC_HIF names no folder")


@pytest.fixture(scope="module")
def graphs():
    """Users and items share their IDs, and some tasks are directed and weighted."""
    rng = np.random.default_rng(0)
    rows = [(u, i, n) for u in AWKWARD_IDS for n, i in enumerate(rng.choice(AWKWARD_IDS, 5, False))]
    items = pd.DataFrame({"item": [*AWKWARD_IDS, "cold"], "brand": list("aabbccddee")})
    return hr.hypergraphs(
        hr.Dataset(pd.DataFrame(rows, columns=["user", "item", "position"]), items)
    )


def assert_same(found, expected):
    for role in ("source", "target"):
        torch.testing.assert_close(incidence(found, role), incidence(expected, role))


def through_hif(graphs, folder):
    interop.write_hif(graphs, folder / "graph.json")
    return interop.read_hif(folder / "graph.json")


def through_dgl(graphs, _):
    pytest.importorskip("dgl")  # it has no wheel for a current Python
    return interop.from_dgl(interop.to_dgl(graphs))


def test_without_dgl_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(hr.HyperrecError, match="built from source"):
        interop.to_dgl(random_hypergraph())


ROUND_TRIPS = {
    "pyg": lambda graphs, _: interop.from_hetero_data(interop.to_hetero_data(graphs)),
    "dgl": through_dgl,
    "networkx": lambda graphs, _: interop.from_networkx(interop.to_networkx(graphs)),
    "hif": through_hif,
}


@pytest.mark.parametrize("library", ROUND_TRIPS)
def test_typed_hypergraphs_come_back(graphs, library, tmp_path):
    back = ROUND_TRIPS[library](graphs, tmp_path)
    assert len(back) == len(graphs) == 6
    for task, graph in graphs.items():
        name = task.replace(".", "_") if library == "dgl" else task
        assert_same(back[name], graph)
        assert back.tasks[name].node == graphs.tasks[task].node
        assert library == "dgl" or back.tasks[name].hyperedges == graphs.tasks[task].hyperedges
    assert library == "dgl" or back.ids == graphs.ids


@pytest.mark.parametrize("library", ROUND_TRIPS)
@pytest.mark.parametrize("directed", [False, True])
def test_a_lone_hypergraph_comes_back_with_its_empty_ends(library, directed, tmp_path):
    graph = random_hypergraph(directed=directed)
    assert_same(ROUND_TRIPS[library](graph, tmp_path)["hyperedge"], graph)


def test_pygs_hypergraph_conv_gives_our_numbers_alone_and_batched():
    graphs = [random_hypergraph(weighted=False), random_hypergraph(5, 9, 1, weighted=False)]
    conv = pyg.HypergraphConv(3, 2, bias=False)
    parts = [interop.to_hypergraph_data(graph, torch.randn(graph.num_nodes, 3)) for graph in graphs]
    for data in (parts[0], Batch.from_data_list(parts)):
        graph = interop.from_hypergraph_data(data)
        torch.testing.assert_close(
            conv(data.x, data.edge_index), graph.to_nodes(graph.to_edges(conv.lin(data.x)))
        )
    directed = random_hypergraph(directed=True)
    assert_same(interop.from_hypergraph_data(interop.to_hypergraph_data(directed)), directed)


def test_a_pyg_layer_on_the_hetero_data_gives_our_numbers(graphs):
    data = interop.to_hetero_data(graphs)
    assert data.validate()
    conv = pyg.HeteroConv({key: pyg.SimpleConv("sum") for key in data.edge_types}, aggr="sum")
    x = {kind: torch.randn(its.num_nodes, 3) for kind, its in data.node_items()}
    sums = conv(x, data.edge_index_dict, edge_weight_dict=data.edge_weight_dict)
    ones = {kind: torch.ones_like(its) for kind, its in x.items()}
    totals = conv(ones, data.edge_index_dict, edge_weight_dict=data.edge_weight_dict)
    for task, graph in graphs.items():
        kind, node = task.replace(".", "_"), graphs.tasks[task].node
        torch.testing.assert_close(
            (sums[kind] / totals[kind]).nan_to_num(), graph.to_edges(x[node])
        )
    expected = graphs["user.interactions"].to_nodes(x["user_interactions"])
    torch.testing.assert_close(sums["user"] / totals["user"], expected)


def test_a_dgl_layer_on_the_heterograph_gives_our_numbers(graphs):
    pytest.importorskip("dgl")
    converted = interop.to_dgl(graphs)
    from dgl.nn import EdgeWeightNorm, GraphConv

    conv = GraphConv(3, 3, "none", weight=False, bias=False, allow_zero_in_degree=True)

    def mean(relation, x):
        part = converted[relation]
        return conv(part, x, edge_weight=EdgeWeightNorm("right")(part, part.edata["weight"]))

    for task, graph in graphs.items():
        x, kind = torch.randn(graph.num_nodes, 3), task.replace(".", "_")
        found = mean(f"from_{kind}", mean(f"to_{kind}", x))
        torch.testing.assert_close(found, graph.to_nodes(graph.to_edges(x)))


def test_each_relation_of_a_foreign_graph_is_a_task():
    pairs, data = torch.tensor([[0, 0, 2], [1, 0, 1]]), HeteroData()
    data["author"].num_nodes, data["paper"].num_nodes = 4, 2
    data["author", "writes", "paper"].edge_index = pairs
    dgl = pytest.importorskip("dgl")

    theirs = dgl.heterograph(
        {("author", "writes", "paper"): tuple(pairs)}, {"author": 4, "paper": 2}
    )
    for found in (interop.from_hetero_data(data), interop.from_dgl(theirs)):
        assert incidence(found["author.writes.paper"]).tolist() == [[1, 1], [0, 0], [0, 1], [0, 0]]
    women = networkx.davis_southern_women_graph()
    found = interop.from_networkx(women)
    expected = networkx.bipartite.biadjacency_matrix(
        women, found.ids["node"], found.tasks["hyperedge"].hyperedges
    )
    assert expected.shape == (18, 14)
    assert (interop.to_scipy(found["hyperedge"]) != expected).nnz == 0
    with pytest.raises(hr.HyperrecError, match="needs `bipartite`"):
        interop.from_networkx(networkx.path_graph(3))


def test_scipy():
    plain, directed = random_hypergraph(), random_hypergraph(directed=True)
    assert np.array_equal(interop.to_scipy(plain).toarray(), incidence(plain))
    assert_same(interop.from_scipy(incidence(plain).numpy()), plain)
    sides = [interop.to_scipy(directed, side) for side in ("senders", "receivers")]
    assert np.array_equal(sides[0].toarray(), incidence(directed, "target"))
    assert_same(interop.from_scipy(*sides), directed)
    with pytest.raises(hr.HyperrecError, match="two matrices"):
        interop.to_scipy(directed)


def test_a_user_and_an_item_of_one_id_stay_two(graphs, tmp_path):
    assert {("user", "007"), ("item", "007")} <= set(interop.to_networkx(graphs))
    interop.write_hif(graphs, tmp_path / "graph.json")
    nodes = {entry["node"] for entry in json.loads((tmp_path / "graph.json").read_text())["nodes"]}
    assert len(nodes) == 19
    assert {"user:007", "item:007"} <= nodes


def test_hif_from_elsewhere(tmp_path):
    incidences = [
        {"edge": "e", "node": 1, "direction": "tail", "weight": 2},
        {"edge": "e", "node": "1", "direction": "head"},
    ]
    document = {
        "incidences": incidences,
        "edges": [{"edge": "e", "weight": 3}],
        "nodes": [{"node": "z"}],
    }
    (path := tmp_path / "graph.json").write_text(json.dumps(document), encoding="utf-8-sig")
    found = interop.read_hif(path)
    assert found.ids == {"node": ["z", 1, "1"]}
    assert incidence(found["hyperedge"], "target").tolist() == [[0], [6], [0]]
    assert incidence(found["hyperedge"], "source").tolist() == [[0], [0], [3]]
    for text, cause in [
        ("{", "invalid json"),
        ('{"incidences": [{"edge": 1}]}', r"0\.node field required"),
    ]:
        path.write_text(text)
        with pytest.raises(hr.HyperrecError, match=cause):
            interop.read_hif(path)


@with_hif_files
def test_hifs_own_files(graphs, tmp_path):
    import jsonschema

    valid, invalid = (
        [*(HIF / name).glob("*.json")] for name in ("HIF-compliant", "HIF-non-compliant")
    )
    assert min(len(valid), len(invalid)) > 10
    for path in invalid:
        with pytest.raises(hr.HyperrecError, match="not valid HIF"):
            interop.read_hif(path)
    schema = json.loads((HIF / "hif_schema.json").read_text())
    for found in [graphs, *map(interop.read_hif, [*valid, HIF / "lesmis.hif.json"])]:
        back = through_hif(found, tmp_path)
        jsonschema.validate(json.loads((tmp_path / "graph.json").read_text()), schema)
        assert back.ids == found.ids
        for task, (_, names, members) in found.tasks.items():
            assert back.tasks[task].hyperedges == names
            assert sorted(back.tasks[task].members.weights) == sorted(members.weights)


def test_hypergraphs_from_frames_and_from_a_run(board):
    frame = pd.DataFrame(
        {"paper": [10, 2, 2], "hyperedge": ["ann", "ann", "bob"], "weight": [1, 2, 3]}
    )
    found = hr.Hypergraphs.from_frames({"authors": frame}, "paper", ids=[2, 5, 10])
    assert incidence(found["authors"]).tolist() == [[2, 3], [0, 0], [1, 0]]
    assert hr.Hypergraphs.from_frames({"authors": frame}, "paper").ids["paper"] == ["2", "10"]
    with pytest.raises(hr.HyperrecError, match="has the paper 10, and ids does not"):
        hr.Hypergraphs.from_frames({"authors": frame}, "paper", ids=[2])
    saved, compiled = quick_fit(board, refit=False).hypergraphs(), hr.hypergraphs(board)
    assert len(compiled["user.interactions"]) == 60 * 6  # the training rows
    assert list(saved.over("item")) == list(compiled.over("item"))
    for task in compiled:
        assert_same(saved[task], compiled[task])
