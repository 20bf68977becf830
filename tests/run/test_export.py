"""Each format, in the hands of its real consumer."""

import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from helpers import AWKWARD_IDS, checkerboard, quick_fit

import hyperrec as hr
from hyperrec.run.export_folder import Embeddings, read_items, write_export
from hyperrec.run.formats import FORMATS

ODD = [*AWKWARD_IDS, "50%20", "a\tb", "a\nb", "\\N", "a\\", "\u00a0x", "\\."]
NAMES = {f"i{n}": name for n, name in enumerate(ODD)}
with_postgres = pytest.mark.skipif(
    "HYPERREC_POSTGRES" not in os.environ, reason="HYPERREC_POSTGRES names no server"
)


@pytest.fixture(scope="module")
def run():
    frame, items = (table.replace({"item": NAMES}) for table in checkerboard())
    data = hr.Dataset(frame, items, real_ids=["\\N"])
    return hr.fit(data, settings={"train.epochs": 3}, verbose=False)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def lists(frame, by, of):
    return frame.groupby(by)[of].agg(list).to_dict()


@pytest.mark.parametrize("format", FORMATS)
def test_every_id_and_number_comes_back_exactly(run, format, tmp_path):
    run.export(tmp_path, format)
    ids, vectors, _ = read_items(tmp_path)
    assert list(ids) == list(run.embeddings().index)
    assert np.array_equal(vectors.astype(np.float32), run.embeddings())
    facts = manifest(tmp_path)
    assert (facts["dimension"], facts["metric"], facts["run"]["recipe"]) == (64, "dot", "fused")
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(
        [*facts["files"], "manifest.json"]
    )


@pytest.mark.parametrize("format", ["npy", "parquet"])
def test_faiss_finds_our_recommendations(run, format, tmp_path):
    faiss = pytest.importorskip("faiss")

    def read(path):
        if format == "npy":
            return json.loads(path.with_suffix(".ids.json").read_text()), np.load(path)
        frame = pd.read_parquet(path)
        return list(frame["id"]), np.stack(frame["vector"])

    (users, queries), (items, vectors) = map(read, run.export(tmp_path, format))
    index, seen = (
        faiss.IndexFlatIP(64),
        lists(pd.read_parquet(tmp_path / "seen.parquet"), "user", "item"),
    )
    index.add(vectors)
    found = {
        user: [items[n] for n in row if items[n] not in seen[user]][:5]
        for user, row in zip(users, index.search(queries, 20)[1], strict=True)
    }
    assert found == lists(run.recommend(k=5, rerank=False), "user", "item")


def test_a_reader_of_word2vec_text_finds_our_neighbours(run, tmp_path):
    header, *lines = run.export(tmp_path, "word2vec")[1].read_text().splitlines()
    keys = np.array([unquote(line.split(" ")[0]) for line in lines])
    vectors = np.array([line.split(" ")[1:] for line in lines], float)
    assert header == f"{len(keys)} {vectors.shape[1]}"
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(2 * np.eye(len(keys)) - vectors @ vectors.T)[:, :5]
    found = dict(zip(keys, keys[nearest].tolist(), strict=True))
    assert found == lists(run.similar(k=5), "item", "similar")


