import json
import sys

import numpy as np
import pandas as pd
import pytest

import polytask
from polytask._latent import limits
from polytask.io import read, read_like

DATA = "a.csv --target y --task site --id name --jobs 1"
FIT = f"fit {DATA} --out m"


def estimator():
    model = polytask.load("m")
    return getattr(model, "linear_", model)


@pytest.fixture
def classes(table):
    noise = np.random.default_rng(1).normal(size=len(table))
    table = table.assign(y=np.where(table.u + noise > 0, "ill", "well"))
    table.to_csv("a.csv", index=False)
    return table


@pytest.mark.parametrize("model", ["ensemble", "hierarchical"])
def test_intervals_and_a_new_site(run, table, model):
    fitted = run(f"{FIT} --model {model}")
    assert "--set" not in fitted.err
    assert estimator().selected_features_.shape == (5,)
    pd.concat([table, table.assign(site="Bern")]).to_csv("b.csv", index=False)
    predicted = run("predict m b.csv --interval 0.9")
    assert "Task 'Bern' was not in training" in predicted.err
    assert list(predicted.table) == ["name", "site", "y", "lower", "upper"]
    known, new = predicted.table[:60], predicted.table[60:]
    assert table.y.between(known.lower, known.upper).mean() > 0.8
    assert (new.upper - new.lower).min() > (known.upper - known.lower).max()
    assert len(json.loads(run("evaluate m b.csv --json").out)["tasks"]) == 4


def test_a_new_site_with_a_name_among_numbered_ones(run, table):
    table.assign(site=[1, 2, 3] * 20).to_csv("a.csv", index=False)
    run(FIT)
    expected = run("predict m a.csv").table.y
    table.assign(site=["1", "02", "Bern"] * 20).to_csv("b.csv", index=False)
    predicted = run("predict m b.csv")
    assert "Task 'Bern' was not" in predicted.err
    assert (predicted.table.y == expected).tolist() == [True, True, False] * 20


@pytest.mark.parametrize("model", ["ensemble", "hierarchical"])
def test_probabilities_and_their_intervals_are_for_the_positive_class(run, classes, model):
    assert "log_loss" in run(f"{FIT} --model {model} --positive ill").out
    result = run("predict m a.csv --probabilities --interval 0.8")
    assert "The probabilities are those of 'ill'" in result.err
    predicted = result.table
    assert (predicted.y == "ill").equals(predicted.probability > 0.5)
    assert predicted.probability.between(predicted.lower, predicted.upper).all()


@pytest.mark.parametrize("options", ["", "--set loss=hinge", "--set loss=hinge --scoring brier"])
def test_a_tuned_classifier_has_probabilities(run, classes, options):
    run(f"{FIT} --model ridge --set tol=0.01 {options}")
    assert hasattr(polytask.load("m"), "best_estimator_") == ("--scoring" in options)
    probability = run("predict m a.csv --probabilities").table.probability
    assert probability[classes.y == "well"].mean() > probability[classes.y == "ill"].mean() + 0.1


def test_small_sites_alone_bring_no_advice_on_rare_labels(run, data_folder):
    path = data_folder / "sites" / "contraception.csv"
    fitted = run(f"fit {path} --task task --target target --set varying=none --out m")
    assert "seldom" not in fitted.err


def test_explain_claims_no_log_odds_for_three_classes(run, table):
    run("fit a.csv --target site --categorical site --features u,v,y --model view_ridge --out m")
    assert "the change in the score of the class" in run("explain m").err


def test_explain_gives_coefficients_and_keeps_text_as_text(run, table):
    table.rename(columns={"u": "=u"}).replace({"Zürich": "@z"}).to_csv("a.csv", index=False)
    run(f"{FIT} --model l21 --set alpha=0.01")
    run("explain m --out e.csv")
    explained = pd.read_csv("e.csv", dtype={"task": str})
    assert explained.feature[:3].tolist() == ["intercept", "'=u", "v"]
    assert explained.task.unique().tolist() == ["007", "1.0", "'@z"]
    expected = np.column_stack([estimator().intercept_, estimator().coef_])
    np.testing.assert_allclose(explained.estimate.to_numpy().reshape(3, -1), expected)


