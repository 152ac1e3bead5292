"""Text, dates, blanks and views, in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import r2_score

import polytask
from polytask import AGILERegressor, HierarchicalRegressor, MultiTaskRegressor
from polytask._data.containers import join_views, take_rows
from polytask._data.table import count_blanks, learn_table
from polytask.penalties import Ridge

RNG, N = np.random.default_rng(0), 60
FRAME = pd.DataFrame(
    {
        "age": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(size=N)),
        "sex": RNG.choice(np.array(["f", "m", None]), N),
        "site": RNG.integers(3, size=N),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(9, size=N), "D"),
        "stay": pd.to_timedelta(RNG.integers(48, size=N), "h"),
        "smokes": RNG.random(N) < 0.5,
    }
)
FRAME.loc[:3, ["day", "stay"]] = pd.NaT
Y = RNG.normal(size=N) + (FRAME.sex == "f")
BY_HAND = pd.DataFrame(
    {
        "age": FRAME.age,
        **{f"sex={s}": (FRAME.sex == s).where(FRAME.sex.notna()).astype(float) for s in "fm"},
        "day": (FRAME.day - pd.Timestamp(0)).dt.days,
        "stay": FRAME.stay.dt.total_seconds() / 86400,
        "smokes": FRAME.smokes * 1.0,
    }
)
DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))


def ridge(**parameters):
    return MultiTaskRegressor(penalty=Ridge(alpha=0.1), tol=1e-12, **parameters)


@pytest.mark.parametrize(
    "make",
    [
        lambda f: f,
        lambda f: f.astype({"sex": "category"}),
        lambda f: f.astype({"sex": DICTIONARY}),
        lambda f: f.astype({"age": pd.SparseDtype(float, 0.0)}),
        lambda f: f.convert_dtypes(),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.assign(day=f.day.dt.strftime("%Y-%m-%d"), age=f.age.map(str, "ignore")),
        lambda f: f.assign(day=f.day.dt.date),
        lambda f: f.assign(day=f.day.dt.to_period("D")),
        lambda f: f.assign(day=f.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda f: f.to_numpy(),
        lambda f: f.to_numpy().tolist(),
        pl.from_pandas,
        lambda f: pl.from_pandas(f).cast({"sex": pl.Categorical, "day": pl.Date}),
        lambda f: pa.Table.from_pandas(f.astype({"sex": "category"})),
    ],
)
def test_every_container_gives_the_features_made_by_hand(make):
    table = learn_table(make(FRAME), 2)
    features = sparse.csr_array(table.features).toarray()
    np.testing.assert_allclose(features, BY_HAND.fillna(BY_HAND.mean()), rtol=1e-12)
    assert np.array_equal(table.blanks.toarray(), FRAME.drop(columns="site").isna())
    assert np.array_equal(table.task_ids, FRAME.site)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_a_blank_gets_the_weighted_mean_and_a_constant_stays_constant(make):
    X, weight = BY_HAND.assign(c=FRAME.age * 0 + 0.1, none=np.nan), np.arange(N) % 3
    features = sparse.csr_array(learn_table(make(X.to_numpy()), None, weight).features).toarray()
    np.testing.assert_allclose(features, X.fillna(X.loc[X.index.repeat(weight)].mean()).fillna(0))
    assert (features[:, -2] == 0.1).all()


def test_a_model_matches_new_rows_by_name_and_is_saved_with_its_encoding(tmp_path):
    model = ridge(task_column="site", covariates=["sex"]).fit(FRAME, Y)
    assert model.feature_names_.tolist() == BY_HAND.columns.tolist()
    assert model.feature_importances_.shape == (6,)
    polytask.save(model, tmp_path / "m")
    new = FRAME.iloc[:, ::-1].rename(columns=str.upper).astype({"SITE": str}).assign(note="x")
    assert np.array_equal(polytask.load(tmp_path / "m").predict(new), model.predict(FRAME))
    unknown, blank = (model.predict(FRAME.assign(sex=sex)) for sex in ("other", None))
    assert np.array_equal(unknown, blank)
    with pytest.raises(ValueError, match="'day' is a column of dates, but has 20200101"):
        model.predict(FRAME.assign(day=20200101))


def test_a_number_and_its_text_are_one_task():
    mixed = FRAME.assign(site=[str(s) if i % 2 else s for i, s in enumerate(FRAME.site)])
    plain, model = (HierarchicalRegressor(task_column="site").fit(X, Y) for X in (FRAME, mixed))
    np.testing.assert_allclose(model.predict(FRAME), plain.predict(mixed))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(N - 1)), "n.d."], "'note' is a column of numbers, but has 'n.d.'"),
        ([1.5] * (N - 1) + ["<0.1"], "but has '<0.1'"),
        ([f"2020-01-{i % 9 + 1:02}" for i in range(N - 1)] + ["soon"], "dates, but has 'soon'"),
        ([f"{i:03}" for i in range(N)], "'note' looks like ids"),
        ([1j] * N, "column of numbers"),
    ],
)
def test_columns_that_would_be_misread_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        ridge().fit(FRAME.assign(note=cells), Y)


@pytest.mark.parametrize(
    "views",
    [
        [2, 3],
        {"a": ["age", "sex"], "b": slice(2, None)},
        {"a": [0, "sex=f", "sex=m"], "b": [3, 4, 5]},
    ],
)
def test_views_count_the_columns_of_the_table(views):
    model = AGILERegressor(task_column="site", views=views, alpha=1, beta=1).fit(FRAME, Y)
    assert [own.tolist() for own in model.views_.values()] == [[0, 1, 2], [3, 4, 5]]


def test_frames_are_views_joined_on_their_index():
    a, b = FRAME[["age", "sex", "site"]], FRAME[["day", "age"]]
    views = {"a": a.iloc[5:].sample(frac=1, random_state=0), "b": b.iloc[:-5]}
    whole = pd.concat([a.iloc[5:].reindex(a.index), b.iloc[:-5].add_prefix("b")], axis=1)
    options = {"alpha": 0.1, "beta": 0.1, "gamma": 0.1}
    model = AGILERegressor(**options).fit(views, Y[::-1])
    by_hand = AGILERegressor(views=[3, 2], **options).fit(whole, Y)
    np.testing.assert_allclose(model.predict(views), by_hand.predict(whole))
    assert model.feature_names_.tolist() == ["a__age", "sex=f", "sex=m", "site", "day", "b__age"]
    assert {v: own.tolist() for v, own in model.views_.items()} == {"a": [0, 1, 2, 3], "b": [4, 5]}
    table = learn_table(take_rows(views, np.arange(8)), None)
    count, width = count_blanks(table.blanks, table.columns, np.arange(3))
    assert (count[:5] == width).all()
    with pytest.raises(ValueError, match="order of the rows is not known"):
        ridge().fit(views, Y.to_numpy())
    with pytest.raises(ValueError, match="numbered from 0"):
        ridge().fit([a[5:], b[5:]], Y[5:].reset_index(drop=True))
    with pytest.raises(ValueError, match="shares no id"):
        join_views([a, b.rename(index=str)])
    assert len(ridge().fit([np.eye(N), sparse.eye(N)], Y).views_) == 2


def test_a_missing_view_is_estimated_from_the_others_and_not_set_to_its_mean(tmp_path):
    rng = np.random.default_rng(0)
    cause, lacks = rng.normal(size=(900, 1)), rng.random(900) < 0.3
    strong, weak = (pd.DataFrame(k * cause + rng.normal(size=(900, 8))) for k in (2, 0.5))
    views, y = {"strong": strong[~lacks], "weak": weak}, cause[:, 0] + 0.3 * rng.normal(size=900)
    train = np.arange(900) < 200
    polytask.save(ridge().fit(views, np.where(train, y, np.nan)), tmp_path / "m")
    errors = (polytask.load(tmp_path / "m").predict(views) - y) ** 2
    filled = np.c_[strong.mask(np.tile(lacks, (8, 1)).T).fillna(strong[~lacks].mean()), weak]
    by_mean = (ridge().fit(filled[train], y[train]).predict(filled) - y) ** 2
    for rows in lacks & ~train, ~lacks & ~train:
        assert errors[rows].mean() < 0.9 * by_mean[rows].mean()


@pytest.mark.parametrize("searched", [False, True])
def test_a_fit_to_complete_rows_estimates_a_view_too_or_refuses(searched, tmp_path):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(500, 1))
    strong, weak = (k * cause + rng.normal(size=(500, 40)) for k in (3, 0.5))
    y, new = cause[:, 0] + 0.3 * rng.normal(size=500), [strong[60:] * np.nan, weak[60:]]
    model = MultiTaskRegressor(penalty=Ridge())
    model = polytask.MultiTaskSearchCV(model, cv=2) if searched else model
    polytask.save(model.fit([strong[:60], weak[:60]], y[:60]), tmp_path / "m")
    loaded = polytask.load(tmp_path / "m")
    by_mean = loaded.predict([0 * weak[60:] + strong[:60].mean(axis=0), weak[60:]])
    assert r2_score(y[60:], by_mean) < 0.5 < 0.7 < r2_score(y[60:], loaded.predict(new))
    kept = getattr(loaded, "best_estimator_", loaded)._columns.imputation.components
    assert max(view.axes.shape[1] for view in kept) <= 60 / 5  # No basis of the training rows.
    with pytest.raises(ValueError, match="put a ViewImputer first"):
        ridge().fit([strong, weak], y).predict(new)


def test_text_of_many_levels_is_sparse_or_set_aside():
    codes = np.arange(3000) % 1000
    X = pd.DataFrame({"x": np.sin(codes), "who": [f"p{c:03}" for c in codes], "t": codes % 2 + 1.0})
    X.loc[:99, "who"] = None
    features = learn_table(X, None).features
    assert features.shape == (3000, 1002)
    assert features.nnz < 9000
    assert np.array_equal(features[100:, 1:-1].indices, codes[100:])
    table = learn_table(X, None, aside={"t": "labels", 0: "amounts"}, max_levels=100)
    assert table.features.shape == (3000, 0)
    assert [table.aside[j][101] for j in range(3)] == [np.sin(101), "p101", "2"]
