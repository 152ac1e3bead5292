"""The library does what the command does, and the command takes the library's models."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import polytask
from polytask.io.readers._parser import _EXACT
from polytask.penalties import L21
from polytask.preprocessing import TableEncoder

SITES = {"task_column": "site"}
VIEWS = {"views": {"a": ["u", "sex", "day"], "b": ["v", "w", "smokes"]}}
VIEW_FLAGS = "--view a=u,sex,day --view b=v,w,smokes"


@pytest.fixture
def frame(table):
    """As pandas reads a file with text, booleans, dates and blanks."""
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta((9 * table.w).round(), "D")
    table = table.assign(site=["A", "B", "C"] * 20, day=days, smokes=table.v > 0.3)
    table = table.assign(z=100 * table.v + table.y, ill=np.where(table.y > 0, "case", "control"))
    table["grade"] = pd.qcut(table.y, 3, ["low", "mid", "high"])
    table.loc[:2, "u"] = table.loc[7, "sex"] = None
    table.drop(columns="name").to_csv("a.csv", index=False)
    return pd.read_csv("a.csv", **_EXACT)


@pytest.mark.parametrize(
    ("options", "targets", "model"),
    [
        ("--task site --model hierarchical", "y", polytask.HierarchicalRegressor(**SITES)),
        ("--task site --model hierarchical", "ill", polytask.HierarchicalClassifier(**SITES)),
        ("--task site --model hierarchical", "grade", polytask.HierarchicalClassifier(**SITES)),
        ("--task site --model hierarchical", "y,z", polytask.HierarchicalRegressor(**SITES)),
        ("--task site --model caso", "y", polytask.CASORegressor(**SITES)),
        ("--task site --model l21", "y,z", polytask.MultiTaskRegressor(penalty=L21(), **SITES)),
        (
            f"--task site {VIEW_FLAGS} --model agile",
            "ill",
            polytask.AGILEClassifier(**SITES, **VIEWS),
        ),
        (
            f"--drop site {VIEW_FLAGS} --model view_ridge",
            "grade",
            polytask.ViewRidgeClassifier(**VIEWS),
        ),
        ("--model view_ridge", "y,z", polytask.ViewRidgeRegressor()),
        ("--task site", "y", polytask.EnsembleRegressor(**SITES)),
        (f"--drop site {VIEW_FLAGS}", "ill", polytask.EnsembleClassifier(**VIEWS)),
    ],
)
def test_the_command_gives_the_model_that_python_does(run, frame, options, targets, model):
    names = targets.split(",")
    others = [name for name in ("y", "z", "ill", "grade") if name not in names]
    X = frame.drop(columns=[*names, *others, *["site"] * ("--drop" in options)])
    model.fit(X, frame[names] if len(names) > 1 else frame[targets])
    run(f"fit a.csv --target {targets} --drop {','.join(others)} {options} --out m")
    saved = polytask.load("m")
    assert type(saved) is type(model)
    order = [list(saved.feature_names_).index(name) for name in model.feature_names_]
    found, expected = (getattr(own, "linear_", own).coef_ for own in (saved, model))
    np.testing.assert_allclose(found[:, order], expected, rtol=1e-9, atol=1e-12)

    new = frame[:6].iloc[:, ::-1].copy()
    new.loc[0, "sex"], new.loc[1, "sex"], new.loc[2, "v"] = "unheard of", None, None
    new.to_csv("new.csv", index=False)
    polytask.save(model, "python.model")
    for path in ("m", "python.model"):
        result = run(f"predict {path} new.csv")
        assert "new category 'unheard of'" in result.err
        predicted = result.table.drop(columns="site", errors="ignore").to_numpy().ravel().tolist()
        assert predicted == pytest.approx(model.predict(new).ravel().tolist())
    assert "Overall" in run("evaluate m a.csv").out
    explained = run("explain m").table
    assert not explained.filter(["task", "target", "feature"]).duplicated().any()


def test_a_pipeline_saved_from_python(run, frame):
    model = make_pipeline(TableEncoder(**SITES), polytask.HierarchicalRegressor(**SITES))
    X = frame[["site", "u", "sex", "day"]]
    polytask.save(model.fit(X, frame.y), "m")
    np.testing.assert_allclose(run("predict m a.csv").table.target, model.predict(X))


def test_an_estimator_saved_from_python(run, table):
    X = table[["site", "u", "v"]]
    model = polytask.MultiTaskRegressor(task_column="site").fit(X, table.y)
    polytask.save(model, "m")
    np.testing.assert_array_equal(run("predict m a.csv").table.target, model.predict(X))
    assert "Overall" in run("evaluate m a.csv --target y").out


def test_scores_and_probabilities_are_those_of_the_positive_class(run, table):
    model = polytask.MultiTaskClassifier(pos_label="ill")
    polytask.save(model.fit(table[["u", "v"]], np.where(table.u > 0, "ill", "well")), "m")
    predicted = run("predict m a.csv --scores --probabilities").table
    assert (predicted.target == "ill").equals(predicted.score_target > 0)
    assert (predicted.target == "ill").equals(predicted.probability > 0.5)


def test_so_they_are_for_several_targets_in_sorted_order(run, table):
    y = (table[["u", "v"]] > 0).map({True: "ill", False: "well"}.get).add_prefix("y")
    model = polytask.MultiTaskClassifier(pos_label="ill")
    polytask.save(model.fit(table[["u", "v"]], y), "m")
    assert model.labels_.tolist() == [["well", "ill"]] * 2
    predicted = run("predict m a.csv --scores --probabilities").table
    assert (predicted.yv == "ill").equals(predicted.score_yv > 0)
    assert (predicted.yv == "ill").equals(predicted.probability_yv > 0.5)
