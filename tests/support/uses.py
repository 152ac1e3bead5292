"""Everything that a program may do with a saved sample, and what comes of it as JSON values."""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

import polytask
from polytask import metrics, penalties
from polytask._estimators.protocol import final_estimator
from polytask.cli import main
from polytask.io import read, read_like

FEATURES = ["a", "b", "c", "d"]
METHODS = ("predict", "decision_function", "predict_proba", "predict_interval", "transform")
# By sample: the options of `polytask fit`, for the table with blanks.
COMMANDS = {
    "command-views": "--target y,z --view one=a,b,colour --view two=c,d --drop site,sick,old "
    "--model agile --set alpha=0.1 --set gamma=1",
    "command-sites": "--target sick --positive no --task site --drop y,z,old --model graph "
    "--set alpha=0.1",
}


def read_table(folder):
    return pd.read_csv(folder / "table.csv", dtype={"site": str})


def with_blanks(table):
    return table.assign(
        a=table.a.mask(table.index == 1), colour=table.colour.mask(table.index == 2)
    )


def run_command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([str(argument) for argument in arguments])
    return printed.getvalue()


def summaries(table):
    wide, long = table[FEATURES], table[[*FEATURES, "site"]]
    gaps = table[["y", "z"]].assign(y=table.y.mask(table.index % 4 == 0))
    make = polytask.Summary.from_data
    return {
        "summary": make(long, table.sick, task_column="site"),
        "summary-by-class": make(long, table.sick, task_column="site", by_class=True),
        "summary-gaps": make(wide, gaps, sample_weight=1 + table.index % 3),
        "summary-classes": make(wide, table.site, by_class=True),
        "summary-numbers": make(wide.to_numpy(), (table.y > 0).to_numpy() * 1),
    }


def uses(path):
    """By name, what each use of the saved model gives."""
    model, table = polytask.load(path), read_table(path.parent)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if isinstance(model, polytask.Summary):
            results = _summary_uses(model, summaries(table[:24])[path.stem], path.stem)
        elif path.stem.startswith("command"):
            results = _command_uses(model, path, table)
        elif hasattr(model, "frequencies_"):
            results = {"transform": model.transform(table[FEATURES]), "of": model.frequencies_}
        else:
            results = _model_uses(model, table)
    return {name: np.asarray(value).tolist() for name, value in results.items()}


def _summary_uses(old, new, name):
    options = {"class_weight": "balanced"} if "class" in name else {}
    kind = polytask.AGILERegressor if "gaps" in name else polytask.AGILEClassifier
    model = kind(
        alpha=0.1, beta=0.05, gamma=0.5, views=[2, 2], tol=1e-11, pool_intercepts=False, **options
    )
    merged = {"alone": old, "twice": old + old, "first": old + new, "last": sum([new, old])}
    return {key: model.fit_summary(summary).objective_ for key, summary in merged.items()} | {
        "n_rows": (old + new).n_rows,
        "tasks": old.tasks,
        "feature_names": old.feature_names,
    }


def _command_uses(model, path, table):
    estimator = final_estimator(model)
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder) / "new.csv"
        rows = with_blanks(table[:6]).assign(colour=["red", "GREEN", None, "blue", "red", "red"])
        rows.iloc[:, ::-1].to_csv(new, index=False)
        run_command("predict", path, new, "--scores", "--out", new.with_stem("out"))
        printed = pd.read_csv(new.with_stem("out"))
        data = read(new, target="z", task="site")
        if hasattr(estimator, "layout_"):
            results = {"from read": model.predict(read_like(new, estimator.layout_).X)}
        else:
            results = {"from read": model.predict(data.X), "from a Dataset": model.predict(data)}
        results["evaluate"] = "overall" in run_command("evaluate", path, new, "--json")
    results |= {f"predict {name}": column for name, column in printed.items()}
    return results | {"names": estimator.feature_names_, "selected": estimator.selected_features_}


def _model_uses(model, table):
    estimator = getattr(model, "best_estimator_", model)
    estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    named = hasattr(model, "feature_names_in_")
    X = table[list(model.feature_names_in_)] if named else table[FEATURES].to_numpy()
    tasks = estimator.tasks_.tolist()
    if isinstance(tasks[0], tuple):
        y = table[["y", "z"]]
    elif set(tasks) <= set(table.columns):
        y = table[tasks] if len(tasks) > 1 else table[tasks[0]]
    elif estimator.task_column is None:
        y = table.site
    else:
        y = table.sick if is_classifier(model) else table.y
    results = {"score": model.score(X, y), "evaluate": metrics.evaluate(model, X, y).fillna(-1)}
    if y.equals(table.site):  # Formats 1 and 2 recorded several classes' AUC by raw scores.
        given = metrics.evaluate_predictions(
            model, y, model.predict(X), scores=model.decision_function(X)
        )
        results["evaluate"] = given.fillna(-1)
    for method in METHODS:
        if hasattr(model, method):
            results[method] = getattr(model, method)(X[:4])
    if hasattr(estimator, "get_feature_names_out") and hasattr(model, "get_feature_names_out"):
        results["get_feature_names_out"] = model.get_feature_names_out()
    if hasattr(model, "adapt"):
        child = model.set_params(tol=1e-13).adapt(X[:18], y[:18])
        results["adapt"] = child.objective_
    if hasattr(model, "update"):
        results["effects"] = model.effects().fillna(-1)
        results["coefficients"] = np.append(model.mean_intercept_, model.mean_coef_)
        results["task_coefficients"] = np.c_[model.intercept_, model.coef_]
        results["task_effects"] = model.task_effects().fillna(-1)
        labels = y if model.loss != "poisson" else y.abs().round()
        results["update"] = model.update(X[:6].assign(site="Basel"), labels[:6]).coef_
    if isinstance(getattr(model, "penalty", None), penalties.Ridge):
        results["fit"] = clone(model).set_params(penalty__alpha=1, tol=1e-13).fit(X, y).objective_
    return results
