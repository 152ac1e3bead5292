"""A page holds no value of a single row, beyond the unnamed points of its plots."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from support.pages import Page

import polytask
from polytask import Dataset, compare
from polytask.penalties import Ridge
from polytask.report import comparison_report, fit_report

MODELS = {
    "hierarchical": polytask.HierarchicalRegressor(covariates="all", curves=["age"]),
    "two parts": polytask.AGILERegressor(alpha=1.0, gamma=1.0),
    "subspace": polytask.CASORegressor(alpha=0.1, beta=0.1, n_components=1),
    "ensemble": polytask.EnsembleRegressor(covariates=["arm", "diagnosis"]),
}


def study(n_sites=12):
    """Every word with SECRET in it, and each extreme number, belongs to at most four rows."""
    random, n = np.random.default_rng(0), 160
    X = pd.DataFrame(
        {
            "site": [f"site {row % n_sites}" for row in range(n)],
            "age": random.uniform(20, 80, n),
            "arm": random.choice(["drug", "placebo"], n),
            "diagnosis": random.choice(["cold", "flu", None], n),
            "mutation": 0.0,
        },
        index=[f"SECRET row {row}" for row in range(n)],
    )
    y = X.age / 10 + (X.arm == "drug") + np.arange(n) % n_sites / 3 + random.normal(size=n)
    X.iloc[:5, 0] = ["SECRET alone", *["SECRET few"] * 4]
    X.iloc[5:13, 3] = ["a SECRET first", "z SECRET last", *["SECRET mostly unlabelled"] * 6]
    X.iloc[13, 4], X.iloc[14:16, 1] = 1.0, [17.4321, 93.7531]
    y.iloc[:8] += 9
    y.iloc[8:13], y.iloc[16] = np.nan, 31.6789
    return Dataset(X, y, task_column="site", ids=X.index)


def everything_in(html):
    """With the figures' whole source, and not only the text that they show."""
    figures = re.findall(r"base64,([^\"]*)", html)
    return " ".join([*Page(html).pieces, *(base64.b64decode(svg).decode() for svg in figures)])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_fits_page_names_no_row_small_task_or_rare_category(name, tmp_path):
    data = study()
    model = MODELS[name].set_params(task_column="site").fit(data.X, data.y)
    polytask.save(model, tmp_path / "model")
    html = fit_report(polytask.load(tmp_path / "model"), data)
    page = Page(html)
    assert "SECRET" not in everything_in(html)
    assert "site 7" in page.pieces
    assert "Did sharing help?" in page.titles
    assert "mutation" not in page.pieces + " ".join(page.figures).split()
    assert not re.search(r"\b(17\.4|93\.[78]|31\.[67])", page.text + " ".join(page.figures))


def test_several_targets_do_not_make_a_small_site_large():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"site": ["SECRET"] * 3 + [*"ABC"] * 19, "dose": random.normal(size=60)})
    y = pd.DataFrame(random.normal(size=(60, 2)), columns=["u", "v"])
    model = polytask.HierarchicalRegressor(task_column="site", covariates=["dose"]).fit(X, y)
    html = fit_report(model, Dataset(X, y), comparison=False)
    assert "Effects in each site" in Page(html).titles
    assert "SECRET" not in everything_in(html)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["ViewRidge", "Hierarchical", "CASO"])
def test_a_rare_class_is_not_named(kind):
    X = np.random.default_rng(0).normal(size=(60, 4))
    y = np.array(["a", "b", "c", "SECRET"])[np.r_[3, 3, X[2:, :3].argmax(axis=1)]]
    model = getattr(polytask, f"{kind}Classifier")()
    model = model.set_params(loss="squared", n_components=1) if kind == "CASO" else model
    html = fit_report(model.fit(X, y), Dataset(X, y))
    assert "SECRET" not in everything_in(html)
    assert "1 rare one" in Page(html).after("Classes", 1)[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["ViewRidge", "Hierarchical"])
def test_a_rare_label_gets_no_effects(kind):
    X = np.random.default_rng(0).normal(size=(60, 4))
    y = pd.DataFrame(np.c_[X > 0, X[:, 0] == X[:, 0].max()], columns=[*"abcd", "SECRET"])
    y = y.assign(e=y.a)[[*"abcde", "SECRET"]]  # The opening names the first four columns.
    model = getattr(polytask, f"{kind}Classifier")().fit(X, y)
    html = fit_report(model, Dataset(X, y), comparison=False)
    assert "SECRET" not in everything_in(html)
    assert "Not shown" in Page(html).pieces


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_comparisons_page_gives_no_score_of_a_small_task():
    data = study()
    model = polytask.MultiTaskRegressor(penalty=Ridge(alpha=1.0))
    result = compare({"m": model}, {"d": data}, n_repeats=3, baselines=False)
    assert result.task_scores.query("task == 'SECRET few'")["score"].notna().any()
    found = everything_in(comparison_report(result, {"d": data}))
    assert "SECRET" not in found
    assert "site 7" in found


def test_the_points_of_a_plot_do_not_follow_the_order_of_the_rows():
    random = np.random.default_rng(0)
    X, y, order = random.normal(size=(50, 2)), random.normal(size=50), random.permutation(50)
    points = []
    for rows in slice(None), order:
        data = Dataset(X[rows], X[rows, 0] + y[rows])
        html = fit_report(polytask.HierarchicalRegressor().fit(data.X, data.y), data)
        paths = " ".join(re.findall(r'class="dots" d="([^"]*)', everything_in(html)))
        points.append(np.array(re.findall(r"M([\d.]+)", paths), float))
    assert len(points[0]) > 100
    np.testing.assert_allclose(*points, atol=0.5)
