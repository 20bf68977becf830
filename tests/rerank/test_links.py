"""The links and their messages, against dense arithmetic and counts by hand."""

import numpy as np
import pandas as pd
import pytest
from helpers import events
from scipy import sparse

import hyperrec as hr
from hyperrec.data import Histories, make_split
from hyperrec.rerank import matrices, task_links
from hyperrec.rerank.event_links import Events, most_links
from hyperrec.rerank.history import Senders, read_history
from hyperrec.rerank.links import Nearest, Pairs, Shared, Table
from hyperrec.rerank.regression import regression_links
from hyperrec.rerank.signals import Signals
from hyperrec.rerank.trends import item_facts
from hyperrec.tasks import Memberships


def random(rows, columns, seed, density=0.3):
    return sparse.random_array((rows, columns), density=density, rng=seed, dtype=np.float32).tocsr()


def largest(dense, k):
    return dense * (dense >= np.sort(dense)[:, [-k]])


def past(frame, **options):
    split = make_split(hr.Dataset(frame, **options), "none")
    return Histories.known(split), Signals.of(split)


def test_a_pruned_product_has_each_rows_largest_entries(monkeypatch):
    monkeypatch.setattr(matrices, "_PRODUCTS_AT_ONCE", 50)
    a, b, c = random(30, 20, 0), random(20, 25, 1), random(25, 30, 2)
    whole = (a @ b @ c).toarray()
    found = matrices.top_product(a, b, c, k=4, diagonal=True).toarray()
    assert np.allclose(found, largest(whole, 4))
    found = matrices.top_product(a, b, c, k=4).toarray()
    assert np.allclose(found, largest(whole * (1 - np.eye(30)), 4))


def test_a_pruned_sum_has_each_rows_largest_entries(monkeypatch):
    monkeypatch.setattr("hyperrec.rerank.matrices._PRODUCTS_AT_ONCE", 50)
    one, other = np.random.default_rng(0).random((2, 30, 20), np.float32)
    found = matrices.top_sum([(0.5, sparse.csr_array(one)), (2, sparse.csr_array(other))], k=3)
    assert np.allclose(found.toarray(), largest(0.5 * one + 2 * other, 3))


def test_a_huge_catalogue_keeps_fewer_links_of_each_item():
    assert [*map(most_links, (10, 125_000, 250_000, 10**7))] == [100, 100, 50, 25]


def test_ties_at_the_limit_do_not_make_a_row_longer():
    rows = np.array([[0, 0, 0, 0], [1, 2, 1, 1], [3, 0, 0, 0], [1, 1, 1, 1]], np.float32)
    kept = matrices.top(sparse.csr_array(rows), 2).toarray()
    assert kept.tolist() == [[0, 0, 0, 0], [1, 2, 0, 0], [3, 0, 0, 0], [1, 1, 0, 0]]


@pytest.fixture
def asked():
    """Senders with three weightings, those as [weightings, queries, items], and some pairs."""
    nodes = random(6, 15, 3)
    weights = np.random.default_rng(0).random((nodes.nnz, 3), np.float32)
    dense = np.stack([matrices.with_values(nodes, w).toarray() for w in weights.T])
    return Senders(nodes, weights), dense, Pairs(random(6, 15, 4, 0.5))


def test_a_table_gives_the_exact_sums_and_the_largest_link(asked):
    (senders, weights, pairs), links = asked, random(15, 15, 5)
    found, dense = Table(links).propagate(senders, pairs), links.toarray()
    assert np.allclose(found[:, :3], (weights @ dense)[:, pairs.query, pairs.item].T)
    strongest = ((weights[0] > 0)[:, :, None] * dense).max(1)
    assert np.allclose(found[:, 3], strongest[pairs.query, pairs.item])


def test_shared_memberships_give_what_their_table_would(asked):
    (senders, weights, pairs), sending, receiving = asked, random(15, 7, 5), random(15, 7, 6)
    found = Shared(sending, receiving).propagate(senders, pairs)
    expected = weights @ (sending @ receiving.T).toarray()
    assert np.allclose(found[:, :3], expected[:, pairs.query, pairs.item].T)


def test_the_nearest_hyperedges_vote_by_the_square_of_their_likeness(asked):
    (senders, weights, pairs), members = asked, random(9, 15, 5)
    found = Nearest(members.T.tocsr(), members).propagate(senders, pairs)
    units = weights[0] / np.linalg.norm(weights[0], axis=1, keepdims=True)
    expected = (units @ members.toarray().T) ** 2 @ members.toarray()
    assert np.allclose(found[:, 0], expected[pairs.query, pairs.item])


