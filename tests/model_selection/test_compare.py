import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder
from support.cases import make_case

from polytask import (
    CASOClassifier,
    CASORegressor,
    Dataset,
    HierarchicalRegressor,
    IteM2Classifier,
    MultiTaskSearchCV,
    ViewRidgeRegressor,
    compare,
    penalties,
)
from polytask.metrics import get_scorer
from polytask.model_selection import Comparison, _compare, _testing
from polytask.model_selection._holdout import TEST, UNLABELED, VALIDATION, Holdout
from polytask.model_selection._testing import fit_on_split
from polytask.preprocessing import TableEncoder, ViewImputer
from polytask.report import verdict

SHARES = (0.3, 0.3, 0.2, 0.2)
QUICK = {"cv": 2, "n_repeats": 2}


@pytest.fixture(autouse=True)
def short_baseline_grids(monkeypatch):
    """The same range in a third of the steps. The search's own tests cover how grids are tried."""
    for penalty in (penalties.Ridge, penalties.Graph):

        def grid(self, whole=penalty.grid):
            return {name: multiples[::3] for name, multiples in whole(self).items()}

        monkeypatch.setattr(penalty, "grid", grid)


def caso(kind=CASORegressor, **parameters):
    return kind(alpha=0.1, n_components=1, loss="squared", **parameters)


def holdout_of(X, y, cv=2, train_size=0.8, task_column=None, groups=None, holdout="rows"):
    return Holdout(Dataset(X, y, groups=groups), task_column, cv, train_size, holdout)


def sites(n_tasks=6, n=120):
    """Text ids, and levels that do not rise with them."""
    rng, task = np.random.default_rng(0), np.arange(n) % n_tasks
    X = pd.DataFrame({"a": rng.normal(size=n), "site": task, "b": rng.normal(size=n)})
    return X, X.a + 5 * (task % 2) + rng.normal(size=n) / 10


def test_baselines_tell_whether_tasks_are_alike():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"))
    task, noise = np.arange(120) % 10, rng.normal(size=120) / 2
    slopes = {"alike": np.ones((10, 6)), "unlike": rng.normal(size=(10, 6))}
    datasets = {
        name: Dataset(
            X.assign(site=task.astype(str)), (X * w[task]).sum(axis=1) + noise, None, "site"
        )
        for name, w in slopes.items()
    }
    result = compare({"caso": caso(), "ridge": Ridge()}, datasets, **QUICK)
    means = result.means
    assert list(means.columns) == [
        "caso",
        "ridge",
        "independent",
        "pooled",
        "ignore_task",
        "task_means",
        "trees",
        "constant",
    ]
    assert set(result.ranks.index) == {"caso", "ridge", "independent", "pooled"}
    assert means.loc["alike", "ignore_task"] < means.loc["alike", "constant"] / 5
    assert means.loc["alike", "pooled"] < means.loc["alike", "independent"]
    assert means.loc["unlike", "pooled"] > means.loc["unlike", "independent"]
    by_task = result.task_scores.groupby(["dataset", "model", "repeat"], sort=False)["score"]
    np.testing.assert_allclose(by_task.mean(), result.scores["score"])
    assert "independent" in repr(result)


@pytest.mark.parametrize("cv", [2, SHARES])
def test_anyones_classifiers_with_unknown_labels(cv):
    case = make_case(classify=True, awkward=True, n=150)
    y = pd.DataFrame(np.where(case.y > 0, "yes", "no"), columns=list("abcd")).mask(np.isnan(case.y))
    models = {
        "caso": caso(CASOClassifier),
        "logistic": LogisticRegression(),
        "forest": RandomForestClassifier(8, random_state=0),
    }
    data = {"partial": Dataset(case.X, y), "whole": Dataset(case.X, np.nan_to_num(case.y) > 0)}
    result = compare(models, data, scoring=["auc", "accuracy"], cv=cv, n_repeats=1, baselines=False)
    assert (result.means.loc["partial"] > 0.7).all()
    assert (result.by("accuracy").means > 0.55).all(axis=None)
    assert set(result.task_scores.query("dataset == 'partial'")["task"]) == set("abcd")


