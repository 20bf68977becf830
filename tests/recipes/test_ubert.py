"""U-BERT: what it reads for a pair, what it learns, and predicting from a saved run."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import interrupted, quick_fit
from tiny import language_model

import hyperrec as hr
from hyperrec.console import Reporter
from hyperrec.data import Folds, Histories, Part, make_split
from hyperrec.encoders.text_models import DEFAULT_MODEL
from hyperrec.encoders.ubert.corpus import Corpus
from hyperrec.encoders.ubert.pretraining import PretrainingHeads
from hyperrec.encoders.ubert.rater import Rater
from hyperrec.encoders.ubert.settings import UbertSettings
from hyperrec.encoders.ubert.training import ReviewTraining
from hyperrec.models.problem import Problem

library = pytest.importorskip("transformers")
CPU = torch.device("cpu")


def reviews(users=120, items=60, each=7, seed=0):
    """A user rates 5 what suits them and else 1. Only reviews tell the kinds of both."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        for position, item in enumerate(rng.choice(items, each, replace=False)):
            text = f"{['aaa', 'zzz'][user % 2]} {['bbb', 'yyy'][item % 2]} "
            suits = bool(user % 2 == item % 2)
            rows.append((user, item, position, 1 + 4 * suits, text + ["bad", "good"][suits]))
    frame = pd.DataFrame(rows, columns=["user", "item", "position", "rating", "review"])
    return frame.assign(scenario=np.where(frame["item"] < items // 2, "books", "tools"))


def untrained(frame, **settings):
    split, chosen = make_split(hr.Dataset(frame, target="all")), UbertSettings(**settings)
    corpus = Corpus(split, chosen, language_model(), 24, CPU, Reporter(verbose=False))
    valid, folds = Histories.held_out(split, Part.VALID), Folds(split, 4, ordered=False)
    users, items, domains = map(len, (split.data.users, split.data.items, split.data.scenarios))
    heads = PretrainingHeads(corpus.tokens.width, len(corpus.words), chosen.dim).eval()
    weights = Rater(users, items, domains, chosen).eval(), heads
    ubert = ReviewTraining(
        Problem(split, None, folds, valid, CPU), corpus, *weights, np.arange(items)
    )
    torch.nn.init.normal_(ubert.rater.output.weight, std=0.05)
    return ubert


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ubert") / "run"
    settings = {"train.epochs": 20, "ubert.epochs": 20, "ubert.lr": 0.003}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYPERREC_CACHE", str(folder.parent / "cache"))
        quick_fit(hr.Dataset(reviews(), target="all"), "ubert", settings, out=folder, refit=False)
    return folder


@pytest.mark.parametrize("part", [*Part, "known"])
def test_a_pairs_own_review_reaches_neither_side(part):
    frame = reviews(12, 10)
    # The pair of a row may have another row, also across the split.
    frame = pd.concat([frame, frame[::3].assign(position=-1)])
    names = {5: "valid", 6: "test"}
    ubert = untrained(frame.assign(split=frame["position"].map(names).fillna("train")))
    split, sides, text = ubert.problem.split, ubert.sides, ubert.corpus.text
    if part == Part.TRAIN:
        rows, evidence = sides.taught, ubert._training_evidence
        pairs = sides.pairs(rows)
    elif part == "known":
        rows, evidence = np.arange(len(frame)), ubert.evidence(Histories.known(split))
        pairs = sides.pairs(rows)
    else:
        histories = Histories.held_out(split, part)
        (pairs, rows), evidence = sides.asked(histories), ubert.evidence(histories)
    states = evidence.reviews.states.clone().requires_grad_()
    evidence = replace(evidence, reviews=replace(evidence.reviews, states=states))
    row_of_token = np.repeat(np.arange(len(evidence.reviews.lengths)), evidence.reviews.lengths)
    row_of_token = pd.Index(text).get_indexer(row_of_token)

    user, item, trained_on = split.data.user_num, split.data.item_num, split.rows(Part.TRAIN)
    for row, rating in zip(rows, ubert.rater(pairs, evidence), strict=True):
        (gradient,) = torch.autograd.grad(rating, states, retain_graph=True)
        read = np.unique(row_of_token[gradient.any(1).numpy()])
        by_user, of_item = user[read] == user[row], item[read] == item[row]
        assert (by_user != of_item).all()  # one of the two, and never both
        assert by_user.sum() == 4 or part in (Part.TRAIN, Part.VALID)
        assert of_item.any()
        assert trained_on[read[of_item]].all()
        assert part == "known" or (split.part[read] < max(part, 1)).all()


def test_low_ratings_are_learned_and_predicted_though_no_ranking_is_scored_on_them():
    frame = reviews(30, 20)
    frame["split"] = frame["position"].map({5: "valid", 6: "test"}).fillna("train")
    default, every_row = (
        quick_fit(hr.Dataset(frame, target=target), "ubert").evaluate()["test"]
        for target in (None, "all")
    )
    assert default["queries"] == len(frame.query("position == 6 and rating == 5")) < 30
    assert default["mse"] == every_row["mse"]


def test_a_test_rows_review_and_rating_do_not_change_its_prediction():
    frame = reviews(30, 20)
    last = frame["position"] == 6
    other = frame.assign(
        review=frame["review"].mask(last, "x"), rating=frame["rating"].mask(last, 3)
    )
    runs = [
        quick_fit(hr.Dataset(f, target="all"), "ubert", {"ubert.biases": False}, refit=False)
        for f in (frame, other)
    ]
    first, second = (run.predict(frame[last])["prediction"] for run in runs)
    assert first.equals(second)
    assert first.nunique() > 10


def test_the_biases_are_a_ridge_regression_and_leave_out_the_pairs_own_rating():
    frame = reviews(30, 20).assign(rating=np.random.default_rng(0).normal(3, 1, 210))
    ubert = untrained(frame)
    sides, data, evidence = ubert.sides, ubert.problem.split.data, ubert._training_evidence
    design = np.hstack([np.eye(30)[data.user_num], np.eye(20)[data.item_num]])
    x, y = design[sides.taught], sides.standard[sides.taught]
    ridge = np.diag(np.repeat([*sides.shrinks.values()], [30, 20]))
    held_out = np.flatnonzero(~sides.train)
    expected = design[held_out] @ np.linalg.solve(x.T @ x + ridge, x.T @ y)
    assert evidence.biases(sides.pairs(held_out)) == pytest.approx(expected, abs=1e-3)
    left_out = [
        row @ np.linalg.solve(x.T @ x - np.outer(row, row) + ridge, x.T @ y - row * rating)
        for row, rating in zip(x, y, strict=True)
    ]
    assert evidence.biases(sides.pairs(sides.taught)) == pytest.approx(left_out, abs=0.03)


def test_the_features_of_a_fold_are_without_its_reviews():
    ubert = untrained(reviews(30, 20))
    expected = {fold: ubert._read_items(fold) for fold in (0, 1)}
    hidden = np.zeros(len(ubert._reviews.lengths), dtype=bool)
    hidden[ubert.corpus.text[ubert.problem.folds.targets(0) | ~ubert.sides.train]] = True
    ubert._reviews.states[np.repeat(hidden, ubert._reviews.lengths)] *= -1
    for fold, vectors in expected.items():
        assert torch.equal(ubert._read_items(fold), vectors) == (fold == 0)


def test_each_mask_is_labelled_with_its_word():
    frame = reviews(3, 10).assign(review="bad [MASK] a good pan, and past the cut, great")
    corpus = untrained(frame, mask_rate=1).corpus
    for text in corpus.masked[Part.TRAIN].text:
        labels = corpus.labels[text]
        assert [corpus.words[n] for n in labels[labels >= 0]][:2] == ["bad", "good"]
        assert labels[0] >= 0
        assert corpus.words.index("great") not in labels
    assert (corpus.labels[corpus.text] < 0).all()


def test_it_learns_what_biases_cannot(trained):
    run = hr.load_run(trained)
    assert run.manifest.biases["test"]["mse"] > 3.5
    assert run.evaluate()["test"]["mse"] < 0.5
    words, rating = run.manifest.log[3]["loss"].values()
    assert words < 0.95 * run.manifest.log[0]["loss"]["opinion words"]
    assert rating < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_pretraining_learns_the_rating_from_any_start(seed):
    settings = {"train.epochs": 4, "ubert.epochs": 1, "model.dim": 8}
    data = hr.Dataset(reviews(), target="all")
    log = quick_fit(data, "ubert", settings, seed=seed, refit=False).manifest.log
    assert log[3]["loss"]["review's rating"] < 0.1  # the mean rating gets 1


def test_evaluate_reports_the_errors_of_predict(trained, cli):
    run, test = hr.load_run(trained), reviews().query("position == 6")
    errors = run.predict(test)["prediction"].to_numpy() - test["rating"]
    for scenario, rows in [(None, errors), *errors.groupby(test["scenario"])]:
        figures = run.evaluate(5, scenario)["test"]
        assert figures["mse"] == pytest.approx((rows**2).mean(), abs=1e-4)
        assert figures["mae"] == pytest.approx(rows.abs().mean(), abs=1e-4)
    assert f"{(errors**2).mean():.3f}"[:-1] in cli("evaluate", trained)[1]
    assert f"{run.manifest.biases['test']['mse']:.4f}" in cli("evaluate", trained, "-k", 5)[1]


def test_the_command_answers_each_pair_in_order(trained, cli, tmp_path):
    (tmp_path / "pairs.csv").write_text("Item ID;userId\n2;4\n3;4\n2;4\n3;007\nnew;nobody\n")
    status, out, err = cli("predict", trained, "pairs.csv")
    rows = pd.read_csv(io.StringIO(out), dtype={"user": str, "item": str})
    assert (status, list(rows)) == (0, ["user", "item", "prediction"])
    assert list(rows["user"]) == ["4", "4", "4", "007", "nobody"]
    assert list(rows["prediction"][:3]) == pytest.approx([5, 1, 5], abs=1.5)
    assert rows["prediction"].between(1, 5).all()
    assert "2 pairs have a user or an item with no rows" in err
    assert "holds the pairs" in cli("predict", trained, "pairs.csv", "--out", "pairs.csv")[2]
    assert "no column 'byer'" in cli("predict", trained, "pairs.csv", "--user", "byer")[2]
    (tmp_path / "gap.csv").write_text("user,item\n1,2\n,3\n")
    assert "pair 2 has no user" in cli("predict", trained, "gap.csv")[2]
    assert hr.load_run(trained).predict([]).empty


def test_each_stage_reads_its_own_scenarios():
    frame = reviews(30, 20)
    settings = {"ubert.pretrain_on": "books", "ubert.finetune_on": "tools"}
    settings |= {"ubert.pretrain_epochs": 1, "train.epochs": 1}

    def losses(changed):
        rating = frame["rating"].mask(frame["scenario"] == changed, frame["position"] % 5 + 1)
        ubert = untrained(frame.assign(rating=rating), pretrain_on="books", finetune_on="tools")
        scenario = ubert.problem.split.data.interactions["scenario"]
        assert set(scenario[ubert.corpus.masked[Part.TRAIN].row]) == {"books"}
        assert set(scenario[ubert.corpus.text >= 0]) == {"tools"}
        return ubert._training_evidence.biases(ubert.sides.pairs(ubert.sides.taught)).tolist()

    assert losses(None) == losses("books") != losses("tools")
    run = quick_fit(hr.Dataset(frame), "ubert", settings)
    assert list(run.manifest.ratings["test"]["scenarios"]) == ["tools"]
    assert "mse" not in run.evaluate(scenario="books")["test"]


@pytest.mark.parametrize("sequence", ["pool", "transformer"])
def test_the_vectors_are_features_of_the_fused_model(sequence):
    """The items from 20 on have one event each, so only their reviews tell their group."""
    rng = np.random.default_rng(0)
    rows = [
        (user, item, position)
        for user in range(300)
        for position, item in enumerate(rng.choice(range(user % 2, 20, 2), 3, replace=False))
    ]
    rows += [(1000 + item, item, 0) for item in range(20, 120)]
    frame = pd.DataFrame(rows, columns=["user", "item", "position"])
    frame = frame.assign(rating=3, review=np.where(frame["item"] % 2, "aaaa good", "zzzz good"))
    settings = {"model.text": "ubert", "model.text_model": language_model(), "train.epochs": 15}
    settings |= {"model.sequence": sequence, "ubert.pretrain_epochs": 0, "ubert.epochs": 1}

    def own_group(**model):
        given = settings | {"model": model, "model.distil": False}
        run = quick_fit(hr.Dataset(frame), "fused", given, tasks=[], split="none")
        found = run.recommend(history=[[item] for item in range(20, 120)], allowed=range(20), k=1)
        return (found["item"].astype(int) % 2 == np.arange(100) % 2).mean()

    assert own_group() > 0.9
    assert own_group(shuffle="text") < 0.7


@pytest.mark.parametrize("stage", ["pretrain", "ratings", "train"])
def test_each_stage_resumes_to_the_unbroken_result(stage, tmp_path, monkeypatch):
    data, settings = hr.Dataset(reviews(30, 20)), {"ubert.thaw": True, "ubert.biases": False}
    monkeypatch.setattr("hyperrec.encoders.tokens._TOKENS_WITH_GRADIENT", 100)
    whole = quick_fit(data, "ubert", settings)
    with interrupted((stage, 2)):
        quick_fit(data, "ubert", settings, out=tmp_path)
    with pytest.raises(hr.HyperrecError, match=r"the reviews.* changed"):
        changed = hr.Dataset(reviews(30, 20).assign(review="good"))
        quick_fit(changed, "ubert", settings, out=tmp_path, resume=True)
    resumed = quick_fit(data, "ubert", settings, out=tmp_path, resume=True)
    assert [r["loss"] for r in resumed.manifest.log] == [r["loss"] for r in whole.manifest.log]
    np.testing.assert_equal(resumed.contents.arrays, whole.contents.arrays)


def test_gaps_and_other_scales_of_rating():
    frame = reviews(30, 20)
    frame = frame.assign(review=frame["review"][::2], rating=frame["rating"][frame.index % 3 > 0])
    small, large = (
        quick_fit(hr.Dataset(frame.assign(rating=frame["rating"] * scale)), "ubert")
        for scale in (1, 16)
    )
    assert large.evaluate()["test"]["mae"] == pytest.approx(16 * small.evaluate()["test"]["mae"])


def test_a_real_model_reads_ratings_from_reviews():
    try:
        library.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    except OSError:
        pytest.skip("the model cannot be had")
    frame = reviews(60, 20)
    opinion = np.where(frame["rating"] == 5, "I love it, a great buy", "It broke, I want a refund")
    run = hr.fit(hr.Dataset(frame.assign(review=opinion)), "ubert", verbose=False)
    assert run.manifest.log[3]["loss"]["review's rating"] < 0.3


def test_what_ubert_cannot_use_is_refused():
    frame = reviews(10, 10)
    for column in ("review", "rating"):
        with pytest.raises(hr.HyperrecError, match=f"needs a `{column}` column"):
            hr.fit(hr.Dataset(frame.drop(columns=column)), "ubert")
    for data, settings, message in [
        (frame, {"ubert.finetune_on": "toys"}, "no scenario 'toys'"),
        (frame, {"model.text_model": language_model("gpt2")}, "with a mask token"),
        (frame.assign(review="sehr gut"), {}, "no training review has a word of the English"),
    ]:
        with pytest.raises(hr.HyperrecError, match=message):
            quick_fit(hr.Dataset(data), "ubert", settings)
