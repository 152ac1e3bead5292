"""A hierarchical model from a default file: what can be worked out of it, and what still works."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from support.hierarchical import LOSSES, Dense, model_for, sites
from support.leaks import numbers_in
from support.uses import run_command

import polytask
from polytask._data import concealment
from polytask._latent import small_levels


def reloaded(model, folder, **options):
    polytask.save(model, folder / "model", **options)
    return polytask.load(folder / "model")


def duals(model, term=0):
    """Each level's sum of rows times residuals, if its effects are the mode. Also μ's."""
    inner = model._models[0]
    effects = [inner.departures, *inner.prior.effects(inner.mean)][term]
    covariance = inner.terms[term].covariance
    covariance = np.diag(covariance) if covariance.ndim == 1 else covariance
    pull = inner.prior.precision * inner.mean[: len(inner.prior.precision)]
    return effects @ np.linalg.pinv(covariance), pull[inner.terms[term].columns]


def rows_worked_out(model, X, term=0):
    """The rows that a level's effects give, or what all levels' effects leave of their sum."""
    own, pull = duals(model, term)
    candidates = np.vstack([own, pull - own.sum(axis=0), pull - own.sum(axis=0) + own])
    candidates = candidates[np.abs(candidates[:, 0]) > 1e-9]
    inner = model._models[0]
    Z = inner.units.rows(X.to_numpy(float))[:, inner.terms[term].columns]
    errors = np.abs(candidates[:, None] / candidates[:, None, :1] - Z).max(axis=2)
    return np.flatnonzero(errors.min(axis=0) < 0.01).tolist()


def patients(n_alone, size=8):
    rng, site = (
        np.random.default_rng(0),
        np.repeat(np.arange(40), [1] * n_alone + [size] * (40 - n_alone)),
    )
    n = len(site)
    X = pd.DataFrame({"age": rng.integers(20, 90, n), "income": rng.integers(10000, 99999, n)})
    X = X.assign(hiv=rng.integers(2, size=n), weight=rng.integers(50, 99, n))
    Z = np.c_[np.ones(n), (X - X.mean()) / X.std()]
    y = (Z * rng.normal(0.3, 0.5, (40, 5))[site]).sum(axis=1) + rng.normal(size=n)
    return X, site, y


@pytest.mark.parametrize("n_alone", [1, 5])
@pytest.mark.parametrize("covariance", ["auto", "full"])
def test_a_patient_who_is_alone_at_a_site(covariance, n_alone, tmp_path, monkeypatch):
    X, site, y = patients(n_alone)
    X.assign(site=site, y=y).to_csv(table := tmp_path / "table.csv", index=False)
    options = [] if covariance == "auto" else ["--model=hierarchical", "--set=covariance=full"]
    run_command("fit", table, "--task=site", "--target=y", *options, "--out", tmp_path / "model")
    loaded = polytask.load(tmp_path / "model")
    assert rows_worked_out(getattr(loaded, "linear_", loaded), X) == []
    # No matrix holds the rows either, in any units that the file has.
    arrays = list(numbers_in(tmp_path / "model").values())
    vectors = [a[-4:] for a in arrays if a.shape in [(4,), (5,)]]
    rows = np.vstack([a[a[:, 0] != 0] for a in arrays if a.ndim == 2 and a.shape[1] == 5])
    rows = rows[np.isfinite(rows).all(axis=1)]
    for centre in vectors:
        found = (rows[:, 1:] / rows[:, :1])[:, None] * vectors + centre
        assert np.abs(found.reshape(-1, 1, 4) - X[:n_alone].to_numpy()).max(axis=2).min() > 0.5
    monkeypatch.setattr(small_levels, "FEWEST_ROWS", 0)
    exact = model_for("squared", covariance=covariance).fit(X.assign(site=site), y)
    assert rows_worked_out(exact, X) == list(range(n_alone))


def test_a_patient_who_is_alone_in_a_further_grouping_or_comes_in_an_update(monkeypatch):
    X, site, y = patients(1)
    table = X.assign(ward=site, site=np.arange(len(y)) % 120)
    model = model_for("squared", group_columns={"ward": ["age", "income"]}, varying=list(X))
    plain = X.assign(site=site)

    def is_worked_out():
        assert model.fit(table, y)._models[0].groupings == (0, 1)
        updated = model_for("squared").fit(plain[1:], y[1:]).update(plain[:1], y[:1])
        return [0 in rows_worked_out(model, X, term=1), 0 in rows_worked_out(updated, X)]

    assert is_worked_out() == [False, False]
    monkeypatch.setattr(small_levels, "FEWEST_ROWS", 0)
    assert is_worked_out() == [True, True]


@pytest.mark.parametrize("loss", LOSSES)
def test_saving_a_model_of_format_2_again_takes_a_lone_patient_out(loss, tmp_path, monkeypatch):
    X, y = sites(loss, sizes=[1] + [25] * 20)
    with monkeypatch.context() as patch:
        patch.setattr(small_levels, "FEWEST_ROWS", 0)
        old = model_for(loss, noise="plain").fit(X, y)
    old._models = [replace(old._models[0], counts=())]
    features, is_alone = X.drop(columns="site"), X.site == 0
    assert rows_worked_out(old, features) == X.index[is_alone].tolist()
    cleaned = reloaded(old, tmp_path)
    assert rows_worked_out(cleaned, features) == []
    assert_allclose(cleaned.coef_, cleaned._models[0].user_coef()[:, 1:])
    assert np.abs(cleaned.coef_ - old.coef_)[1:].max() < 0.3 * old.coef_.std(axis=0).max()


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_few_patients_bits_cannot_be_solved_for(size, monkeypatch):
    """At the mode, a site's slopes take one value for each pattern of its patients' bits."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(12), [size] + [60] * 11)
    X = pd.DataFrame(rng.integers(2, size=(len(site), 30))).add_prefix("bit")
    y = (X * rng.normal(0, 0.4, (12, 30))[site]).sum(axis=1) + rng.normal(size=len(site))

    def misfit():
        model = model_for("squared").fit(X.assign(site=site), y)
        Z, own = model._models[0].units.rows(X[:size].to_numpy(float)), duals(model)[0][0]
        return np.linalg.norm(own - np.linalg.lstsq(Z.T, own)[0] @ Z) / np.linalg.norm(own)

    assert misfit() > 0.1
    monkeypatch.setattr(concealment, "LIST_LENGTH", 10**6)
    monkeypatch.setattr(small_levels, "FEWEST_ROWS", 0)
    assert misfit() < 1e-9