def test_baselines_get_the_earlier_steps_and_jobs_change_nothing():
    case = make_case(n=40)
    case.X[::7, 0] = np.nan
    arguments = {"caso": make_pipeline(SimpleImputer(), caso())}, {"gaps": Dataset(case.X, case.y)}
    one, two = (compare(*arguments, n_jobs=n, **QUICK) for n in (1, 2))
    assert one.scores.equals(two.scores)
    assert one.scores["score"].notna().all()


def test_splits_have_the_sizes_asked_for():
    task = np.repeat(np.arange(30), 20)
    X, y = np.c_[task, task], np.arange(600) / 7
    first, second = map(holdout_of(X, y, 2, 0.4, task_column=0).draw, [0, 1])
    assert (np.bincount(task[first != TEST]) == 8).all()
    assert (first != second).any()
    assert np.bincount(holdout_of(X, y, SHARES, task_column=0).draw(0)).tolist() == [
        180,
        180,
        120,
        120,
    ]
    labels = np.random.default_rng(0).random((600, 5)) < 0.1
    assert (holdout_of(labels, labels, 2, 77).draw(0) != TEST).sum() == 77
    use = holdout_of(labels, labels, SHARES, groups=task).draw(0)
    assert (use.reshape(30, 20) == use[::20, None]).all()
    use = holdout_of(X, y, task_column=0, groups=task // 2, holdout="tasks").draw(0).reshape(15, 40)
    assert (use == TEST).all(axis=1).sum() == (use == TEST).any(axis=1).sum() == 3


def test_hidden_labels_and_test_rows_never_reach_the_model():
    case, search = make_case(n=60), MultiTaskSearchCV(caso())
    use = holdout_of(case.X, case.y, SHARES).draw(0)
    X, y = case.X.copy(), case.y.copy()
    X[use == TEST] = y[use == TEST] = y[use == UNLABELED] = 1e6
    clean, spoiled = (
        fit_on_split(holdout_of(*a), search, use, [])[0] for a in ((case.X, case.y), (X, y))
    )
    np.testing.assert_array_equal(clean.best_estimator_.coef_, spoiled.best_estimator_.coef_)
    labeled = ~np.isin(use, [TEST, UNLABELED, VALIDATION])
    alone = caso(**clean.best_params_).fit(X[labeled], y[labeled])
    np.testing.assert_allclose(clean.best_estimator_.coef_, alone.coef_, atol=1e-6)


@pytest.mark.parametrize("container", ["pandas", "polars", "array", "sparse"])
def test_other_models_get_indicators_of_the_task(container):
    X, y = sites()
    column = "site" if container in ("pandas", "polars") else 1
    X = {"pandas": X, "polars": pl.from_pandas(X), "array": X.to_numpy()}.get(
        container, sparse.csr_array(X.to_numpy())
    )
    own_use = make_column_transformer((OneHotEncoder(), [column]), remainder="passthrough")
    models = {
        "plain": Ridge(0.01),
        "pipeline": make_pipeline(MaxAbsScaler(), Ridge(0.01)),
        "by position": make_pipeline(
            make_column_transformer(("drop", [2]), remainder="passthrough"), Ridge(0.01)
        ),
        "wrapped": TransformedTargetRegressor(caso(beta=1e-3)),
    }
    if container != "sparse":
        models["own use"] = make_pipeline(own_use, Ridge(0.01))
    if container == "pandas":
        models["encoded"] = make_pipeline(TableEncoder(), Ridge(0.01))
    data = {"d": Dataset(X, y, task_column=column)}
    assert (compare(models, data, n_repeats=1, baselines=False).means < 0.05).all(axis=None)


def test_the_best_view_is_chosen_without_the_test_rows_and_yields_to_a_model_of_its_name():
    X, y = sites()
    X["colour"] = np.where(X.b > 0, "red", "green")
    data = {"d": Dataset(X, y, {"noise": ["b", "colour"], "signal": ["a"]}, "site")}
    models = {"caso": make_pipeline(TableEncoder(), caso()), "constant": caso(task_column="site")}
    models["constant"] = make_pipeline(TableEncoder(), models["constant"])
    result = compare(models, data, cv=2, n_repeats=1)
    assert result.baselines == [
        "independent",
        "pooled",
        "ignore_task",
        "task_means",
        "best_view",
        "trees",
    ]
    assert "constant" in result.ranks
    chosen = result.fits.query("model == 'best_view'")["params"]
    assert [params["view"] for params in chosen] == ["signal"]
    assert result.means.loc["d", "best_view"] < 0.05 < 4 < result.means.loc["d", "ignore_task"]
    assert result.task_scores.groupby("model")["task"].nunique().eq(6).all()


def test_one_slope_for_all_classes_is_left_out_of_what_is_read():
    case = make_case(classify=True, n=60)
    datasets = {
        "classes": Dataset(case.X, case.X[:, :3].argmax(axis=1)),
        "labels": Dataset(case.X, case.y),
    }
    result = compare(
        {"caso": caso(CASOClassifier)}, datasets, scoring="neg_log_loss", cv=2, n_repeats=1
    )
    assert result.meaningless == {("classes", "pooled")}
    assert result.means.notna().all(axis=None)
    assert result.relevant.means["pooled"].isna().tolist() == [True, False]
    assert set(result.relevant.ranks.index) == {"caso", "independent"}
    entropy = stats.entropy(np.bincount(datasets["classes"].y))
    assert result.means.loc["classes", "constant"] == pytest.approx(entropy, abs=0.05)
    assert (result.means["caso"] < result.means["constant"] - 0.1).all()


def test_with_one_task_the_pooled_baseline_is_the_independent_one():
    case = make_case()
    result = compare({"caso": caso()}, {"d": Dataset(case.X, case.y[:, 0])}, cv=2, n_repeats=1)
    seconds = result.fits.set_index("model")["seconds"]
    assert seconds["pooled"] == seconds["independent"]
    assert "pooled" not in repr(result)


def test_whole_tasks_can_be_held_out():
    X, y = sites(n_tasks=10)
    data = {"d": Dataset(X, y, task_column="site")}
    result = compare({"caso": caso(), "ridge": Ridge()}, data, holdout="tasks", **QUICK)
    assert (result.fits["n_test"] == 24).all()
    assert (result.task_scores.dropna().groupby(["model", "repeat"]).size() == 2).all()
    assert (result.means > 4).all(axis=None)  # A new site's level cannot be known.
    assert "independent" not in repr(result)


@pytest.mark.parametrize("n_tasks", [5, 15])
def test_the_jackknife_leaves_out_whole_test_tasks(n_tasks):
    data = {"d": Dataset(*sites(n_tasks), task_column="site")}
    result = compare({"ridge": Ridge()}, data, holdout="tasks", baselines=False, n_repeats=1)
    by_task = result.task_scores["score"].dropna()
    expected = [by_task.drop(i).mean() for i in by_task.index if len(by_task) > 1]
    assert sorted(result.jackknife_scores["score"]) == pytest.approx(sorted(expected))


def test_a_model_that_cannot_score_new_tasks_is_refused_at_once():
    data = {"d": Dataset(*sites(), task_column="site")}
    with pytest.raises(ValueError, match="'old' cannot"):
        compare({"old": IteM2Classifier()}, data, holdout="tasks")


@pytest.mark.parametrize("holdout", ["rows", "tasks"])
def test_a_model_with_nothing_to_tune_is_fitted_once_a_split(holdout, monkeypatch):
    X, y = sites()
    X["colour"] = np.where(X.b > 0, "red", "green")
    model = make_pipeline(TableEncoder(), HierarchicalRegressor(varying=[]))
    arguments = {"h": model}, {"d": Dataset(X, y, task_column="site")}
    options = QUICK | {"baselines": False, "holdout": holdout}
    with monkeypatch.context() as patch:
        patch.setattr(_testing, "_needs_folds", lambda *_: True)
        searched = compare(*arguments, **options)
    monkeypatch.delattr(_testing, "fit_search")
    assert compare(*arguments, **options).scores.equals(searched.scores)


def test_splits_do_not_give_away_a_tasks_prevalence():
    """Else an intercept for each task seems to predict labels that are pure noise."""
    task = np.repeat(np.arange(200), 10)
    y = np.random.default_rng(0).integers(2, size=2000)
    is_test = holdout_of(np.c_[task, task], y, 2, 0.5, task_column=0).draw(0) == TEST
    counts = (np.bincount(task, y * side) for side in (is_test, ~is_test))
    assert abs(np.corrcoef(*counts)[0, 1]) < 0.2


@pytest.mark.parametrize("scoring", ["auc", "auc_pooled"])
def test_no_metric_brings_splits_that_balance_a_tasks_classes(scoring):
    task, y = np.arange(200) // 10, np.arange(200) % 2
    data = {"d": Dataset(np.c_[task, y], y, task_column=0)}
    models = {"m": LogisticRegression()}
    result = compare(models, data, scoring=scoring, n_repeats=1, baselines=False)
    assert result.task_scores["score"].isna().any()


def test_a_model_is_judged_as_its_own_fit_gives_it_with_the_groups():
    X, y = sites(n=60)
    X["colour"], groups = np.where(X.b > 0, "red", None), np.arange(60) // 2
    model = CASORegressor(task_column="site", n_components=1)
    result = compare(
        {"m": model}, {"d": Dataset(X, y, groups=groups)}, n_repeats=1, baselines=False
    )
    seed = np.random.RandomState(0).randint(2**31)
    test = holdout_of(X, y, task_column="site", groups=groups).draw(seed) == TEST
    model.fit(X[~test], y[~test], groups=groups[~test])
    assert result.means.iloc[0, 0] == pytest.approx(-get_scorer("mse")(model, X[test], y[test]))
    assert result.fits["params"][0] == {"alpha": model.alpha_, "beta": model.beta_}


def test_copies_of_a_row_stay_on_one_side():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(40, 3)), (2, 1)), np.tile(rng.normal(size=40), 2)
    first, second = holdout_of(X, y).draw(0).reshape(2, 40)
    assert np.array_equal(first, second)


