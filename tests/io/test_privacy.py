"""A default file holds the model, and nothing that is closer to the rows."""

import copy
import pickle
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from support.leaks import BITS, at_sites, in_views, leaks, numbers_in
from support.uses import run_command

import polytask
from polytask import Summary, penalties
from polytask._estimators.ensemble import forest
from polytask._estimators.ensemble.trees import Trees
from polytask.io import read
from polytask.report import fit_report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = [name for name in polytask.__all__ if name.endswith(("Classifier", "Regressor"))]
SITES, VIEWS = at_sites(), in_views()


def fitted(name, patients, **parameters):
    model = getattr(polytask, name)(**parameters)
    own = {"tol": 1e-2, "rank": 2, "curves": ["age"], "task_column": "site"}
    if patients is VIEWS:
        own = {"tol": 1e-2, "rank": 2, "views": "prefix"}
    elif name.startswith(("AGILE", "CoMVL", "CSLMVMT", "MFM", "IteM2")):
        own["views"] = {"bits": BITS, "others": ["age", "income", "dose", "biopsy", "dx"]}
    if not name.startswith(("Hierarchical", "ViewRidge")):
        own |= {"tol": 0.5, "max_iter": 2}  # What a file holds does not depend on convergence.
    if not name.startswith(("AGILE", "MultiTask")):  # All choose them alike, and it takes time.
        own |= dict.fromkeys(["alpha", "beta", "gamma", "coupling", "label_weight"], 0.1)
    model.set_params(**{key: own[key] for key in own if key in model.get_params()})
    return model.fit(patients.X, patients.y > 0 if is_classifier(model) else patients.y)


def assert_private(model, patients, path):
    before = pickle.dumps(model)
    polytask.save(model, path)
    assert pickle.dumps(model) == before
    assert leaks(path, patients) == []
    loaded, X = polytask.load(path), patients.X
    new = pd.concat([X, X[:12].mask(np.eye(12, X.shape[1], len(BITS) - 8, dtype=bool))])
    new = new.assign(site=X.site[new.index].to_numpy()) if "site" in X else X
    for method in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(new), getattr(model, method)(new))
    polytask.save(loaded, again := path.with_name("again"))
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("patients", [SITES, VIEWS], ids=["sites", "views"])
@pytest.mark.parametrize("name", NAMES)
def test_no_estimator_gives_a_patient_away(name, patients, tmp_path):
    assert_private(fitted(name, patients), patients, tmp_path / "model")


def test_nor_does_a_search(tmp_path):
    model = polytask.MultiTaskRegressor(
        penalty=penalties.Ridge(), task_column="site", unseen="mean"
    )
    search = polytask.MultiTaskSearchCV(model, cv=2).fit(SITES.X, SITES.y)
    assert_private(search, SITES, tmp_path / "model")


@pytest.mark.parametrize(
    ("patients", "options"),
    [(SITES, "--task site"), (VIEWS, "--view a=mut__* --view b=lip__*")],
    ids=["sites", "views"],
)
def test_nor_does_the_command(patients, options, tmp_path):
    patients.X.assign(y=patients.y).to_csv(table := tmp_path / "table.csv", index=False)
    run_command("fit", table, "--target", "y", *options.split(), "--out", tmp_path / "model")
    assert leaks(tmp_path / "model", patients) == []


def corners(mean, axes, tries=30):
    """Rows of 0 and 1 are corners of the part of their span in which no feature is negative."""
    rng, found = np.random.default_rng(0), set()
    for _ in range(tries):
        goal = rng.normal(size=axes.shape[1])
        z = linprog(goal, A_ub=-axes, b_ub=mean + 1e-12, bounds=(None, None)).x
        if z is not None:
            found.add(tuple((mean + axes @ z > 0.5).astype(int)))
    return found