def after_the_manuals_sql(export, *statements):
    """Each statement's answer, as JSON. It all runs in a schema of its own, and is rolled back."""
    page = (Path(__file__).parents[2] / "docs" / "postgres.md").read_text()
    manual = "".join(re.findall(r"(?s)```sql\n(.*?)```", page))
    script = [
        "BEGIN; CREATE SCHEMA hyperrec_test; SET LOCAL search_path = hyperrec_test, public;",
        manual.replace("vector(128)", f"vector({manifest(export)['dimension']})"),
        *(f"{statement};" for statement in statements),
        "ROLLBACK;",
    ]
    command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", os.environ["HYPERREC_POSTGRES"]]
    done = subprocess.run(
        command, input="\n".join(script).encode(), cwd=export, capture_output=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return [json.loads(line) for line in done.stdout.splitlines()]


def for_each_user(column, k):
    one = f"ARRAY(SELECT {column} FROM recommend(id, {k}))"
    return f"SELECT json_object_agg(id, {one}) FROM users"


@with_postgres
def test_postgresqls_candidates_are_reranked_as_recommend_ranks_them(shop, cli, tmp_path):
    run = quick_fit(shop, "fused", {"rerank.enabled": True}, out="run")
    run.export(tmp_path / "sql", "pgvector")
    asked = "SELECT json_agg(item) FROM recommend('u1', 100)"
    (candidates,) = after_the_manuals_sql(tmp_path / "sql", asked)
    Path("candidates.txt").write_text("\n".join(candidates))
    out = cli("recommend", "run", "u1", "--allow", "candidates.txt", "-k", 5)[1]
    expected = list(run.recommend("u1", k=5)["item"])
    assert list(run.rerank(candidates, user="u1", k=5)["item"]) == expected
    assert [line.split(",")[1] for line in out.splitlines()[1:]] == expected


@with_postgres
def test_postgresql_finds_our_recommendations(run, tmp_path):
    run.export(tmp_path, "pgvector")
    asked = for_each_user("item", 5), for_each_user("score", 5), for_each_user("item", 99)
    items, scores, unseen = after_the_manuals_sql(tmp_path, *asked)
    assert items == lists(run.recommend(k=5, rerank=False), "user", "item")
    for user, expected in lists(run.recommend(k=5, rerank=False), "user", "score").items():
        assert scores[user] == pytest.approx(expected, abs=1e-4)
    assert {len(its) for its in unseen.values()} == {40 - 8}
    with pytest.raises(RuntimeError, match="unknown user nobody"):
        after_the_manuals_sql(tmp_path, "SELECT * FROM recommend('nobody')")


@with_postgres
def test_postgresql_uses_its_index_and_still_fills_each_list(tmp_path):
    """The users have seen none of their best items, more than one search finds, and nearly all."""
    count, rng, seen = 8000, np.random.default_rng(0), {"new": 0, "keen": 600, "sated": 7990}
    ids, items = pd.Index(range(count), dtype="str"), rng.normal(size=(count, 8)).astype("f4")
    users = rng.normal(size=(len(seen), 8)).astype("f4")
    ranked = dict(zip(seen, ids.to_numpy()[np.argsort(-users @ items.T)], strict=True))
    pairs = [(user, item) for user, n in seen.items() for item in ranked[user][:n]]
    sets = {"user": Embeddings(pd.Index(list(seen)), users), "item": Embeddings(ids, items)}
    write_export(
        tmp_path, "pgvector", sets, pd.DataFrame(pairs, columns=["user", "item"]), {}, None
    )
    scans = "SELECT pg_stat_get_xact_numscans('{}'::regclass)".format
    asked = [scans("items_by_score"), scans("items")]
    *before, _, index, table, found = after_the_manuals_sql(
        tmp_path,
        *asked,
        "SELECT count(*) FROM generate_series(1, 10) n, recommend('new', 10 + n - n)",
        *asked,
        for_each_user("item", 10),
    )
    assert (index - before[0], table - before[1]) == (10, 0)
    assert {len(its) for its in found.values()} == {10}
    for user, n in seen.items():
        assert not {*found[user]} & {*ranked[user][:n]}
        assert len({*found[user]} & {*ranked[user][n : n + 10]}) >= 9


def test_hyperedges_and_views_are_means(run, tmp_path):
    *_, edges, view = run.export(tmp_path, hyperedges="item.genre", views=["item.genre"])
    genre = checkerboard()[1].replace({"item": NAMES}).set_index("item")["genre"]
    means = run.embeddings().groupby(genre).mean()
    edges, view = pd.read_parquet(edges), pd.read_parquet(view)
    np.testing.assert_allclose(np.stack(edges["vector"]), means.loc[edges["id"]], atol=1e-5)
    np.testing.assert_allclose(np.stack(view["vector"]), means.loc[genre[view["id"]]], atol=1e-5)
    with pytest.raises(hr.HyperrecError, match=r"no task 'genre', only .*item\.genre"):
        run.export(tmp_path, hyperedges="genre")


@pytest.mark.parametrize("old", ["run", "parquet", "pgvector"])
def test_aligning_undoes_a_rotation_and_keeps_the_scores(run, old, tmp_path):
    turned = hr.Run(
        type(run.contents)(run.manifest, dict(run.contents.arrays), run.contents.tables)
    )
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))[0].astype(np.float32)
    arrays = run.contents.arrays["outputs"]
    turned.contents.arrays["outputs"] = arrays | {
        key: arrays[key] @ turn for key in ("nodes/item", "users/known")
    }
    run.save(tmp_path / "old") if old == "run" else run.export(tmp_path / "old", old)
    users, items = map(np.load, turned.export(tmp_path / "new", "npy", align_to=tmp_path / "old"))
    np.testing.assert_allclose(items, run.embeddings(), atol=1e-3)
    np.testing.assert_allclose(
        users @ items.T, run.embeddings("user") @ run.embeddings().T, atol=1e-3
    )
    turned.export(tmp_path / "next", "npy", align_to=tmp_path / "new")
    assert np.array_equal(np.load(tmp_path / "next" / "item.npy"), items)
    again = turned.embeddings() @ np.load(tmp_path / "new" / "rotation.npy")
    np.testing.assert_allclose(again, items, atol=1e-3)
    assert manifest(tmp_path / "new")["aligned"] == {
        "shared_items": 40,
        "mean_cosine": pytest.approx(1),
    }


def test_vectors_that_say_nothing_are_counted(cli, tmp_path):
    items = pd.DataFrame({"item": [*checkerboard()[1]["item"], "x", "y", "z"]})
    run = quick_fit(hr.Dataset(checkerboard()[0], items, keys={"item": "item"}), "lightgcn")
    run.contents.arrays["outputs"]["nodes/item"][0] = 0
    run.save("run")
    assert "item: 3 of 43 vectors are indistinguishable" in cli("export", "run", "--out", "out")[2]
    facts = manifest(tmp_path / "out")["vectors"]["item"]
    assert (facts["zero"], facts["unplaced"], facts["indistinguishable"]) == (1, 3, 3)
    run.contents.arrays["outputs"]["nodes/item"][0] = np.nan
    with pytest.raises(hr.HyperrecError, match="not finite"):
        run.export("other")


def test_an_export_is_replaced_whole_or_not_at_all(run, board, tmp_path, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    (tmp_path / "notes.txt").write_text("mine")
    run.export(tmp_path), run.export(tmp_path, "npy")
    before, other = files(), quick_fit(board)
    assert {"item.npy", "item.parquet"} <= before.keys()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pd.DataFrame, "to_parquet", lambda *_, **__: 1 / 0)  # the last file but one
        other.export(tmp_path)
    assert files() == before
    other.export(tmp_path)
    assert sorted(files()) == [
        "item.parquet",
        "manifest.json",
        "notes.txt",
        "seen.parquet",
        "user.parquet",
    ]
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(
        hr.HyperrecError, match=r"manifest\.json exists and is not an earlier export"
    ):
        other.export(tmp_path)