def test_frames_as_views_at_sites_with_several_targets(tmp_path):
    X, y = sites(n_tasks=3, n=60)
    views = {"signal": X[["a", "site"]], "noise": X[["b"]].iloc[:4:-1]}
    data = {"d": Dataset(views, pd.DataFrame({"u": y, "v": -y})[::-1], task_column="site")}
    models = {"caso": caso(beta=0.01), "trees": HistGradientBoostingRegressor(max_iter=2)}
    result = compare(models, data, n_repeats=1, checkpoint=tmp_path)
    assert result.means.loc["d", "caso"] > 0.95
    assert result.fits.query("model == 'best_view'")["params"].item()["view"] == "signal"
    again = compare(models, data, n_repeats=1, checkpoint=tmp_path).task_scores
    assert set(again["task"]) == {(site, target) for site in range(3) for target in "uv"}


def test_the_baselines_take_a_grouping_of_mostly_single_rows():
    X, y = sites(n_tasks=3, n=40)
    X = X.assign(patient=[f"p{max(row, 3)}" for row in range(len(X))])
    model = HierarchicalRegressor(task_column="site", group_columns=["patient"])
    result = compare(
        {"h": model}, {"d": Dataset(X, y, {"u": ["a"], "v": ["b", "patient"]})}, n_repeats=1
    )
    assert result.means.loc["d", "pooled"] < result.means.loc["d", "constant"]
    assert result.richer == {"h", "pooled", "trees"}


