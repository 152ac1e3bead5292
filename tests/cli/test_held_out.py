"""The scores that `fit` prints are honest."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import polytask
from polytask.cli import _scores
from polytask.io import read


def printed(result):
    line = re.search("Cross-validated +(.*)", result.out)[1]
    return {name: float(value) for name, value in map(str.split, line.split(", "))}


def test_they_are_those_of_the_models_own_held_out_scores(run, table):
    scores = printed(
        run("fit a.csv --target y --task site --id name --model ridge --keep-data --out m")
    )
    errors = polytask.load("m").oof_scores_ - table.y
    assert scores["r2_pooled"] == pytest.approx(1 - (errors**2).mean() / table.y.var(ddof=0), 1e-3)


@pytest.mark.parametrize(
    ("name", "own"),
    [("ridge", "oof_scores_"), ("ensemble", "oof_scores_"), ("view_ridge", "loo_scores_")],
)
def test_so_they_are_where_the_positive_class_sorts_first(run, table, name, own):
    y = np.where(table.u + table.w > 0, "case", "ctl")
    table[["u", "v"]].assign(y=y).to_csv("a.csv", index=False)
    result = run(f"fit a.csv --target y --model {name} --keep-data --out m")
    assert "positive class 'case'" in result.out
    assert "The positive class is 'case'" in run("evaluate m a.csv").out
    assert "speaks for 'case'" in run("predict m a.csv --scores").err
    odds, scores = -getattr(polytask.load("m"), own), printed(result)
    assert scores["auc"] == pytest.approx(roc_auc_score(y == "case", odds), 1e-3)
    assert scores["log_loss"] == pytest.approx(log_loss(y == "case", 1 / (1 + np.exp(-odds))), 1e-3)
    assert scores["accuracy"] == pytest.approx(np.mean((odds > 0) == (y == "case")), 1e-3)


@pytest.mark.parametrize(
    "options",
    [
        "--model ridge",
        "--model view_ridge",
        "",
        "--model ridge --set loss=squared --scoring auc",
        "--model ridge --task site",
        "--model hierarchical --task site --set varying=none",
    ],
)
def test_a_repeated_id_keeps_its_rows_together(run, options):
    """The labels are noise, which a patient on both sides of a split would give away."""
    rng, who = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    table = pd.DataFrame(rng.normal(size=(40, 50))[who] + rng.normal(size=(160, 50)) / 10)
    table = table.add_prefix("g").assign(patient=who, site=who % 2, y=rng.integers(2, size=40)[who])
    table.to_csv("a.csv", index=False)
    result = run(f"fit a.csv --target y --id patient {options} --out m")
    assert "same 'patient' are held out together" in result.err
    assert printed(result)["auc_pooled" if "--task" in options else "auc"] < 0.7


@pytest.mark.parametrize(
    ("options", "metric", "most"),
    [
        ("--target y --drop ill --task site", "r2_pooled", 0.02),
        ("--target ill --drop y,site", "auc", 0.56),
        ("--target ill --drop y --task site --model hierarchical", "auc_pooled", 0.56),
        ("--target ill --drop y,site --model l21 --set loss=squared --scoring auc", "auc", 0.56),
    ],
)
def test_pure_noise_shows_no_skill(run, options, metric, most):
    """By chance, the mean of four AUCs has a standard error of 0.03."""
    found = []
    for rng in map(np.random.default_rng, range(4)):
        table = pd.DataFrame(rng.normal(size=(100, 20))).add_prefix("x")
        table["site"], table["ill"] = rng.integers(10, size=100), rng.integers(2, size=100)
        table.assign(y=rng.normal(size=100)).to_csv("a.csv", index=False)
        found.append(printed(run(f"fit a.csv {options} --out m"))[metric])
    assert np.mean(found) < most


def test_small_sites_without_an_event_do_not_flatter_the_accuracy(run, table):
    """As a mean over the sites, it would be near 90%."""
    site = np.where(np.arange(60) < 40, 0, np.arange(60) // 4)
    table[["u"]].assign(site=site, y=(site == 0) & (table.v > 0)).to_csv("a.csv", index=False)
    scores = printed(run("fit a.csv --target y --task site --model hierarchical --out m"))
    assert "log_loss" in scores
    assert "accuracy" not in scores


def test_a_search_is_not_scored_by_its_best_candidate():
    """Each of three candidates is lucky in one fold."""
    results = {f"split{fold}_test_score": np.eye(3)[fold] for fold in range(3)}
    search = SimpleNamespace(cv_results_=results, n_splits_=3, scoring_="auc")
    assert _scores.of_search(search) == {"auc": 0}


@pytest.mark.parametrize("options", ["", "--model hierarchical --scoring mse", "--model l21"])
def test_they_need_no_second_fit(run, table, monkeypatch, options):
    fits, line = [], f"fit a.csv --target y --task site --id name {options} --out m"
    for kind in (polytask.HierarchicalRegressor, polytask.MultiTaskRegressor):
        fit = kind._fit_source
        monkeypatch.setattr(kind, "_fit_source", lambda *a, fit=fit: fits.append(1) or fit(*a))
    assert printed(run(line))["r2_pooled"] > 0.9
    assert fits == [1]


def test_given_strengths_hold_no_rows_out(run, table):
    result = run("fit a.csv --target y --task site --id name --model l21 --set alpha=1 --out m")
    assert "Cross-validated" not in result.out
    assert "all strengths are given" in result.err


def test_ids_and_groups_both_hold(run):
    rows = {"who": [*"aabbcd", "", ""], "home": [*"pqqrstuv"], "site": [*"AABBCDEF"]}
    pd.DataFrame(rows).assign(x=0.5, y=1.5).to_csv("a.csv", index=False)
    groups = read("a.csv", target="y", id="who", group="home", drop="site").groups
    assert pd.factorize(groups)[0].tolist() == [0, 0, 0, 0, 1, 2, 3, 4]
    assert read("a.csv", target="y", id="site", task="site", drop="who,home").groups is None
    visits = pd.DataFrame({"who": [*"aabbcc"], "visit": [1, 2] * 3, "x": 0.5, "y": 1.5})
    assert read({"visits": visits}, target="y", task="who", id="visit").groups is None


def test_groups_that_are_whole_sites_test_on_new_sites(run, table):
    site = np.arange(60) % 10
    table[["u"]].assign(site=site, y=site + table.v / 10).to_csv("a.csv", index=False)
    for model in ("ensemble", "hierarchical", "ridge"):
        line = f"fit a.csv --target y --task site --model {model} --out m"
        assert printed(run(line))["r2_pooled"] > 0.9
        assert printed(run(f"{line} --group site"))["r2_pooled"] < 0.1


def test_several_classes_are_ranked_by_their_probabilities(run, table):
    """No linear score ranks the middle class, but its probability does."""
    y = pd.qcut(table.u, 3, ["low", "mid", "high"])
    table[["u", "v", "site"]].assign(y=y).to_csv("a.csv", index=False)
    assert printed(run("fit a.csv --target y --task site --out m"))["auc_pooled"] > 0.9


def test_a_class_of_one_row_is_scored_too(run, table):
    y = ["rare", *np.where(table.u > 0, "high", "low")[1:]]
    table[["u", "v"]].assign(y=y).to_csv("a.csv", index=False)
    result = run("fit a.csv --target y --model ridge --out m")
    assert 0.85 < printed(result)["accuracy"] < 1
    assert "positive class" not in result.out + result.err
