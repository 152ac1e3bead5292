"""A saved imputation gives back none of the generated patients that it was learnt on."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import polytask
from polytask._data.imputation import ViewComponents
from polytask._data.source import RowSource
from polytask._latent.kernel_form.fitting import KernelFit
from polytask.io.saving import _format2
from polytask.preprocessing import ViewImputer

GENES, LIPIDS = 300, 20
VIEWS = [GENES, LIPIDS]


def patients(n, seed=0, outlier=False):
    """0/1 mutation calls and lipids, which show two subtypes. Also each call's probability."""
    rng = np.random.default_rng(seed)
    subtype = np.arange(n)[:, None] % 2
    odds = np.where(np.arange(GENES) // 20 == subtype, 0.7, np.linspace(0.25, 0.005, GENES))
    calls = rng.random((n, GENES)) < odds
    lipids = 3 + 2 * subtype + rng.normal(size=(n, LIPIDS))
    if outlier:
        calls[0], lipids[0] = rng.random(GENES) < 0.6, 3 + 8 * rng.normal(size=LIPIDS)
    return np.c_[calls, lipids], odds


def old_imputer(X):
    """As format 2 has it, with axes that span the rows."""
    views, components = {0: np.arange(GENES), 1: np.arange(GENES, GENES + LIPIDS)}, []
    for view, units in zip(views.values(), (np.ones(GENES), X[:, GENES:].std(0)), strict=True):
        own = X[:, view]
        scale = units * np.sqrt((own / units).var(axis=0).sum()) * (own.std(axis=0) > 0)
        axes = np.linalg.svd((own - own.mean(axis=0)) / units, full_matrices=False)[2]
        components.append(ViewComponents(own.mean(axis=0), scale, axes[: len(X) - 1].T))
    scores = np.hstack([own.scores(X[:, views[v]]) for v, own in enumerate(components)])
    state = {
        "components": components,
        "products": [scores.T @ scores] * 2,
        "counts": np.full((2, 2), len(X)),
        "views_": views,
        "n_features_in_": X.shape[1],
        "task_position": None,
    }
    return _format2.migrate("ViewImputer", {"views": VIEWS}, state, {})


def tuned_model(X):
    model = polytask.MultiTaskRegressor(penalty=polytask.penalties.Ridge())
    return model.fit([X[:, :GENES], X[:, GENES:]], X[:, -1])


FITS = {
    "imputer": lambda X: ViewImputer(views=VIEWS).fit(X),
    "sparse": lambda X: ViewImputer(views=VIEWS).fit(sparse.csr_array(X)),
    "estimator": tuned_model,
    "format 2": old_imputer,
}


@pytest.fixture
def saved(tmp_path):
    def round_trip(model, **options):
        polytask.save(model, tmp_path / "model", **options)
        return polytask.load(tmp_path / "model")

    return round_trip


def imputation_of(model):
    return model._imputation if isinstance(model, ViewImputer) else model._columns.imputation


def rows_at_corners(genes, calls):
    """Rows that the axes span are corners of {0 ≤ mean + A z ≤ 1}. A near miss counts too."""
    used, rng = genes.scale > 0, np.random.default_rng(0)
    A, mean, found = (genes.axes * genes.scale[:, None])[used], genes.mean[used], set()
    for _ in range(8 if A.size else 0):
        bounds = np.r_[mean, 1 - mean] + 1e-12
        z = linprog(rng.normal(size=A.shape[1]), np.r_[-A, A], bounds, bounds=(None, None)).x
        wrong = ((mean + A @ z > 0.5) != calls[:, used]).sum(axis=1)
        found.update(np.flatnonzero(wrong < calls[:, used].sum(axis=1) / 4))
    return found


def share_in_span(genes, private):
    """Of what is each patient's own. It bounds any linear reconstruction, however it is found."""
    private = private[:, genes.scale > 0]
    basis = np.linalg.qr(genes.axes[genes.scale > 0])[0]
    return ((private @ basis) ** 2).sum(axis=1) / (private**2).sum(axis=1)


@pytest.mark.parametrize("outlier", [False, True])
@pytest.mark.parametrize("n", [40, 90])
@pytest.mark.parametrize("fit", FITS)
def test_the_axes_hold_the_subtypes_and_no_patient(fit, n, outlier, saved):
    X, odds = patients(n, outlier=outlier)
    calls, imputation = X[:, :GENES], imputation_of(saved(FITS[fit](X)))
    genes = imputation.components[0]
    if not (outlier and fit == "format 2"):  # Without rows, a mixture of both can only be dropped.
        assert share_in_span(genes, odds[:1] - odds[1:2]) > 0.5
    assert share_in_span(genes, calls - odds).max() < 0.25
    assert not rows_at_corners(genes, calls)
    assert not genes.axes[calls.sum(axis=0) < 5].any()
    assert len(imputation.products) == 1


def test_the_same_checks_see_the_patients_in_an_old_imputer_that_is_kept_whole(saved):
    X, odds = patients(40)
    old, new = old_imputer(X), np.where(np.arange(GENES + LIPIDS) < GENES, np.nan, X)
    whole, clean = saved(old, keep_data=True), saved(old)
    assert np.array_equal(whole.transform(new), old.transform(new))
    assert whole._imputation.df_cost == 1  # It keeps the rule that chose its strengths.
    assert len(rows_at_corners(whole._imputation.components[0], X[:, :GENES])) > 3
    assert share_in_span(whole._imputation.components[0], X[:, :GENES] - odds).min() > 0.8
    assert np.array_equal(saved(clean).transform(new), clean.transform(new))
    assert np.array_equal(saved(whole).transform(new), clean.transform(new))
    errors = [
        np.std(filled[:, :40] - odds[:, :40]) for filled in (clean.transform(new), X.mean(0)[None])
    ]
    assert errors[0] < 0.6 * errors[1]


def test_cleaning_an_old_imputer_keeps_measurements_whose_means_are_near_zero(saved):
    X, _ = patients(90)
    X[:, GENES:] += np.linspace(-0.3, 0.3, LIPIDS) - X[:, GENES:].mean(axis=0)
    assert saved(old_imputer(X))._imputation.components[1].scale.all()


def test_views_that_share_nothing_keep_almost_no_axes():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((200, GENES)) < 0.05, rng.normal(size=(200, LIPIDS))]
    assert len(ViewImputer(views=VIEWS).fit(X)._imputation.owner) <= 4


