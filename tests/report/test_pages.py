import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support.comparisons import comparison_of
from support.pages import Page

import polytask
from polytask import AGILERegressor, CASORegressor, Dataset, MultiTaskSearchCV
from polytask.datasets import make_multiview_multitask, make_shared_subspace
from polytask.penalties import RobustFeatures
from polytask.report import comparison_report, fit_report

WIDE = make_shared_subspace(n_tasks=4, n_features=6, n_samples=40)
ATTACK = '<script>alert("$^$")</script>'


def test_sharing_helps_many_small_related_tasks():
    data = make_shared_subspace(
        layout="long", n_tasks=60, n_samples=12, n_features=10, n_components=1
    )
    grid = {"alpha": [0.1, 1.0], "beta": [0.01, 0.1]}
    search = MultiTaskSearchCV(CASORegressor(task_column=0, n_components=1), grid, cv=2)
    page = Page(fit_report(search.fit(data.X, data.y), data, n_repeats=3, facts={"File": "a.csv"}))
    assert "Sharing helped." in page.pieces
    assert page.after("Model", 1) == ["Mean squared error"]
    assert "The mean squared error is taken within each task and then averaged" in page.text
    assert "Show the 60 rows" in page.text
    assert page.after("File", 1) + page.after("Rows", 1) == ["a.csv", "720"]
    assert sum("cross-validated" in figure for figure in page.figures) == 2


def test_forced_sharing_hurts_unrelated_tasks_and_is_not_tuned_away():
    data = make_shared_subspace(n_tasks=5, n_features=5, n_components=5, noise=0.1)
    model = CASORegressor(alpha=100.0, beta=0.1, n_components=1).fit(data.X, data.y)
    text = Page(fit_report(model, data)).text
    assert "Sharing did not help" in text
    assert "settings as they are" in text


def test_planted_outliers_lead_their_table():
    data = make_multiview_multitask(n_tasks=4, view_widths=(10, 10), n_labeled=60, n_unlabeled=10)
    model = AGILERegressor(alpha=10, beta=1, gamma=15, views=data.views, task_column=0)
    page = Page(fit_report(model.fit(data.X, data.y), data, comparison=False))
    cells = page.after("Size of own part", 12)
    assert set(zip(cells[::3], cells[1::3], strict=True)) == {
        (str(task), f"view {view}") for task, view in np.argwhere(data.outliers)
    }
    assert page.after("Unknown labels", 1) == ["40 of 280"]


def test_a_gain_without_a_shared_part_is_not_credited_to_sharing():
    comparison = comparison_of({"m": [0.9, 0.91], "independent": [0.5, 0.5]})
    for removed, doubted in ("alpha", True), ("gamma", False):
        model = AGILERegressor(**{removed: np.inf}).fit(WIDE.X, WIDE.y)
        assert ("not from sharing" in fit_report(model, WIDE, comparison=comparison)) == doubted


def test_features_rank_by_effect_whatever_their_units_behind_a_pipeline():
    X = pd.DataFrame(WIDE.X[:, :3] * [1e4, 1, 1], columns=["strong", "weak", "idle"])
    y = (3 * WIDE.X[:, [0]] + WIDE.X[:, [1]]) * [1, 2, -1]
    X.iloc[0, 2] = np.nan
    filler = SimpleImputer().set_output(transform="pandas")
    model = make_pipeline(filler, CASORegressor(standardize=True)).fit(X, y)
    cells = Page(fit_report(model, Dataset(X, y), comparison=False)).after("Lowers most", 12)
    assert cells[::4] == ["strong", "weak", "idle"]
    assert cells[2:4] in (["0", "2"], ["1", "2"])  # The first two differ only in their units.


def test_users_text_stays_text():
    names = [ATTACK, "{{ 7 * 7 }}", "日本語", "a\x01&b"]
    X, y = pd.DataFrame(WIDE.X[:, :4], columns=names), pd.DataFrame(WIDE.y, columns=names)
    model = AGILERegressor(views={ATTACK: names[:2], "b": names[2:]}).fit(X, y)
    comparison = comparison_of({ATTACK: [0.9, 0.8], "independent": [0.5, 0.6]})
    words = {"title": ATTACK, "facts": {ATTACK: ATTACK}, "notices": [ATTACK]}
    page = Page(fit_report(model, Dataset(X, y), comparison=comparison, **words))
    assert {*names[:3], "a\ufffd&b"} <= set(page.pieces)
    assert {"日本語", "a &b", ATTACK[:14]} <= {line[:14] for line in page.figures[0].splitlines()}
    assert ATTACK in Page(comparison_report(comparison, **words)).pieces


