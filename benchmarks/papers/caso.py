"""The experiments of cASO's authors (Chen, Tang, Liu and Ye, ICML 2009) on the Yahoo pages."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import ShuffleSplit, train_test_split

from benchmarks import data
from benchmarks.papers.command import Options, load, main, run, save, show
from benchmarks.speed.timing import print_table
from polytask import (
    ASOClassifier,
    CASOClassifier,
    MultiTaskClassifier,
    MultiTaskSearchCV,
)
from polytask.metrics import evaluate
from polytask.penalties import Ridge, SquaredTraceNorm, TraceNorm

LOADERS = {
    name: partial(data.yahoo, name=name.lower())
    for name in ("Science", "Arts", "Business", "Education")
} | {name: partial(data.yahoo_reduced, name=name) for name in ("Recreation", "Social", "Society")}
TRAINING_ROWS = 1500
PROTOCOL = {"scoring": ["f1_macro", "f1_micro"], "train_size": TRAINING_ROWS}
ETAS = (1e3, 1e2, 10.0, 1.0, 0.1, 0.01, 1e-3)
BETA, COMPONENTS = 1e-4, 5


def default_search(options: Options) -> None:
    """What one call gives, with nothing set."""
    search = MultiTaskSearchCV(CASOClassifier(), scoring="f1_macro", cv=3)
    result = run(options, {"cASO": search}, {"Science": data.science(options.data)}, **PROTOCOL)
    show(result, ".2f", 100)


def methods(options: Options) -> None:
    sets = load(options, LOADERS)
    for title, as_authors in (("No intercept, threshold 0", True), ("Tuned thresholds", False)):
        print(f"### {title}\n")
        show(run(options, _searches(as_authors), sets, **PROTOCOL), ".1f", 100)


def _searches(as_authors: bool) -> dict[str, MultiTaskSearchCV]:
    """Four candidates for each strength. Rows have unit length, so one range serves every set."""
    common = {"loss": "hinge", "fit_intercept": not as_authors, "tol": 1e-2}
    steps = np.array([1e-3, 3e-4, 1e-4, 3e-5])
    # A fixed threshold needs a weaker ridge: a strong one pushes all scores below it.
    weak = 0.3 * steps
    ridge, aso = (weak, weak) if as_authors else (10 * steps, 3.0 * steps)

    fixed = {"threshold": [0.0]} if as_authors else {}  # Or a search would take the likelier class.

    def penalized(penalty: Any, values: Any) -> tuple[Any, dict[str, Any]]:
        return MultiTaskClassifier(penalty=penalty, **common), {"penalty__alpha": values, **fixed}

    models = {
        "SVM": penalized(Ridge(), 2 * ridge),
        "ASO": (
            ASOClassifier(beta=0.0, n_components=COMPONENTS, **common),
            {"alpha": 2 * aso, **fixed},
        ),
        "cASO": (
            CASOClassifier(n_components=COMPONENTS, **common),
            [{"beta": [beta], "alpha": [beta], **fixed} for beta in ridge],
        ),
        "cMTFL": penalized(SquaredTraceNorm(), weak / 15),
        "Trace norm": penalized(TraceNorm(), np.sqrt(weak) / 4),
    }
    validation = ShuffleSplit(1, test_size=1 / 3, random_state=0)
    return {
        name: MultiTaskSearchCV(model, grid, cv=validation, tune_thresholds=not as_authors)
        for name, (model, grid) in models.items()
    }


def eta(options: Options) -> None:
    """F1 and iterations by η = β/α, and iASO's objective beside cASO's."""
    science = data.science(options.data)
    X, X_test, y, y_test = train_test_split(
        science.X, science.y, train_size=TRAINING_ROWS, random_state=0
    )

    def measure() -> Iterator[list[Any]]:
        for value in ETAS:
            strengths = {"alpha": BETA / value, "beta": BETA, "n_components": COMPONENTS}
            convex = CASOClassifier(fit_intercept=False, **strengths).fit(X, y)
            improved = ASOClassifier(fit_intercept=False, **strengths).fit(X, y)
            scores = evaluate(convex, X_test, y_test).attrs["overall"]
            last, following = convex.singular_values_[COMPONENTS - 1 : COMPONENTS + 1]
            f1 = [100 * scores["f1_macro"], 100 * scores["f1_micro"]]
            objectives = [f"{model.objective_:.4f}" for model in (improved, convex)]
            tightness = [f"{1 + 1 / value:g}", last / following, "yes" if convex.tight_ else "no"]
            yield [value, *f1, convex.n_iter_, *tightness, *objectives]

    rows = list(measure())
    header = ["η", "macro F1", "micro F1", "iterations", "1 + 1/η", "σ_h / σ_{h+1}", "tight"]
    print_table([*header, "iASO", "cASO"], [[f"{row[0]:g}", *row[1:]] for row in rows])

    figure = Figure(figsize=(8, 3), layout="constrained")
    quality, work = figure.subplots(1, 2)
    for column, axes in ((1, quality), (2, quality), (3, work)):
        axes.semilogx(ETAS, [row[column] for row in rows], "o-", label=header[column])
    quality.set(xlabel="η = β / α", ylabel="test F1 (%)")
    work.set(xlabel="η = β / α", ylabel="iterations to a gap of 1e-4", ylim=0)
    quality.legend(loc="lower right")
    save(options, figure, "caso-eta")


if __name__ == "__main__":
    main(__doc__, {"default": default_search, "methods": methods, "eta": eta})
