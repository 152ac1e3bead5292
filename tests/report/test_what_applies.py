"""Each kind of model and of data gets the sections that apply to it, and no others."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.comparisons import comparison_of
from support.pages import Page

import polytask
from polytask import (
    AGILEClassifier,
    Dataset,
    EnsembleRegressor,
    HierarchicalClassifier,
    HierarchicalRegressor,
    MultiTaskRegressor,
    MultiTaskSearchCV,
    ViewRidgeClassifier,
    ViewRidgeRegressor,
)
from polytask.datasets import make_hospital_stays
from polytask.penalties import Graph
from polytask.report import comparison_report, fit_report

STAYS = make_hospital_stays(n_hospitals=15, n_patients=30)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 8))
VIEWS = {"genes": range(4), "lipids": range(4, 8)}


def page_of(model, X, y, **options):
    options = {"comparison": False} | options
    return Page(fit_report(model.fit(X, y), Dataset(X, y), **options))


def numbers(text):
    return [float(n.replace("−", "-")) for n in re.findall(r"−?\d+\.?\d*", text.replace(",", ""))]


def test_a_page_of_sites_opens_with_the_answer_and_asks_of_sharing_once_after_it():
    options = {"task_column": "hospital", "covariates": ["early_mobility"], "curves": ["age"]}
    model = HierarchicalRegressor(**options)
    highest = STAYS.X["hospital"] == STAYS.X["hospital"].iloc[0]
    y = STAYS.y + 20 * highest
    page = page_of(model, STAYS.X, y, comparison=None)
    assert page.titles == [
        *("What was fitted", "How well does it predict?", "Effects", "Effects in each hospital"),
        *("Curves", "Variance components", "Each hospital against the average", "Residuals"),
        *("Did sharing help?", "Method"),
    ]
    expected = model.effects()[["estimate", "lower", "upper"]]
    found = numbers(page.after("What it found", 1)[0].partition(" is ")[2].replace("95%", ""))
    assert found == pytest.approx(expected.loc["early_mobility"].tolist(), rel=0.01)
    change, *cells = page.after("severity", 3)
    assert change == "1 more"
    assert numbers(" ".join(cells)) == pytest.approx(expected.loc["severity"].tolist(), rel=0.01)
    assert page.after("Model", 1) == [model.summary().formula]
    assert page.after("Difference", 3)[1:] == [STAYS.X["hospital"].iloc[0], str(highest.sum())]
    of_means = 1 - (y - y.groupby(STAYS.X["hospital"]).transform("mean")).var() / y.var()
    assert numbers(page.after("How well it predicts", 1)[0])[1] == pytest.approx(of_means, abs=0.04)
    assert "in their population" not in page.text.lower()


def test_with_few_sites_an_effect_is_given_twice_and_no_baseline_is_recommended():
    random, site = np.random.default_rng(0), np.arange(400) % 4
    table = pd.DataFrame({"site": site, "arm": random.choice(["drug", "placebo"], 400)})
    y = (table.arm == "drug") + site + random.logistic(size=400) > 2
    model = HierarchicalClassifier(task_column="site", covariates=["arm"])
    page = page_of(model, table, y, comparison=None)
    cells = page.after("placebo against drug", 5)
    for at, population in (0, False), (3, True):
        expected = model.effects(ratios=True, population=population).loc["arm=placebo"]
        ends = expected[["estimate", "lower", "upper"]].tolist()
        assert numbers(" ".join(cells[at : at + 2])) == pytest.approx(ends, rel=0.01)
    assert "So few tasks say little" in page.text
    assert "in these tasks\nin their population" in page.figures[0]
    assert "keep this model" in page.text
    assert "se the baseline" not in page.text


def test_a_covariate_that_whole_sites_share_gets_no_forest():
    table = pd.DataFrame({"site": np.arange(60) % 12, "dose": np.arange(60) % 3})
    page = page_of(HierarchicalRegressor(task_column="site", covariates="all"), table, X[:, 0])
    assert "Effects in each site" not in page.titles


@pytest.mark.parametrize("has_product", [True, False])
def test_an_ensemble_lists_its_members_and_says_if_the_trees_find_more(has_product):
    random = np.random.default_rng(0)
    table = np.c_[np.arange(400) % 4, random.uniform(-2, 2, (400, 2))]
    y = table[:, 1] + has_product * table[:, 1] * table[:, 2] + random.normal(size=400) / 2
    model = EnsembleRegressor(task_column=0)
    page = page_of(model, table, y, comparison=None)
    score, share = page.after("hierarchical: a mixed model", 2)
    assert float(score) == pytest.approx(model.member_scores_["hierarchical"], abs=1e-3)
    assert share == f"{model.weights_['hierarchical']:.0%}"
    assert ("The trees find something" in page.after("What it found", 1)[0]) == has_product
    assert "Effects" in page.titles
    assert "Sharing helped." not in page.pieces


def test_interactions_are_listed_and_groupings_need_no_feature():
    table = STAYS.X.assign(doctor=np.resize([*"abcde"], len(STAYS.X)))
    options = {"task_column": "hospital", "group_columns": ["doctor"], "varying": []}
    model = HierarchicalRegressor(interactions=[("age", "severity")], **options)
    page = page_of(model, table, STAYS.y)
    expected = model.effects().loc["age:severity", "estimate"]
    assert numbers(page.after("age:severity", 2)[1]) == pytest.approx([expected], rel=0.01)
    assert "(1 | doctor)" in page.after("Model", 1)[0]
    assert model.feature_importances_.shape == (7,)
    groupings = table[["hospital", "doctor"]]
    bare = page_of(HierarchicalRegressor(**options), groupings, STAYS.y, comparison=None)
    assert "Each hospital against the average" in bare.titles


@pytest.mark.parametrize("varying", [None, []])
def test_a_gain_from_curves_is_not_credited_to_sharing(varying):
    model = HierarchicalRegressor(task_column=0, curves=[1], varying=varying, noise="plain")
    x, noise = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    table = np.c_[np.arange(200) % 3, x]
    page = page_of(model, table, 9 * x**2 + noise, comparison=None)
    assert "Sharing helped." not in page.pieces
    assert ("perhaps not by sharing" in page.text) == (varying == [])
    assert "its average slope" in page.text


@pytest.mark.parametrize("role", [{"task_column": "site"}, {"group_columns": ["site"]}])
def test_targets_with_a_model_each_have_their_own_effects(role):
    table = pd.DataFrame({"dose": X[:, 0], "site": [*"ABCD"] * 15})
    y = pd.DataFrame(X[:, :1] * [2, -300] + X[:, 1:3] * [1, 100], columns=["u", "v"])
    model = HierarchicalRegressor(varying=[], **role)
    page = page_of(model, table, y)
    shown = [numbers(page.pieces[at + 1])[0] for at, p in enumerate(page.pieces) if p == "1 more"]
    assert shown == pytest.approx(
        model.effects().xs("dose", level=1)["estimate"].tolist(), rel=0.01
    )
    assert "no difference between the tasks" not in page.text
    with pytest.raises(ValueError, match="has its own"):
        polytask.plot.task_differences(model)


def test_a_calibrated_classifiers_effects_are_those_on_its_log_odds():
    model = polytask.MultiTaskClassifier(penalty=Graph(), loss="squared")
    page = page_of(model, X[:, :2], X[:, 0] + X[:, 2] > 0)
    low, high = model.decision_function([[0, 0], [X[:, 0].std(), 0]])
    assert numbers(page.after("x0", 1)[0]) == pytest.approx([high - low], rel=0.01)


def test_a_model_is_judged_on_rows_that_it_did_not_see():
    # Forty unshrunk features fit 80 rows of noise well, but only those rows.
    features, y = RANDOM.normal(size=(80, 40)), RANDOM.normal(size=80)
    model = HierarchicalRegressor(covariates="all")
    page = page_of(model, features, y, comparison=None)
    gist = page.after("How well it predicts", 1)[0]
    assert numbers(gist)[0] < 0 < 0.3 < model.score(features, y)
    assert "does not clearly beat" in gist
    assert "task" not in page.text.replace("polytask", "")


@pytest.mark.parametrize("counts", [True, False])
def test_effects_on_logarithms_read_as_ratios(counts):
    options = {"task_column": "hospital", "varying": []}
    model, y = (
        HierarchicalClassifier(**options),
        np.where(STAYS.y > STAYS.y.median(), "long", "brief"),
    )
    if counts:
        model, y = HierarchicalRegressor(loss="poisson", **options), STAYS.y.round().clip(0)
    page = page_of(model, STAYS.X, y)
    assert ("Rate ratio" if counts else "Odds ratio") in page.pieces
    expected = np.exp(model.effects().loc["age", ["estimate", "lower", "upper"]])
    shown = np.log(numbers(" ".join(page.after("age", 3)[1:])))
    assert shown == pytest.approx(np.log(expected).tolist(), rel=0.1)


def test_sites_of_one_row_get_no_section():
    features = np.column_stack([np.arange(60), X[:, :2]])
    page = page_of(
        HierarchicalRegressor(task_column=0), features, X[:, 0] + X[:, 2], comparison=None
    )
    assert "Residuals" in page.titles
    assert "Each x0 against the average" not in page.titles


def test_a_page_of_5000_sites_stays_small_and_lists_the_extremes():
    sites = np.repeat(np.arange(5000), 5)
    x, levels = RANDOM.normal(size=25_000), RANDOM.normal(size=5000)
    levels[[7, 11]] = 9, -9
    data = Dataset(np.column_stack([sites, x]), x + levels[sites] + RANDOM.normal(size=25_000))
    model = HierarchicalRegressor(task_column=0, varying=[]).fit(data.X, data.y)
    html = fit_report(model, data, comparison=False)
    page = Page(html)
    cells = page.after("Difference", 2001)[1::4]
    assert (cells[0], cells[-1]) == ("7", "11")
    assert any("300 of 5,000 tasks" in figure for figure in page.figures)
    assert len(html) < 200_000


def test_tasks_that_no_split_left_out_are_not_listed():
    comparison = comparison_of({"m": [0.8, 0.9, 0.7], "ignore_task": [0.6, 0.7, 0.6]}, n_tasks=5)
    scores = comparison.task_scores
    scores = scores.assign(score=scores["score"].where(scores["task"] < 3))
    page = Page(comparison_report(replace(comparison, task_scores=scores, holdout="tasks")))
    assert "better on 3 of 3 tasks" in page.text
    assert "undefined" not in page.text
    assert "at a new site" in page.text


def test_view_ridge_is_set_against_the_best_view_alone():
    y = pd.Series(X[:, 0] + X[:, 4] + 0.1 * RANDOM.normal(size=60), name="weight")
    page = page_of(ViewRidgeRegressor(views=VIEWS), X, y, comparison=None)
    assert page.titles[2:] == [
        *("Each view's share", "Features", "Residuals", "Did combining the views help?", "Method")
    ]
    assert re.search(r"best single view \([\w ]+\)\. That is a gain", page.text)
    assert page.pieces[0] == "Predicting weight"


def test_the_strongest_features_of_noise_are_not_passed_off_as_findings():
    random = np.random.default_rng(0)
    table = random.normal(size=(40, 300))
    for y, is_noise in (random.normal(size=40), True), (table[:, 0] + table[:, 1], False):
        page = page_of(ViewRidgeRegressor(), table[:, : 300 if is_noise else 5], y, comparison=None)
        assert ("may be chance" in page.after("What it found", 1)[0]) == is_noise


def test_view_ridge_counts_the_left_out_rows_by_class():
    y = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]
    model = ViewRidgeClassifier(views=VIEWS)
    page = page_of(model, X, y, comparison=None)
    expected = pd.crosstab(y, model.classes_[model.loo_scores_.argmax(axis=1)]).to_numpy()
    cells = np.reshape(page.after("True class", 15)[3:], (3, 4))
    assert cells[:, 1:].astype(int).tolist() == expected.tolist()
    assert f"leans most on genes ({model.view_importance_['genes']:.0%})" in page.text


@pytest.mark.parametrize(
    ("model", "y", "section"),
    [
        (ViewRidgeRegressor(views=VIEWS), X[:, :3] + X[::-1, :3], "Residuals"),
        (ViewRidgeClassifier(views=VIEWS), X[:, :3] > 0, "Errors and calibration"),
        (HierarchicalRegressor(), X[:, :3] + X[::-1, :3], "Features"),
        (HierarchicalClassifier(), X[:, :3].argmax(axis=1), "Effects"),
    ],
)
def test_several_targets_or_classes(model, y, section):
    assert section in page_of(model, X, y, comparison=None).titles


@pytest.mark.usefixtures("reference_strengths")
@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("family", ["MultiTask", "ViewRidge", "Hierarchical"])
def test_sites_with_several_targets_or_classes(family, classes):
    model = getattr(polytask, family + ("Classifier" if classes else "Regressor"))
    table = pd.DataFrame(X[:, :3], columns=[*"uvw"]).assign(site=[*"AB"] * 30)
    y = np.array([*"abc"])[X[:, :3].argmax(axis=1)] if classes else X[:, :2] + X[:, 3:5]
    page = page_of(model(task_column="site"), table, y, comparison=None)
    assert "for one value of “site” is called a task" in page.text
    assert page.after("Tasks", 1) == ["2, each with 30 rows"]
    assert ("A: a" if classes else "A: 0") in page.pieces
    assert "('" not in page.text + "".join(page.figures)


def test_a_targets_units_decide_neither_the_scores_nor_the_effects():
    y = X[:, :2] * [3, 1] + X[:, 2:4] + X[::-1, :2]
    pages = [page_of(MultiTaskRegressor(), X, own, comparison=None) for own in (y, y * [1, 1000])]
    for heading, count in ("Lowers most", 12), ("Model", 1), ("Gain", 8):
        plain, scaled = (page.after(heading, count) for page in pages)
        assert plain == scaled


def test_one_task_in_two_views_hears_nothing_of_tasks_and_is_told_of_a_tie():
    y = X[:, 0] > 0
    features = X + 20 * y[:, None] * np.eye(8)[0]
    search = MultiTaskSearchCV(AGILEClassifier(views=VIEWS), {"beta": [0.01, 0.1]}, cv=2)
    scores = {"m": [0.9, 0.91], "independent": [0.5, 0.6], "best_view": [0.7, 0.6]}
    page = page_of(search, features, y, comparison=comparison_of(scores, n_tasks=1))
    assert not re.search(r"\b(tasks?|shar(ed|ing)|pattern)\b", page.text, re.IGNORECASE)
    assert "The values of beta tied for the best score" in page.text
    assert not any("cross-validated" in figure for figure in page.figures)


def test_a_text_column_is_one_row_at_its_whole_size():
    table = pd.DataFrame({"age": X[:, 0], "sex": np.where(X[:, 1] > 0, "m", "f")})
    table["diet"] = np.resize(["a", "b", "c"], 60)
    parts = [0.8 * X[:, 0], 2.0 * (table["sex"] == "m"), 0.6 * (table["diet"] == "c")]
    model = MultiTaskRegressor(penalty=Graph(beta=1e-6))
    cells = page_of(model, table, sum(parts)).after("Direction", 9)
    assert cells[::3] == ["sex (m against f)", "age", "diet (3 values)"]
    sizes = [np.std(parts[k]) for k in (1, 0, 2)]
    assert numbers(" ".join(cells[1::3])) == pytest.approx(sizes, rel=0.01)


def test_alike_sites_differ_by_their_departures():
    table = STAYS.X.assign(one=1.0)
    model = MultiTaskRegressor(penalty=Graph(alpha=50.0), task_column="hospital", standardize=True)
    page = page_of(model, table, STAYS.y)
    assert "compares how each departs from their mean" in page.text
    pooled = page_of(model.set_params(penalty__alpha=np.inf), table, STAYS.y)
    assert "All tasks have the same effects." in pooled.pieces


@pytest.mark.parametrize("other", [STAYS.X.iloc[:, ::-1], STAYS.X.assign(row=1)])
def test_moved_or_further_columns_are_refused(other):
    model = HierarchicalRegressor(task_column="hospital").fit(STAYS.X, STAYS.y)
    with pytest.raises(polytask.InputError, match="in the same order"):
        fit_report(model, Dataset(other, STAYS.y))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_blank_is_not_blamed_for_a_wide_tables_lack_of_intervals():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(40, 60))).add_prefix("g").assign(site=[0, 1] * 20)
    table.iloc[3, 5] = np.nan
    model = HierarchicalRegressor(task_column="site")
    page = page_of(model, table, random.normal(size=40))
    assert model.effects()["lower"].isna().all()
    assert "many blanks" not in page.text
