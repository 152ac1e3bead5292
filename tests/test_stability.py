"""Stability selection."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

import polytask
from polytask import (
    AGILERegressor,
    MultiTaskClassifier,
    MultiTaskRegressor,
    StabilitySelection,
    penalties,
)
from polytask.model_selection._stability import _Study
from polytask.preprocessing import TableEncoder


def planted(seed=0, n=120, d=100, signal=1.0):
    """Three tasks that depend on the first four features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, signal * X[:, :4] @ rng.choice([-1, 1], size=(4, 3)) + rng.normal(size=(n, 3))


SPARSE_MODELS = {
    "AGILE": AGILERegressor(views=[50, 50]),
    "default": MultiTaskRegressor(),
    "given alpha": MultiTaskRegressor(penalty=penalties.L21(alpha=1e6)),
    "ElasticNet": MultiTaskRegressor(penalty=penalties.ElasticNet()),
    "Dirty": MultiTaskRegressor(penalty=penalties.Dirty()),
    "RobustFeatures": MultiTaskRegressor(penalty=penalties.RobustFeatures()),
    "Fused": MultiTaskRegressor(penalty=penalties.Fused()),
    "logistic": MultiTaskClassifier(),
}


@pytest.mark.parametrize("name", SPARSE_MODELS)
def test_it_finds_the_planted_features(name):
    X, y = planted(n=200)
    model = StabilitySelection(SPARSE_MODELS[name], n_subsamples=10)
    model.fit(X, y > 0 if name == "logistic" else y)
    assert np.flatnonzero(model.selected_features_).tolist() == [0, 1, 2, 3]
    assert 4 <= model.n_features_ <= 7
    assert model.frequencies_.sum() == pytest.approx(model.n_features_)
    assert model.false_selections_ == pytest.approx(model.n_features_**2 / (0.5 * 100))
    assert np.array_equal(model.transform(X), X[:, :4])


def test_agile_keeps_a_few_features_of_one_task():
    data = polytask.datasets.make_multiview_multitask(
        n_tasks=1, view_widths=[15, 20], n_unlabeled=0
    )
    model = StabilitySelection(polytask.AGILEClassifier(views=[15, 20]), n_subsamples=4)
    assert 2 <= model.fit(data.X[:, 1:], data.y > 0).n_features_ <= 4


def test_false_selections_stay_under_the_bound_where_there_is_no_signal():
    model = StabilitySelection(MultiTaskRegressor(), n_subsamples=20)
    false = [model.fit(*planted(seed, signal=0)).selected_features_.sum() for seed in range(6)]
    assert model.n_features_ > 6
    assert np.mean(false) < model.false_selections_ <= 1


@given(seed=st.integers(0, 999), grouped=st.booleans())
def test_halves_are_complementary_balanced_and_keep_groups_whole(seed, grouped):
    rng = np.random.default_rng(seed)
    task, y = rng.integers(3, size=40), rng.choice([0, 1, np.nan], 40, p=[0.5, 0.3, 0.2])
    rows = np.repeat(np.arange(40), 1 + 2 * grouped)
    X = np.c_[task, rng.normal(size=(40, 3))][rows]
    study = _Study(MultiTaskClassifier(task_column=0), X, y[rows], None)
    halves = list(study.halves(rows if grouped else None, 4, np.random.RandomState(seed)))
    assert np.array_equal(halves[0], ~halves[1])
    assert not np.array_equal(halves[0], halves[2])
    by_unit = halves[0].reshape(40, -1)
    assert (by_unit == by_unit[:, :1]).all()
    excess = pd.Series(2 * by_unit[:, 0] - 1).groupby([task, y], dropna=False).sum()
    assert excess.abs().max() <= 1


