"""The experiments of AGILE's authors (Sun, Nguyen and Mamitsuka, IJCAI 2019)."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

import polytask
from benchmarks import data
from benchmarks.papers.command import Options, joined, load, main, run, save, show
from benchmarks.speed.timing import print_table
from polytask import AGILEClassifier, Dataset, plot
from polytask.datasets import make_multiview_multitask
from polytask.penalties import ElasticNet, RobustFeatures

SHARES = (0.3, 0.3, 0.2, 0.2)  # Labelled, unlabelled, validation and test rows.
TOL = 1e-3


def synthetic(kind: str) -> Dataset:
    """500 rows a task, which the shares make the authors' 150 labelled and 150 unlabelled."""
    return make_multiview_multitask(kind=kind, n_labeled=500, n_unlabeled=0)


LOADERS = {
    "Synthetic": lambda folder: synthetic("classification"),
    "Handwritten": data.handwritten,
    "Wikipedia": data.wikipedia,
    "emotions": data.emotions,
    "yeast": data.yeast,
    "nutrimouse": data.nutrimouse,
    "FOX": data.fox,
    "3Sources": data.three_sources,
    "BBC": data.bbc_frequent,
}


def rivals(kind: str, standardize: bool) -> dict[str, Any]:
    """`kind` is "Classifier" or "Regressor"."""

    def model(name: str, **parameters: Any) -> Any:
        model = getattr(polytask, name + kind)(standardize=standardize, tol=TOL, **parameters)
        as_published = {"pool_intercepts": False, "task_weight": "equal"}
        return model.set_params(
            **{k: v for k, v in as_published.items() if k in model.get_params()}
        )

    unlabeled = {"agreement_rows": "unlabeled"}
    models = {
        "AGILE": model("AGILE", **unlabeled),
        "Elastic-Net": model("MultiTask", penalty=ElasticNet(), loss="squared"),
        "rMTFL": model("MultiTask", penalty=RobustFeatures(), loss="squared"),
        "coMVL": model("CoMVL", **unlabeled),
    }
    if kind == "Regressor":
        return {"AGILE": models["AGILE"], "AGILE, β = 0": model("AGILE", beta=0.0)} | models
    return models | {
        "CSL-MVMT": model("CSLMVMT", **unlabeled),
        "MFM": model("MFM", loss="squared", max_iter=200),
        "IteM²": model("IteM2"),
        "ViewRidge": model("ViewRidge"),
    }


def regression(options: Options) -> None:
    sets = {"Synthetic": synthetic("regression")}
    show(run(options, rivals("Regressor", False), sets, cv=SHARES), ".1f")


def methods(options: Options) -> None:
    parts = []
    for name, dataset in load(options, LOADERS).items():
        models = rivals("Classifier", standardize=not sparse.issparse(dataset.X))
        parts.append(run(options, models, {name: dataset}, cv=SHARES, scoring=["auc", "accuracy"]))
    result = joined(parts)
    show(result)
    if options.methods is not None or len(parts) == 1:  # Ranks need all methods, on several sets.
        return
    figure = Figure(figsize=(8, 5), layout="constrained")
    for metric, axes in zip(("AUC", "accuracy"), figure.subplots(2), strict=True):
        own = result.by(metric.lower())
        print(f"{metric}: mean ranks {own.ranks.round(2).to_dict()}")
        print(f"Friedman p = {own.friedman.pvalue:.2g}, CD = {own.critical_difference:.2f}\n")
        plot.critical_difference(own, ax=axes).set_title(f"Mean rank by {metric}")
    save(options, figure, "agile-ranks")


def convergence(options: Options) -> None:
    """Both solvers at α = β = γ = 1, on 30% of the rows with labels and 30% without."""
    sets = load(options, {name: LOADERS[name] for name in ("Synthetic", "FOX", "Handwritten")})
    if not sets:
        return
    figure = Figure(figsize=(4 * len(sets), 3.8), layout="constrained")
    columns, rows = figure.subplots(1, len(sets), squeeze=False)[0], []
    for (name, dataset), axes in zip(sets.items(), columns, strict=True):
        used, _ = train_test_split(np.arange(len(dataset.y)), train_size=0.6, random_state=0)
        X, y = dataset.X[used], dataset.y[used].astype(object)
        y[len(y) // 2 :] = None
        for solver in ("paper", "auto"):
            model = AGILEClassifier(alpha=1, beta=1, gamma=1, agreement_rows="unlabeled")
            model.set_params(pool_intercepts=False)  # As in the paper.
            model.set_params(views=dataset.views, task_column=dataset.task_column, solver=solver)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.set_params(standardize=not sparse.issparse(X)).fit(X, y)
            if solver == "paper":
                plot.convergence(model, ax=axes).set_title(name)
                axes.set_ylim(bottom=max(axes.get_ylim()[0], 1e-3))
                axes.get_legend().remove()
                # This solver finds its gap only at the end.
                next(line for line in axes.lines if line.get_label() == "duality gap").remove()
            else:
                axes.axhline(model.objective_, color="grey", linestyle="--", label="minimum")
            gap = f"{model.dual_gap_ / model.objective_:.1e}"
            used_features = int(model.shared_features_.sum())
            rows.append(
                [name, solver, model.n_iter_, f"{model.objective_:.2f}", gap, used_features]
            )
    print_table(
        ["data", "solver", "iterations", "objective", "relative gap", "shared features"], rows
    )
    figure.legend(*columns[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    save(options, figure, "agile-convergence")


if __name__ == "__main__":
    main(__doc__, {"regression": regression, "methods": methods, "convergence": convergence})