@pytest.mark.parametrize("model", ["ensemble", "hierarchical"])
def test_mutation_calls_cannot_be_read_from_any_axes(model, tmp_path):
    rng, n, d = np.random.default_rng(0), 15, 200
    calls = (rng.random((n, d)) < 0.1) * 1
    table = pd.DataFrame(np.c_[calls, rng.normal(size=(n, 6))]).add_prefix("x")
    table = table.rename(columns={f"x{d + j}": name for j, name in enumerate("abcdey")})
    table.to_csv(tmp_path / "table.csv", index=False)
    options = f"--target y --view mut=x* --view lip=a,b,c,d,e --model {model} --out".split()
    run_command("fit", tmp_path / "table.csv", *options, tmp_path / "model")
    arrays, mean = numbers_in(tmp_path / "model").values(), calls.mean(axis=0)
    matrices = [own[:d] for a in arrays if a.ndim == 2 for own in (a, a.T) if len(own) >= d]
    rows = set(map(tuple, calls))
    for axes in (own for own in matrices if 1 < own.shape[1] < d):
        for scale in (np.ones(d), calls.std(axis=0)):
            assert not rows & corners(mean, axes * scale[:, None], tries=5)
    assert rows & corners(mean, np.linalg.svd(calls - mean)[2][: n - 1].T, tries=5)


def mutations(n=40, d=300):
    rng = np.random.default_rng(0)
    calls = (rng.random((n, d)) < 0.06) * 1.0
    return calls, calls[:, np.argsort(-calls.sum(axis=0))[:40]] @ rng.normal(size=40)


def listed(model, calls, folder):
    """The most patients whose own mutations are the columns of one value, in any saved vector."""
    polytask.save(model, folder / "model")
    alone = calls[:, calls.sum(axis=0) == 1]
    lists, most = {tuple(row > 0) for row in alone if row.sum() > 1}, 0
    for array in numbers_in(folder / "model").values():
        if array.shape[-1:] == calls.shape[1:]:
            for own in np.atleast_2d(array[..., calls.sum(axis=0) == 1]):
                found = map(tuple, np.isclose(own, own[:, None], rtol=1e-6, atol=0))
                most = max(most, len(lists.intersection(found)))
    return most


RIDGE = polytask.MultiTaskRegressor(penalty=penalties.Ridge())
WIDE = ["CASO", "AGILE", "Hierarchical", "ViewRidge", "Ensemble"]


@pytest.mark.parametrize("name", [*WIDE, "ridge", "search"])
def test_equal_coefficients_list_no_patients_own_mutations(name, tmp_path):
    (calls, y), others = (
        mutations(),
        {"ridge": RIDGE, "search": polytask.MultiTaskSearchCV(RIDGE, cv=2)},
    )
    model = clone(others[name]) if name in others else getattr(polytask, f"{name}Regressor")()
    assert listed(model.fit(calls, y), calls, tmp_path) == 0
    linear = getattr(model, "best_estimator_", getattr(model, "linear_", model))
    assert not linear.coef_[:, calls.sum(axis=0) <= 2].any()
    assert linear.coef_.any()


@pytest.mark.parametrize("coding", [np.array, csr_array, lambda calls: 1 - calls])
def test_a_tuned_fit_is_the_exact_one_to_the_other_columns(coding, tmp_path):
    calls, y = mutations()
    tuned = clone(RIDGE).set_params(tol=1e-12).fit(coding(calls), y)
    exact = clone(tuned).set_params(penalty__alpha=tuned.alpha_, standardize=tuned.standardize_)
    assert listed(exact.fit(coding(calls), y), calls, tmp_path) > 15
    exact.fit(coding(calls * (calls.sum(axis=0) > 2)), y)
    assert_allclose(tuned.coef_, exact.coef_, atol=1e-6)
    assert tuned.objective_ == pytest.approx(exact.objective_)


def test_blanks_and_unlabelled_carriers_hide_no_private_column_and_covariates_stay():
    calls, y = mutations()
    private = np.flatnonzero(calls.sum(axis=0) == 1)
    X = np.vstack([calls, np.ones((5, 300)), np.full((5, 300), np.nan)])
    model = polytask.HierarchicalRegressor(covariates=private[:1])
    model.fit(X, np.r_[y, np.full(5, np.nan), y[:5]])
    assert np.flatnonzero(model.mean_coef_[private]).tolist() == [0]