def test_a_terminal_gets_a_screenful(run, table, monkeypatch):
    table.assign(site=np.arange(60) % 10).to_csv("a.csv", index=False)
    run(f"{FIT} --model l21 --set alpha=0.01")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = run("explain m").out.splitlines()
    assert (len(lines), lines[0].split()) == (42, ["task", "feature", "estimate"])
    assert "first of 60 rows" in lines[-1]


def test_covariates_are_not_shrunk(run, table):
    run(f"{FIT} --model l21 --set alpha=1e6 --covariates u")
    assert estimator().selected_features_.tolist() == [True, False, False, False, False]
    np.testing.assert_allclose(estimator().coef_[:, 0], 2, atol=0.2)


@pytest.mark.parametrize("model", ["hierarchical", "ridge --set alpha=1"])
def test_no_name_gives_explain_one_key_twice(run, table, model):
    table = table.rename(columns={"u": "intercept"}).replace({"007": "(typical)"})
    table.to_csv("a.csv", index=False)
    run(f"{FIT} --model {model}")
    explained = run("explain m --by-task").table.set_index(["task", "feature"]).estimate
    assert explained.index.is_unique
    assert explained["(typical)", "intercept"] > 0.5
    assert explained["Zürich", "(intercept)"] > 3


def test_counts_reach_the_hierarchical_member_without_a_task_column(run, table):
    table[["u"]].assign(y=np.exp(2 + table.u).round()).to_csv("a.csv", index=False)
    run("fit a.csv --target y --kind regression --set loss=poisson --out m")
    np.testing.assert_allclose(estimator().coef_, 1, atol=0.05)


def test_past_its_limits_the_hierarchical_model_gives_way(run, table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 10)
    run(FIT)
    assert isinstance(estimator(), polytask.ViewRidgeRegressor)
    for asked in ("--model hierarchical", "--set varying=u"):
        assert "cannot fit" in run(f"{FIT} {asked}", 2).err
    table.assign(y=table.y.abs().round()).to_csv("a.csv", index=False)
    said = run(f"{FIT} --kind regression --set loss=poisson", 2).err
    assert "hierarchical model cannot fit" in said


def test_each_parameter_reaches_the_ensemble_or_else_its_member(run, classes):
    run(f"{FIT} --set covariance=diagonal --set varying=u --set max_iter=77 --set threshold=0.5")
    model, linear = polytask.load("m"), estimator()
    assert (linear.covariance, linear.varying, linear.max_iter) == ("diagonal", ["u"], 77)
    assert (model.threshold, linear.threshold) == (0.5, 0)
    line = "fit a.csv --target y --id name --set max_iter=77 --out m"
    assert "ensemble has no parameter 'max_iter'" in run(line, 2).err


def test_compare_may_hold_out_whole_tasks(run, table):
    table.assign(site=np.arange(60) % 10, y=table.u).to_csv("a.csv", index=False)
    options = "--models l21 --set alpha=1e6 --repeats 1 --holdout tasks"
    compared = run(f"compare {DATA} {options}")
    assert "split of the tasks" in compared.out
    assert "ignore_task" in compared.out
    assert "independent" not in compared.out  # It has no model for a new task.
    assert "To fit the baseline '" in compared.err
    assert "tuned to beta" in run(f"{FIT} --model graph --set alpha=inf").out


def test_the_saved_model_is_the_estimator(run, table):
    run(FIT)
    model = polytask.load("m")
    expected = run("predict m a.csv").table.y
    for data in (
        read("a.csv", target="y", task="site", id="name"),
        read_like("a.csv", model.layout_),
    ):
        np.testing.assert_allclose(model.predict(data.X), expected)
    assert model.effects().estimate["u"] == pytest.approx(2, abs=0.1)