@pytest.mark.parametrize("fit", FITS)
def test_a_measurement_that_two_patients_have_goes_with_nothing(fit, saved):
    X, _ = patients(60)
    X[:, -2] = np.where(np.isin(np.arange(60), [1, 3]), 37.5, 0.0)
    X[:, -3] = np.arange(60) != 5
    if fit != "format 2":
        X[10:20, -3:-1] = X[20:30, :GENES] = np.nan
    lipids = imputation_of(saved(FITS[fit](X))).components[1]
    assert lipids.axes.any(axis=1).tolist() == [True] * (LIPIDS - 3) + [False, False, True]
    assert not lipids.scale[-3:-1].any()
    assert lipids.mean[-2] != pytest.approx(np.nanmean(X[:, -2]))


def test_the_only_patient_with_both_views_links_nothing():
    X, _ = patients(81)
    X[:40, :GENES] = X[41:, GENES:] = np.nan
    assert not len(ViewImputer(views=VIEWS).fit(X)._imputation.owner)


def test_a_view_that_two_patients_have_is_saved_only_on_request(saved):
    X, _ = patients(40)
    X[2:, :GENES] = np.nan
    imputer = ViewImputer(views=VIEWS).fit(X)
    with pytest.raises(ValueError, match="Fewer than five"):
        saved(imputer)
    assert np.array_equal(saved(imputer, keep_data=True).transform(X), imputer.transform(X))


@pytest.mark.parametrize("use_unlabeled", [True, False])
def test_equal_coefficients_do_not_list_each_patients_own_mutations(use_unlabeled, monkeypatch):
    rng = np.random.default_rng(0)
    calls, y = 1.0 * (rng.random((240, 600)) < 0.05), rng.normal(size=40)
    calls, new = calls[:40], calls[40:]
    lone = calls.sum(axis=0) == 1

    def attack():
        model = polytask.ViewRidgeRegressor(use_unlabeled=use_unlabeled).fit(
            calls, y + calls[:, :99].sum(1)
        )
        coef = model.coef_[0, lone]
        lists = {tuple(np.isclose(coef, value, rtol=1e-7, atol=0)) for value in coef}
        return sum(tuple(row > 0) in lists for row in calls[:, lone]), model.predict(new)

    # Rounding is for the rare columns that a fit keeps, so here it keeps all.
    monkeypatch.setattr(RowSource, "with_zeros", lambda source, *_: source)
    found, blurred = attack()
    monkeypatch.setattr(KernelFit, "blurred", lambda fit, rare: fit)
    found_in_exact, exact = attack()
    assert found <= 4 < 35 < found_in_exact  # A patient may be alone at an extreme.
    assert np.std(blurred - exact) < 0.2 * np.std(exact)


def test_view_ridge_keeps_no_more_of_a_rare_column_than_its_coefficient(saved):
    X, _ = patients(40)
    X[30:, :GENES] = np.nan
    parts = saved(polytask.ViewRidgeRegressor(views=VIEWS).fit(X, np.arange(40) % 2))._parts
    is_common = X[:30, :GENES].sum(axis=0) >= 5
    assert np.array_equal(parts.alone[0, 0, :GENES] != 0, is_common)
