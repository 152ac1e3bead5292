"""A small fitted model of every class that a model file can hold.

When the format's version rises, write samples of the new one, and keep the old:

    cd tests && python -m support.saved io/samples/format-3
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polytask
from polytask import metrics, penalties, preprocessing
from polytask._estimators.ensemble import boosting, members
from polytask.model_selection import TaskKFold
from support.uses import COMMANDS, FEATURES, METHODS, run_command, summaries, uses, with_blanks

PENALTIES = [name for name in penalties.__all__ if name != "Penalty"]
# Also saved with keep_data. The summaries need it, since they have few rows.
KEPT = (
    "EnsembleClassifier",
    "study",
    "poisson",
    "search",
    "ViewRidgeRegressor",
    "IteM2Classifier",
    "pipeline-table",
)
VIEWS = {"first": ["a", "b"], "second": slice(2, 4)}


def make_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(36, 4)).round(3), columns=FEATURES)
    table["site"] = ["Bern", "Zürich", "007"] * 12
    table["colour"] = rng.choice(["red", "green"], 36)
    table["y"] = (table.a - table.c + rng.normal(size=36) / 9).round(3)
    table["z"] = table.b + table.y
    table["sick"] = np.where(table.y > 0, "yes", "no")
    table["old"] = np.where(table.d > 0.5, "yes", "no")
    return table


def fitted_models(table):
    """By name. Regressors take the long layout, and classifiers the wide one."""
    wide, long = table[FEATURES], table[[*FEATURES, "site"]]
    models = {}
    families = ("AGILE", "ASO", "CASO", "CoMVL", "CSLMVMT", "MFM", "MultiTask")
    for name in ["IteM2Classifier"] + [
        f + k for f in families for k in ("Classifier", "Regressor")
    ]:
        model = getattr(polytask, name)(standardize=True, tol=1e-2)
        options = {"views": VIEWS, "rank": 2}
        if name.startswith(("ASO", "CoMVL", "CSLMVMT", "MFM")):  # Choosing them takes time.
            options |= dict.fromkeys(["alpha", "beta", "gamma"], 0.1)
        model.set_params(**{key: options[key] for key in options if key in model.get_params()})
        if is_classifier(model):
            model.set_params(threshold={"sick": 2.5, "old": -1.5})
            models[name] = model.fit(wide, table[["sick", "old"]])
        else:
            models[name] = model.set_params(task_column="site").fit(long, table.y)
    for name in PENALTIES:
        options = {
            "FeatureGroups": {"features": VIEWS},
            "Fused": {"order": ["z", "y"]},
            "Graph": {"alpha": np.inf, "edges": [("y", "z")]},
        }
        penalty = getattr(penalties, name)(**options.get(name, {}))
        unset = [key for key in penalty.grid() if key != "n_components" and name != "L21"]
        penalty.set_params(**{key: 0.1 for key in unset if getattr(penalty, key) is None})
        models[name] = polytask.MultiTaskRegressor(penalty=penalty).fit(wide, table[["y", "z"]])
    ridge = polytask.MultiTaskClassifier(penalty=penalties.Ridge(), tol=1e-2)
    for name, options, y in (
        ("search", {"cv": TaskKFold(2), "scoring": "f1_macro"}, table[["sick", "old"]]),
        (
            "grid",
            {"cv": model_selection.KFold(2), "scoring": metrics.get_scorer("auc")},
            table.site,
        ),
    ):
        grid = {"penalty__alpha": [0.1, 1.0]} if name == "grid" else None
        models[name] = polytask.MultiTaskSearchCV(ridge, grid, **options).fit(wide, y)
    first_is_positive = polytask.CASOClassifier(loss="logistic", task_column="site", pos_label="no")
    one_class = table.sick.mask(table.site == "Bern", "no")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        models["pos_label"] = first_is_positive.fit(long, one_class)
    models["arrays"] = polytask.CASOClassifier(loss="logistic").fit(wide.to_numpy(), table.site)
    frames = polytask.ASORegressor(n_components=1).set_output(transform="pandas")
    models["set_output"] = frames.fit(wide, table[["y", "z"]])
    return models | _for_sites(table) | _for_views(table) | _pipelines(table) | summaries(table)


def _for_sites(table):
    long, site = table[[*FEATURES, "site"]], {"task_column": "site", "covariates": ["a"]}
    options = site | {"pool_intercepts": True, "unseen": "mean", "standardize": True}
    hinge = polytask.MultiTaskClassifier(
        penalty=penalties.Ridge(), task_column="site", pos_label="no", tol=1e-2
    )
    logistic = polytask.HierarchicalClassifier(task_column="site")
    counts = polytask.HierarchicalRegressor(**site, varying=[], loss="poisson")
    text = table[[*FEATURES, "colour", "old", "site"]]
    study = polytask.HierarchicalRegressor(
        task_column="site", group_columns=["old"], curves=["b"], interactions=[("a", "colour")]
    )
    of_sites = long.assign(d=long.d.groupby(long.site).transform("mean").mask(long.index > 17))
    # So that it has every kind of member, and yet a small file.
    with patch.object(members, "_ROWS_TO_BOOST", (0, 0)), patch.object(boosting, "_MOST_ROUNDS", 5):
        ensemble = polytask.EnsembleRegressor(task_column="site").fit(long, table.y)
    return {
        "study": study.fit(text, table.y.mask(table.index == 30, 40.0)),
        "pairs": polytask.MultiTaskRegressor(task_column="site").fit(text, table[["y", "z"]]),
        "HierarchicalRegressor": polytask.HierarchicalRegressor(**site).fit(long, table.y),
        "HierarchicalClassifier": logistic.fit(long, table.sick),
        "poisson": counts.fit(long, np.round(4 * table.b)),
        "caso-options": polytask.CASORegressor(**options, shared_mean=True).fit(long, table.y),
        "EnsembleRegressor": ensemble,
        "carried": polytask.HierarchicalRegressor(task_column="site").fit(of_sites, table.y),
        "calibrated": polytask.MultiTaskSearchCV(hinge, cv=2).fit(long, table.sick),
    }


def _for_views(table):
    wide, targets = table[FEATURES], table[["y", "z"]]
    selection = polytask.StabilitySelection(
        make_pipeline(StandardScaler(), polytask.MultiTaskRegressor(tol=1e-2)),
        n_features=2,
        n_subsamples=4,
    )
    return {
        "ViewRidgeRegressor": polytask.ViewRidgeRegressor(views=VIEWS).fit(wide, targets),
        "ViewRidgeClassifier": polytask.ViewRidgeClassifier(views=VIEWS).fit(wide, table.site),
        "EnsembleClassifier": polytask.EnsembleClassifier(views=VIEWS).fit(wide, table.site),
        "StabilitySelection": selection.fit(wide, targets),
    }


def _pipelines(table):
    steps = {
        "table": [
            preprocessing.TableEncoder(fill=False),
            preprocessing.ViewImputer(views=[2, 4]),
            StandardScaler(),
        ],
        "text": [
            preprocessing.ViewTfidf(views=VIEWS),
            preprocessing.RareTermFilter(),
            preprocessing.ConstantFeatureFilter(),
            TfidfTransformer(),
        ],
    }
    rows = {"table": with_blanks(table)[[*FEATURES, "colour"]], "text": table[FEATURES]}
    return {
        f"pipeline-{name}": make_pipeline(
            *steps[name], polytask.MultiTaskRegressor(penalty=penalties.Ridge())
        ).fit(rows[name], table[["y", "z"]])
        for name in steps
    }


def predictions(model, table):
    X = table[list(getattr(model, "feature_names_in_", FEATURES))]
    X = X if hasattr(model, "feature_names_in_") else X.to_numpy()
    return {m: np.asarray(getattr(model, m)(X)).tolist() for m in METHODS if hasattr(model, m)}


def write_samples(folder):
    """Those that the folder lacks, and what each use of every sample gives."""
    folder.mkdir(parents=True, exist_ok=True)
    table = make_table()
    table.to_csv(folder / "table.csv", index=False)
    models = fitted_models(table)
    for name, model in (models | {f"kept-{name}": models[name] for name in KEPT}).items():
        if not (path := folder / f"{name}.polytask").exists():
            polytask.save(model, path, keep_data=name.startswith(("kept", "summary")))
    counts = "--target sick --task site --drop y,z,old --model ridge --tfidf"
    with tempfile.TemporaryDirectory() as scratch:
        with_blanks(table).to_csv(blanks := Path(scratch) / "blanks.csv", index=False)
        for name, options in (COMMANDS | {"command": counts}).items():
            data = folder / "table.csv" if name == "command" else blanks
            if not (path := folder / f"{name}.polytask").exists():
                run_command("fit", data, *options.split(), "--out", path)
    said = (f'"{p.stem}": {json.dumps(uses(p))}' for p in sorted(folder.glob("*.polytask")))
    (folder / "outputs.json").write_text("{\n" + ",\n".join(said) + "\n}\n")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
