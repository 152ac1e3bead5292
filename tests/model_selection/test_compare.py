import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from support.cases import make_case

from polytask import CASOClassifier, CASORegressor, Dataset, compare
from polytask.model_selection import Comparison, _compare
from polytask.model_selection._study import TEST, UNLABELED, VALIDATION, Protocol, Study

SHARES = (0.3, 0.3, 0.2, 0.2)
QUICK = {"cv": 2, "n_repeats": 2}


def caso(kind=CASORegressor, **parameters):
    return kind(alpha=0.1, n_components=1, loss="squared", **parameters)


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
    assert list(means.columns) == ["caso", "ridge", "independent", "pooled"]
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
    study = Study(Dataset(np.c_[task, task], np.arange(600) / 7, task_column=0))
    first, second = study.draw(Protocol(None, 0.4), [0, 1])
    assert (np.bincount(task[first != TEST]) == 8).all()
    assert (first != second).any()
    (use,) = study.draw(Protocol(SHARES, 0.8), [0])
    assert np.bincount(use).tolist() == [180, 180, 120, 120]
    labels = np.random.default_rng(0).random((600, 5)) < 0.1
    (use,) = Study(Dataset(labels, labels)).draw(Protocol(None, 77), [0])
    assert (use != TEST).sum() == 77
    (use,) = Study(Dataset(labels, labels, groups=task)).draw(Protocol(SHARES, 0.8), [0])
    assert (use.reshape(30, 20) == use[::20, None]).all()


def test_hidden_labels_and_test_rows_never_reach_the_model():
    case, search = make_case(n=60), _compare._tuned(caso(), {})
    (use,) = Study(Dataset(case.X, case.y)).draw(Protocol(SHARES, 0.8), [0])
    X, y = case.X.copy(), case.y.copy()
    X[use == TEST] = y[use == TEST] = y[use == UNLABELED] = 1e6
    clean, spoiled = (Study(Dataset(*a)).fit(search, use)[0] for a in ((case.X, case.y), (X, y)))
    np.testing.assert_array_equal(clean.best_estimator_.coef_, spoiled.best_estimator_.coef_)
    labeled = ~np.isin(use, [TEST, UNLABELED, VALIDATION])
    alone = caso(**clean.best_params_).fit(X[labeled], y[labeled])
    np.testing.assert_allclose(clean.best_estimator_.coef_, alone.coef_, atol=1e-6)


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    case, calls, real = make_case(n=40), [], _compare.try_model

    def run(y=case.y, **options):
        data = {"d": Dataset(case.X.copy(), y.copy())}
        return compare({"caso": caso()}, data, **QUICK | options).scores

    def interrupted_once(*job):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*job)

    expected = run()
    monkeypatch.setattr(_compare, "try_model", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    assert run(checkpoint=tmp_path).equals(expected)
    assert len(calls) == 3 + 4
    run(case.y + 1, checkpoint=tmp_path, n_repeats=1)
    assert len(calls) == 3 + 4 + 3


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
        ({"train_size": 100}, "leaves none"),
    ],
)
def test_bad_input(options, message):
    case = make_case()
    with pytest.raises(ValueError, match=message):
        compare(**{"models": {"a": Ridge()}, "datasets": {"d": Dataset(case.X, case.y)}} | options)