def test_blurring_moves_the_estimates_by_little_of_their_errors():
    X, y = sites(sizes=[2, 3, 12] * 20 + [1])
    model = model_for("squared", noise="plain").fit(X, y)
    dense = Dense.of(model, X, y)
    rows = dense.rows(X[X.site < 60])
    moves = (model.predict(X[X.site < 60]) - rows @ dense.coef) / dense.errors(rows)
    assert 0 < np.mean(moves**2) < 0.02


@pytest.mark.parametrize("coding", ["text", "blanks", "amount", "reference"])
def test_the_only_patient_with_a_diagnosis(coding, tmp_path):
    """That column's products with the others are the patient's row, and so is its inverse."""
    rng, n = np.random.default_rng(0), 2000
    Z = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x")
    dx = pd.Series(rng.choice(["a", "b", "c"], n)).mask(Z.index == 123, "rare")
    columns = {
        "text": {"dx": dx},
        "blanks": {"dx": dx.mask(Z.index % 10 == 0)},
        "amount": {"dose": 0.7 * (dx == "rare")},
        "reference": {level: dx == level for level in "abc"},
    }[coding]
    X = Z.assign(**columns, site=Z.index // 500)
    model = model_for("squared").fit(X, Z.x0 + X.site + rng.normal(size=n))

    noise = rng.normal(size=20)  # A row of zeros has no correlation.

    def likeness(loaded):
        inner = loaded._models[0]
        own = np.argsort(inner.units.features)[:20] + 1
        others = np.setdiff1d(range(1, len(inner.units.features) + 1), own)
        root = getattr(inner.curvature, "root", None)
        gram = np.zeros((len(inner.mean),) * 2)
        if root is None:
            gram = inner.roots.matrix.T @ inner.roots.matrix
        else:
            gram[np.ix_(*[inner.curvature.joint] * 2)] = root.T @ root
        unscaled = gram[others] * inner.units.scale[others - 1, None]
        guesses = np.vstack([unscaled, unscaled.sum(axis=0), unscaled[:3].sum(axis=0)])[:, own]
        return max(abs(np.corrcoef(row, Z.loc[123])[0, 1]) for row in guesses + 1e-9 * noise)

    assert likeness(reloaded(model, tmp_path, keep_data=True)) > 0.99
    assert likeness(reloaded(model, tmp_path)) < 0.7


@pytest.mark.parametrize(
    "options", [{"noise": "plain"}, {"covariance": "full", "covariates": "all"}]
)
def test_nor_does_the_covariance_of_the_effects_lack_just_that_patient(options, tmp_path):
    """Without that row the columns no longer sum to zero, and what they lack is the row."""
    rng, n = np.random.default_rng(0), 1000
    Z = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x")
    model = model_for("squared", None, **options)
    model.fit(Z.assign(rare=Z.index == 123), Z.x0 + rng.normal(size=n))

    def likeness(**options):
        polytask.save(model, tmp_path / "model", **options)
        arrays = numbers_in(tmp_path / "model").values()
        rows = np.vstack([np.linalg.pinv(a) for a in arrays if a.shape == (22, 22)])[:, 1:21]
        return np.abs(np.corrcoef(Z.loc[123], rows + 1e-9 * rng.normal(size=20))[0, 1:]).max()

    assert likeness(keep_data=True) > 0.99
    assert likeness() < 0.85


@pytest.mark.parametrize("loss", LOSSES)
def test_results_are_the_same_and_intervals_about_as_wide(loss, tmp_path):
    X, y = sites(loss, sizes=[24, 30, 60] * 30)
    X["rater"] = np.random.default_rng(0).integers(7, size=len(y))
    train = (X.groupby("site").cumcount() % 3 == 0) & (X.site < 75)
    model = model_for(loss, group_columns=["rater"]).fit(X[train], y[train])
    loaded, new = reloaded(model, tmp_path), X[~train]
    assert_array_equal(loaded.predict(new), model.predict(new))
    for method in ("effects", "variance_components"):
        assert_frame_equal(getattr(loaded, method)(), getattr(model, method)(), rtol=1e-10)
    before, after = (own.predict_interval(new) for own in (model, loaded))
    # An interval of counts holds both of its ends.
    ratios = (np.diff(after) + (loss == "poisson")) / (np.diff(before) + (loss == "poisson"))
    for rows in (new.site < 75, new.site >= 75):
        assert ratios[rows].mean() == pytest.approx(1, abs=0.03)
    if loss == "squared":
        covered = (after[:, 0] < y[~train]) & (y[~train] < after[:, 1])
        assert covered.mean() == pytest.approx(0.9, abs=0.02)
    before, after = (own.task_effects().std_error for own in (model, loaded))
    assert (after / before).mean() == pytest.approx(1, abs=0.05)
    # An update comes most of the way to the one that knows every task's sums.
    exact, rough = (own.update(new[::2], y[~train][::2]) for own in (model, loaded))
    gap = np.abs(rough.coef_ - exact.coef_).mean() / np.abs(model.coef_ - exact.coef_[:75]).mean()
    assert gap < 0.5
    ratio = (
        np.diff(rough.predict_interval(new)).mean() / np.diff(exact.predict_interval(new)).mean()
    )
    assert ratio == pytest.approx(1, abs=0.05)
    assert_array_equal(reloaded(rough, tmp_path).predict_interval(new), rough.predict_interval(new))


def test_large_tasks_keep_their_rounded_errors_which_tell_no_row(tmp_path):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(20), [4] + [12] * 19)
    X = pd.DataFrame(rng.normal(size=(len(site), 2)) * rng.lognormal(size=(20, 2))[site])
    X = X.add_prefix("x").assign(dose=7.3 * (X.index == 9), site=site)
    y = (X.iloc[:, :2] * rng.normal(size=(20, 2))[site]).sum(axis=1) + rng.normal(size=len(X))
    model = model_for("squared", noise="plain").fit(X, y)
    loaded = reloaded(model, tmp_path)
    before, after = (own.task_effects().std_error.unstack() for own in (model, loaded))
    assert_allclose(after.loc[1:, ["x0", "x1"]], before.loc[1:, ["x0", "x1"]], rtol=0.045)
    kept = loaded._effects[0].task_errors
    assert np.isnan(kept[0]).all()
    assert np.isnan(kept[:, 3]).all()
    # Quite other rows with the same sums of products leave the same numbers, so none is a row's.
    X.iloc[16:28], y[16:28] = (2 * own[16:28].mean() - own[16:28] for own in (X, y))
    other = reloaded(model.fit(X, y), tmp_path)
    assert_array_equal(other._effects[0].task_errors, kept)


