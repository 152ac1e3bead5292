"""`polytask demo`: the three choices of model, and files on which to try the other commands."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import polytask
from polytask import datasets
from polytask.cli import _output
from polytask.cli._fit import certificate, members
from polytask.cli._messages import say, tell
from polytask.model_selection._progress import shown_progress
from polytask.report import fit_report

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def demo(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    reports = [out / "report.html", out / "hospitals.html"]
    _output.check_outputs(reports, [])
    with threadpool_limits(1):  # Threads only slow down fits this small.
        _predict_digits(out, reports[0])
        _effects_in_hospitals(out, reports[1])
        _structure_of_views(out)
    say(
        f"\nThe digits and the patients are in {out} as CSV files. There, try:\n"
        "  polytask fit hospitals.csv --task hospital --target stay --out stay.model\n"
    )
    for report in reports:
        say(f"Report: {report.resolve()}")


def _predict_digits(out: Path, report: Path) -> None:
    data = datasets.load_multiview_digits(unlabeled=0.9)
    hidden, ids = data.y.isna().to_numpy(), pd.DataFrame({"image": np.arange(len(data.y)) + 1})
    for view, columns in data.views.items():
        _leave(out / f"{view}.csv", ids.join(data.X[columns].round(4)))
    _leave(out / "digits.csv", ids.assign(digit=data.y.map(dict(enumerate(_WORDS)))))
    say(
        "1. To predict: the ensemble, on handwritten digits (real data)\n\n"
        f"{len(hidden):,} images are each described in {len(data.views)} ways (views), and only "
        f"{np.count_nonzero(~hidden)} have labels.\n"
    )
    model = _saved(polytask.EnsembleClassifier(views=data.views), data, out / "digits.polytask")
    accuracy = model.score(data.X[hidden], data.y_true[hidden])
    _output.print_facts(
        {"Members": members(model), "Accuracy": f"{accuracy:.3f} on the images without labels"}
    )
    title = "Handwritten digits with few labels"
    _output.write_report(report, fit_report, model, data, name="ensemble", title=title)


def _effects_in_hospitals(out: Path, report: Path) -> None:
    data = datasets.make_hospital_stays()
    _leave(out / "hospitals.csv", data.X.assign(stay=data.y))
    _leave(out / "new_patients.csv", data.X_test.assign(stay=data.y_test))
    say(
        "\n2. For effects: the hierarchical model, on hospital stays (generated data)\n\n"
        f"{len(data.y)} patients are in {data.X.hospital.nunique()} hospitals, which borrow from "
        "each other. The treatment truly saves 0.8 days.\n"
    )
    model = polytask.HierarchicalRegressor(task_column="hospital", covariates=["early_mobility"])
    effect = _saved(model, data, out / "hospitals.polytask").effects().loc["early_mobility"]
    low, high = model.predict_interval(data.X_test, 0.9).T
    _output.print_facts(
        {
            "Treatment": f"early_mobility changes a stay by {effect.estimate:.2f} days (95% "
            f"interval: {effect.lower:.2f} to {effect.upper:.2f})",
            "New patients": f"R² {model.score(data.X_test, data.y_test):.2f}, and "
            f"{data.y_test.between(low, high).mean():.0%} of their stays are in the 90% intervals",
        }
    )
    title = "Length of stay in many hospitals (generated data)"
    _output.write_report(report, fit_report, model, data, name="hierarchical", title=title)


def _structure_of_views(out: Path) -> None:
    data = datasets.make_multiview_multitask(view_widths=[20] * 4, n_tasks=8)
    relevant, odd = np.count_nonzero(data.shared_coef, axis=0) > 0, data.outliers
    say(
        "\n3. For structure, with a proof: AGILE, on its authors' kind of data (generated)\n\n"
        f"{len(odd)} tasks share {relevant.sum()} of {len(relevant)} features, in {odd.shape[1]} "
        "views. Each task also departs from the others in one view.\n"
    )
    model = polytask.AGILERegressor(task_column=data.task_column, views=data.views)
    _saved(model, data, out / "agile.polytask")
    largest = np.argsort(-np.linalg.norm(model.shared_coef_, axis=0))[: relevant.sum()]
    _output.print_facts(
        {
            "Shared features": f"{model.shared_features_.sum()} are kept, and "
            f"{relevant[largest].sum()} of the {len(largest)} largest are true ones",
            "Departures": f"{model.outliers_.sum()} are marked as outliers, among them "
            f"{model.outliers_[odd].sum()} of the {odd.sum()} true ones",
            "Proof": certificate(model),
        }
    )


def _saved(model: Any, data: Any, path: Path) -> Any:
    with shown_progress("Fitting"):
        polytask.save(model.fit(data.X, data.y), path)
    return model


def _leave(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file, but never over one of the user's own."""
    content = b"".join(_output.as_csv(table.items()))
    if not path.exists():
        _output.write(path, [content])
    elif path.read_bytes() != content:
        tell([f"{path} is there already and is not the demo's, so it is left as it is."])