def test_each_item_is_regressed_on_its_nearest_ones(monkeypatch):
    monkeypatch.setattr("hyperrec.rerank.regression._ITEMS_AT_ONCE", 16)
    rng = np.random.default_rng(0)
    x = rng.random((200, 40)) * (rng.random((200, 40)) < 0.2)
    length = np.linalg.norm(x, axis=0)
    units, expected = x / length, np.zeros((41, 41))
    for item in range(40):
        near = np.argsort(-units[:, item] @ units)[1:21]
        ridge = np.vstack([units[:, near], np.eye(20)]), np.append(units[:, item], np.zeros(20))
        weights = np.linalg.lstsq(*ridge)[0].clip(0)
        expected[near, item] = weights * length[item] ** 0.8 / length[near]
    with_an_unused_item = sparse.csr_array(np.pad(x, ((0, 0), (0, 1))).astype(np.float32))
    assert np.allclose(regression_links(with_an_unused_item).toarray(), expected, atol=1e-5)


def test_items_that_share_no_user_have_no_regression():
    assert regression_links(sparse.eye_array(5, dtype=np.float32, format="csr")).nnz == 0


def test_a_directed_task_links_only_from_source_to_target():
    members = Memberships(np.array([0, 1, 2]), np.zeros(3, int), None, np.array([1, 2, 2]))
    link = task_links.item_link(task_links.Incidence.of(members, 4).for_cosines())
    assert np.argwhere((link.sending @ link.receiving.T).toarray()).tolist() == [[0, 1], [0, 2]]


def test_a_rare_hyperedge_links_more_strongly_than_a_common_one():
    node, edge = np.array([0, 1, 0, 2, 3, 4, 5]), np.array([0, 0, 1, 1, 1, 1, 1])
    cosines = task_links.Incidence.of(Memberships(node, edge, None, None), 6).for_cosines()
    link = task_links.item_link(cosines)
    of_first = (link.sending @ link.receiving.T).toarray()[0]
    assert of_first[1] > of_first[2] > 0


def test_what_follows_is_counted_within_a_user_and_between_baskets():
    rows = events("u a 1; u b 2; u c 2; u d 3; v d 1; v e 2; w f 1", "user item position")
    log = Events(*past(rows.astype({"position": int})))
    after = log.links("Neighbours", {"reach": 5, "targets": "after"})
    before = log.links("Neighbours", {"reach": 5, "targets": "before"})

    def named(table):
        return {"abcdef"[i] + "abcdef"[j] for i, j in zip(*table.links.nonzero(), strict=True)}

    assert named(after["next"]) == {"ab", "ac", "bd", "cd", "de"}
    assert named(after["later"]) == {"ad"}
    assert named(before["next"]) == {pair[::-1] for pair in named(after["next"])}


def test_a_return_makes_no_link_and_no_trend():
    rows = events("u a buy; u b return; v a buy; v c buy", "user item event")
    histories, signals = past(rows)
    users = Events(histories, signals).links("Interactions", {})["users"]
    assert np.argwhere(users.links.toarray()).tolist() == [[0, 2], [2, 0]]
    assert item_facts(histories, signals)[1, 0] == 0


def test_an_event_fades_by_its_age_at_the_query():
    days = pd.to_datetime(["2024-01-01", "2024-03-01", "2024-01-05"])
    histories, signals = past(events("u a; u b; v a").assign(timestamp=days))
    now = np.full(2, pd.Timestamp("2024-04-30").timestamp())
    own = read_history(histories, now, signals).own.weights
    # At a half-life of 60 days, u's events are two and one half-lives old.
    assert np.isclose(own[:2].T, [0.25, 0.5]).all(1).any()


def test_one_event_dated_far_ahead_does_not_end_all_trends():
    days = pd.date_range("2024-01-01", periods=200)
    rows = pd.DataFrame(
        {"user": range(200), "item": ["old"] * 150 + ["hot"] * 50, "timestamp": days}
    )
    rows.loc[200] = [0, "typo", pd.Timestamp("2099-01-01")]
    hot, old, typo = item_facts(*past(rows))[:, 0]
    assert hot > max(old, typo)