@pytest.mark.parametrize("seed", range(4))
def test_hiding_the_sums_keeps_the_spread_of_a_lone_feature(seed, tmp_path):
    rng, day = np.random.default_rng(seed), np.tile(np.arange(5), 12)
    X = pd.DataFrame({"day": day, "site": np.arange(60) // 5})
    y = day * rng.normal(size=12)[X.site] + rng.normal(size=60)
    model = model_for("squared", noise="plain").fit(X, y)
    before, after = (own.task_effects().std_error for own in (model, reloaded(model, tmp_path)))
    assert (after / before)[1::2].mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("shape", ["one task", "wide y", "many features", "all alone"])
def test_other_layouts_keep_their_intervals(shape, tmp_path):
    rng, d = np.random.default_rng(0), 150 if shape == "many features" else 3
    X = pd.DataFrame(rng.normal(size=(120, d))).add_prefix("x")
    y = X.to_numpy() @ rng.normal(1, 0.5, (d, 3)) / d**0.5 + rng.normal(size=(120, 3))
    if is_long := shape in ("many features", "all alone"):
        X["site"] = X.index if shape == "all alone" else X.index % 4
    y = y if shape == "wide y" else y[:, 0]
    model = model_for("squared", "site" if is_long else None).fit(X[:80], y[:80])
    loaded = reloaded(model, tmp_path)
    pairs = (model, loaded), [own.update(X[80:100], y[80:100]) for own in (model, loaded)]
    for pair in pairs:
        before, after = (np.diff(own.predict_interval(X[100:])).mean() for own in pair)
        assert after == pytest.approx(before, rel=0.05)
