"""Whether the default grids are wide enough: what a tenfold step beyond each edge would gain."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import train_test_split

from benchmarks import data
from benchmarks.papers import agile
from benchmarks.papers.command import Options, chosen, main
from benchmarks.speed.timing import print_table
from polytask import (
    AGILEClassifier,
    CASOClassifier,
    CASORegressor,
    Dataset,
    MultiTaskRegressor,
    MultiTaskSearchCV,
)
from polytask.penalties import Ridge

Case = tuple[dict[str, Any], Dataset, float, str]  # Models, data, training size and scoring.


def per_task(loader: Any, train_size: float, options: Options) -> Case:
    models = {
        "cASO": CASORegressor(standardize=True),
        "Ridge": MultiTaskRegressor(penalty=Ridge(), standardize=True),
    }
    return models, loader(options.data), train_size, "r2_pooled"


def synthetic(options: Options) -> Case:
    models = agile.rivals("Regressor", standardize=False)
    del models["AGILE, β = 0"]
    for name in ("AGILE", "coMVL"):
        models[name].set_params(agreement_rows="all")
    return models, agile.synthetic("regression"), 0.45, "mse"  # 150 rows a task in each fit.


def handwritten(options: Options) -> Case:
    model = AGILEClassifier(standardize=True, tol=1e-3)
    return {"AGILE": model}, data.handwritten(options.data), 0.3, "auc"


def science(options: Options) -> Case:
    return {"cASO": CASOClassifier(tol=1e-3)}, data.science(options.data), 1500, "f1_macro"


def check(make_case: Any, options: Options) -> None:
    models, dataset, train_size, scoring = make_case(options)
    tasks = None if dataset.task_column is None else dataset.X[:, dataset.task_column]
    X, _, y, _ = train_test_split(
        dataset.X, dataset.y, train_size=train_size, stratify=tasks, random_state=0
    )

    def rows() -> Iterator[list[Any]]:
        for name, model in chosen(options, models).items():
            layout = {"task_column": dataset.task_column, "views": dataset.views}
            model.set_params(**{key: value for key, value in layout.items() if hasattr(model, key)})
            search = MultiTaskSearchCV(model, cv=3, scoring=scoring, n_jobs=options.jobs).fit(X, y)
            error = search.cv_results_["sem_test_score"][search.best_index_]
            gains = {
                edge: clone(search).set_params(estimator=beyond).fit(X, y).best_score_
                - search.best_score_
                for edge, beyond in beyond_each_edge(model)
            }
            edge = max(gains, key=gains.__getitem__)
            yield [name, f"{search.best_score_:.4g}", error, edge, f"{gains[edge] / error:+.2f}"]

    print_table(
        ["model", f"best score ({scoring})", "standard error", "best edge", "its gain, in errors"],
        rows(),
    )


def beyond_each_edge(model: Any) -> Iterator[tuple[str, Any]]:
    """Models whose grid is the whole face that lies a tenfold step beyond one edge."""
    grid = model._grid()
    for name, steps in grid.items():
        for side, step in (("above", max(steps) * 10), ("below", min(steps) / 10)):
            face = staticmethod(partial(dict, grid | {name: (step,)}))
            kind = type(type(model).__name__, (type(model),), {"_grid": face})
            yield f"{name.removeprefix('penalty__')} {side}", kind(**model.get_params(deep=False))


CASES = {
    "school": partial(per_task, data.school, 0.2),
    "survey": partial(per_task, data.computer_survey, 0.4),
    "synthetic": synthetic,
    "handwritten": handwritten,
    "science": science,
}

if __name__ == "__main__":
    main(__doc__, {name: partial(check, case) for name, case in CASES.items()})