def test_a_rare_column_that_lists_nothing_keeps_its_coefficient():
    X = np.c_[np.random.default_rng(0).normal(size=60), np.eye(60, 10)]
    assert polytask.HierarchicalRegressor().fit(X, X.sum(axis=1)).mean_coef_.all()


@pytest.mark.parametrize("shape", ["three rows have a view", "four distinct rows"])
@pytest.mark.parametrize("model", ["ensemble", "agile"])
def test_the_command_can_save_what_it_has_fitted(model, shape, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(40, 2)), columns=["a", "b"])
    if shape == "three rows have a view":
        table["b"] = pd.Series(["u", "v", "u"])
    table.assign(y=table.a + rng.normal(size=40)).to_csv(path := tmp_path / "t.csv", index=False)
    options = "--target=y", "--view=a=a", "--view=b=b", "--out"
    run_command("fit", path, "--model", model, *options, tmp_path / "model")
    assert np.ptp(polytask.load(tmp_path / "model").predict(table)) > 0.3


@pytest.mark.parametrize("name", ["EnsembleRegressor", "EnsembleClassifier"])
@pytest.mark.parametrize("task_column", ["site", None])
def test_every_leaf_of_a_saved_ensemble_has_three_rows(name, task_column, tmp_path):
    X = SITES.X[["age", "income", "dose", "dx", "bit0", "site"]]
    y = SITES.y > 1 if name == "EnsembleClassifier" else SITES.y
    weights = np.random.default_rng(0).lognormal(0, 2, len(y))  # They mislead LightGBM's counts.
    polytask.save(
        getattr(polytask, name)(task_column=task_column).fit(X, y, weights), tmp_path / "m"
    )
    loaded, sizes = polytask.load(tmp_path / "m"), []
    predict = Trees.predict

    def counting(trees, *rows):
        leaves = np.arange(len(trees.values), dtype=float)[:, None]
        own = replace(trees, values=leaves, outputs=np.arange(len(trees.roots)))
        counts = np.bincount(predict(own, *rows).astype(int).ravel(), minlength=len(leaves))
        sizes.extend(counts[trees.values.any(axis=1)])
        return predict(trees, *rows)

    with patch.object(Trees, "predict", counting):
        for member in loaded.members_.values():
            member.predict(X)
    assert len(sizes) > 100
    assert min(sizes) >= 3