@pytest.mark.usefixtures("reference_strengths")
def test_a_page_stays_small_with_24000_features_and_many_tasks():
    random = np.random.default_rng(0)
    X = sparse.random_array((30, 24_000), density=0.02, rng=random, format="csr")
    data = Dataset(X, random.normal(size=(30, 50)))
    model = CASORegressor(tol=0.1).fit(data.X, data.y)
    comparison = comparison_of({"m": [0.9, 0.8], "independent": [0.5, 0.6]}, n_tasks=600)
    html = fit_report(model, data, comparison=comparison)
    assert len(html) < 1_000_000
    assert "Show the 500 rows (100 more are left out)" in Page(html).text


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("ASOClassifier", {}, "Tasks that stand apart"),
        ("CASOClassifier", {}, "Classification by cASO"),
        ("CSLMVMTClassifier", {"views": [3, 3]}, "Similar tasks"),
        ("MFMClassifier", {"views": [3, 3]}, "effects multiply"),
        ("IteM2Classifier", {"views": [3, 3]}, "no coefficients"),
        ("MultiTaskClassifier", {"penalty": RobustFeatures()}, "Classification by RobustFeatures"),
        ("AGILEClassifier", {"alpha": 1e9, "gamma": 1e9}, "uses no feature"),
        ("AGILEClassifier", {"alpha": np.inf}, "shared part is empty"),
    ],
)
@pytest.mark.usefixtures("reference_strengths")
def test_every_family_of_models(kind, options, expected):
    data = Dataset(WIDE.X, np.where(WIDE.y > 0, "yes", "no"))
    model = getattr(polytask, kind)(**options).fit(data.X, data.y)
    page = Page(fit_report(model, data, comparison=False))
    assert expected in page.text
    assert page.after("Positive class", 1) == ["yes"]


def test_an_unconverged_fit_is_flagged_first_and_pages_repeat():
    with pytest.warns(ConvergenceWarning):
        model = CASORegressor(max_iter=1, tol=1e-12).fit(WIDE.X, WIDE.y[:, :2])
    data = Dataset(WIDE.X, WIDE.y[:, :2])
    html = fit_report(model, data, comparison=False)
    assert html.index("stopped short") < html.index("<h2>Features")
    assert html == fit_report(model, data, comparison=False)


def test_a_comparison_over_data_sets():
    scores = {"m": [0.91, 0.92, 0.9], "independent": [0.7, 0.72, 0.7], "pooled": [0.5, 0.6, 0.5]}
    page = Page(comparison_report(comparison_of(scores, n_datasets=4), {"set 0": WIDE}))
    assert page.pieces.count("Sharing helped.") == 4
    assert "differ by more than chance (Friedman's test, p = 0.018)" in page.text
    assert "critical difference" in page.figures[0]
    assert "40 rows, 6 features" in page.pieces


def test_whole_classes_beside_unknown_labels_read_as_whole_numbers():
    y = np.resize([1, 2, 3, np.nan], len(WIDE.X))
    model = polytask.CASOClassifier(loss="squared").fit(WIDE.X, y)
    page = Page(fit_report(model, Dataset(WIDE.X, y), comparison=False))
    assert page.after("Classes", 1) == ["1 (10), 2 (10) and 3 (10)"]
    assert "predicts a class (1, 2 or 3)" in page.text


def test_many_classes_are_counted_and_not_listed():
    data = Dataset(WIDE.X, np.arange(len(WIDE.X)) % 8)
    model = polytask.CASOClassifier(loss="squared").fit(data.X, data.y)
    assert "a class (one of 8 classes)" in fit_report(model, data, comparison=False)


def test_wrong_arguments_are_named():
    model = CASORegressor().fit(WIDE.X, WIDE.y)
    with pytest.raises(ValueError, match="Dataset"):
        fit_report(model, WIDE.X)
    with pytest.raises(ValueError, match="features"):
        fit_report(model, Dataset(WIDE.X[:, :2], WIDE.y))
    with pytest.raises(ValueError, match="this data set alone"):
        fit_report(model, WIDE, comparison=comparison_of({"m": [1.0]}, n_datasets=2))
    with pytest.raises(ValueError, match="False or None"):
        fit_report(model, WIDE, comparison=True)
    with pytest.raises(ValueError, match="takes no weights"):
        fit_report(model, WIDE, n_repeats=2, sample_weight=np.ones(40))
    with pytest.raises(ValueError, match="no model 'n'"):
        fit_report(model, WIDE, comparison=comparison_of({"m": [1.0]}), name="n")