def test_groups_keep_copies_of_a_row_from_confirming_each_other():
    X, y = (values.repeat(8, axis=0) for values in planted(n=30, signal=0))
    model = StabilitySelection(MultiTaskRegressor(), n_subsamples=20)
    assert model.fit(X, y).selected_features_.sum() >= 3
    assert model.fit(X, y, groups=np.arange(240) // 8).selected_features_.sum() <= 1


def test_neither_threads_nor_the_container_change_the_result():
    X, y = planted()
    model = StabilitySelection(MultiTaskRegressor(tol=1e-9), n_features=10, n_subsamples=6)
    frequencies = model.fit(X, y).frequencies_
    model.set_params(n_jobs=2).fit(sparse.csr_array(X), y)
    assert np.array_equal(model.frequencies_, frequencies)
    assert model.transform(sparse.csr_array(X)).shape == (120, model.selected_features_.sum())
    assert not np.array_equal(model.set_params(random_state=1).fit(X, y).frequencies_, frequencies)


def test_a_task_with_one_label_is_in_one_half_of_each_pair():
    X, y = planted()
    y[1:, 2] = np.nan
    wide = StabilitySelection(MultiTaskRegressor(), n_subsamples=4).fit(X, y)
    long = StabilitySelection(MultiTaskRegressor(task_column=0), n_subsamples=4)
    long.fit(np.c_[np.repeat([0, 1, 2], 120), np.tile(X, (3, 1))], y.T.ravel())
    assert wide.selected_features_[:4].all()
    assert long.selected_features_[:4].all()


def sites():
    X, y = planted(n=200, d=30)
    frame = pd.DataFrame(X).rename(columns="g{}".format).assign(site=["x", "y"] * 100)
    frame["smoker"] = pd.Categorical(np.where(X[:, 3] > 0, "yes", "no"))
    return frame.drop(columns="g3").mask(np.eye(200, 31, dtype=bool) & (np.arange(31) < 9)), y[:, 0]


def test_it_takes_a_pipeline_and_is_saved(tmp_path):
    frame, y = sites()
    lasso = MultiTaskRegressor(task_column="site", standardize=True)
    steps = TableEncoder(task_column="site"), lasso
    model = StabilitySelection(make_pipeline(*steps), n_features=5, n_subsamples=6).fit(frame, y)
    chosen = model.feature_names_[model.selected_features_].tolist()
    assert chosen[:3] == ["g0", "g1", "g2"]
    assert {name.partition("=")[0] for name in chosen[3:]} == {"smoker"}
    polytask.save(model, tmp_path / "selection")
    loaded = polytask.load(tmp_path / "selection")
    narrow = loaded.transform(frame)
    assert set(narrow.columns) == {*chosen, "site"}
    assert loaded.get_feature_names_out().tolist() == narrow.columns.tolist()


def test_it_takes_a_raw_frame_in_any_units():
    frame, y = sites()
    model = StabilitySelection(MultiTaskRegressor(task_column="site"), n_features=5, n_subsamples=6)
    frequencies = model.fit(frame, y).frequencies_
    assert model.transform(frame).columns.tolist() == ["g0", "g1", "g2", "site", "smoker"]
    scaled = frame.assign(g0=frame.g0 / 1e4, g9=frame.g9 * 1e4)
    assert np.array_equal(model.fit(scaled, 1e3 * y).frequencies_, frequencies)


def test_it_is_a_step_of_a_pipeline():
    frame, y = sites()
    lasso = MultiTaskRegressor(task_column="site", standardize=True)
    selection = StabilitySelection(lasso, n_features=5, n_subsamples=4)
    pipeline = make_pipeline(TableEncoder(task_column="site"), selection, lasso).fit(frame, y)
    assert pipeline[-1].n_features_in_ <= 6
    assert pipeline.score(frame, y) > 0.6
    plain = StabilitySelection(MultiTaskRegressor(), n_subsamples=2)
    check_dataframe_column_names_consistency("StabilitySelection", plain)


def test_constant_features_do_not_flatter_the_bound():
    X, y = planted(d=50)
    plain, padded = (
        StabilitySelection(MultiTaskRegressor(), n_subsamples=2).fit(own, y)
        for own in (X, np.c_[X, np.ones((120, 500))])
    )
    assert padded.false_selections_ == pytest.approx(plain.false_selections_)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (MultiTaskRegressor(penalty=penalties.Ridge()), {}, "selects features"),
        (polytask.CASORegressor(), {}, "selects features"),
        (polytask.ViewRidgeRegressor(), {}, "must be an AGILE model"),
        (Lasso(), {}, "must be an AGILE model"),
        (make_pipeline(SelectKBest(), MultiTaskRegressor()), {}, "requires y"),
        (MultiTaskRegressor(), {"threshold": 0.5}, "above 0.5"),
        (MultiTaskRegressor(), {"n_features": 100}, "too few to keep 100"),
    ],
)
def test_what_cannot_give_the_bound_is_refused(estimator, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        StabilitySelection(estimator, **options).fit(*planted())


def test_too_few_groups_are_refused_and_short_fits_are_counted():
    model = StabilitySelection(AGILERegressor(max_iter=3, tol=1e-12), n_subsamples=2)
    with pytest.raises(ValueError, match="at least 4 groups"):
        model.fit(*planted(), groups=np.arange(120) % 3)
    with pytest.warns(ConvergenceWarning, match="On 2 of the 2 halves"):
        model.fit(*planted())