def test_a_raw_frame_with_missing_views():
    X, y = sites(n=60)
    X = X.assign(b=X.b.mask(X.index % 4 == 0), colour=np.where(X.a > 0, "red", "green"))
    models = {
        name: make_pipeline(TableEncoder(), ViewImputer(views=None), last)
        for name, last in (("v", ViewRidgeRegressor()), ("other", Ridge(0.01)))
    }
    data = {"d": Dataset(X, y, {"signal": ["a", "colour"], "noise": ["b"]}, "site")}
    result = compare(models, data, cv=2, n_repeats=1)
    assert result.fits.query("model == 'best_view'")["params"].item()["view"] == "signal"
    assert result.means.loc["d", ["v", "other"]].max() < result.means.loc["d", "ignore_task"] / 5


@pytest.mark.parametrize("both_matter", [True, False])
def test_few_labels_can_show_whether_combining_the_views_helped(both_matter):
    """Unlabelled rows help ViewRidge in one view too, which is no gain from combining."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(900, 2))
    X = causes.repeat(30, axis=1) + 1.5 * rng.normal(size=(900, 60))
    y = causes @ [1, both_matter] + rng.normal(size=900) / 2
    y[600:] = np.nan
    data = {"d": Dataset(X, y, views=[30, 30])}
    result = compare({"v": ViewRidgeRegressor()}, data, train_size=30, cv=2)
    assert verdict(result).startswith("Combining the views helped.") == both_matter
    assert both_matter or result.means.loc["d", "best_view"] < result.means.loc["d", "v"]


def test_a_notice_comes_once_for_all_splits_and_baselines():
    case = make_case(classify=True, n=40)
    data = {"d": Dataset(case.X, (case.y > 0) * [1, 1, 1, 0])}
    with pytest.warns(UserWarning, match="d: Task 3 has one class") as caught:
        compare({"caso": caso(CASOClassifier)}, data, **QUICK)
    assert len(caught) == 1


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    case, calls, real = make_case(n=40), [], _compare.fit_and_test

    def run(y=case.y, **options):
        data = {"d": Dataset(case.X.copy(), y.copy())}
        return compare({"caso": caso(beta=0.1)}, data, **QUICK | options).scores

    def interrupted_once(*job):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*job)

    expected = run()
    monkeypatch.setattr(_compare, "fit_and_test", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    assert run(checkpoint=tmp_path).equals(expected)
    assert len(calls) == 3 + 8
    run(case.y + 1, checkpoint=tmp_path, n_repeats=1)
    assert len(calls) == 3 + 8 + 5


def test_ranks_and_tests():
    table = np.random.default_rng(0).integers(6, size=(5, 7)) + 2 * np.arange(7.0)
    rows = [(d, f"m{m}", r, "mse", v) for (d, m), v in np.ndenumerate(table) for r in range(3)]
    scores = pd.DataFrame(rows, columns=["dataset", "model", "repeat", "metric", "score"])
    result = Comparison(scores, scores, scores, "mse")
    np.testing.assert_allclose(
        result.ranks.sort_index(), stats.rankdata(table, axis=1).mean(axis=0)
    )
    assert result.friedman == pytest.approx(tuple(stats.friedmanchisquare(*table.T)))
    assert result.critical_difference == pytest.approx(2.948 * np.sqrt(7 * 8 / 30), rel=1e-3)
    apart = np.abs(np.subtract.outer(*[result.ranks.to_numpy()] * 2)) > result.critical_difference
    assert apart.any()
    np.testing.assert_array_equal(result.nemenyi < 0.05, apart)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": [Ridge()]}, "dict by name"),
        ({"models": {"a": Ridge(), "b": LogisticRegression()}}, "all classifiers or all"),
        ({"datasets": {"d": (1, 2)}}, "must be a polytask.Dataset"),
        ({"cv": (0.5, 0.5, 0.5, 0.5)}, "sum to 1"),
        ({"holdout": "tasks"}, "needs the long layout"),
        ({"train_size": 100}, "leaves none"),
    ],
)
def test_bad_input(options, message):
    case = make_case()
    with pytest.raises(ValueError, match=message):
        compare(**{"models": {"a": Ridge()}, "datasets": {"d": Dataset(case.X, case.y)}} | options)