def test_leaves_that_differ_by_one_row_do_not_give_its_outcome(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.3 * rng.normal(size=40)

    def recovered():
        trees = polytask.EnsembleRegressor().fit(X, y)._members["extra_trees"].trees
        means = np.unique(trees.values) * len(trees.roots)
        values, counts = np.unique(
            np.subtract.outer(4 * means, 3 * means).round(9), False, False, True
        )
        counts[np.isin(values, means.round(9))] = 0
        return np.isin(y.round(9), values[np.argsort(-counts)[:40]]).sum()

    assert recovered() == 0
    monkeypatch.setattr(forest, "_STEP", 0)
    assert recovered() > 20


@pytest.mark.parametrize("model", ["hierarchical", "view_ridge", "l21", "ensemble"])
def test_every_use_works_without_the_data(model, tmp_path, capsys):
    X, y = SITES.X[["age", "dx", "bit0", "site"]][1:], SITES.y[1:]
    X.assign(y=y).to_csv(table := tmp_path / "table.csv", index=False)
    run_command(
        "fit", table, "--target=y", "--task=site", "--model", model, "--out", tmp_path / "m"
    )
    run_command("predict", tmp_path / "m", table, "--out", tmp_path / "new.csv")
    assert len(pd.read_csv(tmp_path / "new.csv")) == len(y)
    assert "overall" in run_command("evaluate", tmp_path / "m", table, "--json")
    run_command("explain", tmp_path / "m", "--out", tmp_path / "effects.csv")
    assert "age" in (tmp_path / "effects.csv").read_text()
    assert "rror" not in capsys.readouterr().err
    loaded = polytask.load(tmp_path / "m")
    data = read(table, target="y", task="site")
    assert "age" in str(fit_report(loaded, data, comparison=False))
    if model == "view_ridge":
        assert polytask.compare({"loaded": loaded}, {"sites": data}, n_repeats=2, baselines=False)


def test_the_search_finds_each_kind_of_leak(tmp_path):
    def found(model, patients, **options):
        polytask.save(model, tmp_path / "model", **options)
        return " ".join(leaks(tmp_path / "model", patients))

    assert "points along" in found(fitted("HierarchicalRegressor", SITES), SITES, keep_data=True)
    model = fitted("ViewRidgeRegressor", VIEWS)
    assert "each row" in found(model, VIEWS, keep_data=True)
    centred = (VIEWS.X - VIEWS.X.mean()).to_numpy()
    for kind, patients, state in [
        ("spans", VIEWS, centred.T @ centred),
        ("holds a cell", SITES, {"range": (0, SITES.X.age.max())}),
        ("sum by task", SITES, SITES.X.groupby("site").age.mean()[1:].to_numpy()),
        ("points along", SITES, np.linalg.inv(np.cov(SITES.X[[*BITS, "dose"]].T))),
    ]:
        careless = copy.copy(model)
        careless.new_state = state
        assert kind in found(careless, patients)


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("MultiTaskRegressor", "oof_scores_"), ("ViewRidgeRegressor", "loo_scores_")],
)
def test_what_a_file_lacks_is_asked_for_by_name(name, attribute, tmp_path):
    polytask.save(model := fitted(name, VIEWS), tmp_path / "model")
    with pytest.raises(AttributeError, match=f"no {attribute}.*keep_data=True"):
        getattr(polytask.load(tmp_path / "model"), attribute)
    assert len(getattr(model, attribute)) == len(VIEWS.y)


def summary(change=lambda X: X, sizes=(5, 20, 20), y=None, **options):
    rng, site = np.random.default_rng(0), np.repeat(["a", "b", "c"], sizes)
    X = change(pd.DataFrame(rng.normal(size=(len(site), 2)), columns=["u", "v"]).assign(site=site))
    return Summary.from_data(X, X.u**2 if y is None else y(X), task_column="site", **options)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"sizes": (4, 20, 20)}, "fewer than five rows of task 'a'"),
        ({"sizes": (1, 20, 20), "sample_weight": np.r_[50, np.ones(40)]}, "rows of task 'a'"),
        ({"y": lambda X: X.u.mask(X.index == 30)}, "fewer than five rows of task 'c'"),
        ({"y": lambda X: X.index % 4 == 0, "by_class": True}, "fewer than five rows of task 'a'"),
        ({"y": lambda X: X.index == 9}, "y sets a single row of task 'b' apart"),
        ({"change": lambda X: X.assign(w=3.5 * (X.index == 9))}, "'w' sets a single row"),
        ({"change": lambda X: X.assign(w=1 - X.index.isin([7, 8, 9]))}, "'w' sets fewer than five"),
        ({"change": lambda X: X.assign(**{f"w{j}": X.u**j for j in range(9)})}, "span those rows"),
    ],
)
def test_a_summary_that_comes_close_to_rows_needs_keep_data(options, reason, tmp_path):
    with pytest.raises(ValueError, match=f"{reason}.*keep_data=True"):
        polytask.save(summary(**options), tmp_path / "summary")
    assert not list(tmp_path.iterdir())
    polytask.save(summary(**options), tmp_path / "summary", keep_data=True)


def test_rows_count_and_not_their_weights_also_once_summaries_are_added(tmp_path):
    polytask.save(summary(sample_weight=np.r_[np.full(5, 0.01), np.ones(40)]), tmp_path / "one")
    polytask.save(summary(sizes=(2, 9, 9)) + summary(sizes=(3, 9, 9)), tmp_path / "two")
