"""`polytask demo`: two short studies, and the files on which to try the other commands."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import polytask
from polytask.cli import _output
from polytask.cli._fit import certificate
from polytask.cli._messages import say, tell
from polytask.datasets import load_multiview_digits, make_hospital_stays
from polytask.model_selection._progress import shown_progress

_FOLDS = 3
_REPEATS = 3
_HIDDEN = 0.9
_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# Of the digits in each split of the comparison: labelled, unlabelled, for tuning, and for testing.
_SHARES = (0.1, 0.4, 0.1, 0.4)


def demo(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    reports = [out / "hospitals.html", out / "report.html"]
    _output.check_outputs(reports, [])
    with threadpool_limits(1):  # Threads only slow down fits this small.
        _hospitals(out, reports[0])
        _digits(out, reports[1])
    say(
        f"\nThe data are in {out} as CSV files. There, try:\n"
        "  polytask fit hospitals.csv --task hospital --target stay --out stay.model\n"
    )
    for report in reports:
        say(f"Report: {report.resolve()}")


def _hospitals(out: Path, report: Path) -> None:
    data = make_hospital_stays()
    _leave(out / "hospitals.csv", data.X.assign(stay=data.y))
    _leave(out / "new_patients.csv", data.X_test.assign(stay=data.y_test))
    say(
        "1. Many hospitals with few patients each (generated data, not real patients)\n\n"
        f"{len(data.y)} patients in {data.X.hospital.nunique()} hospitals. The model predicts the "
        "length of a stay in days,\nand each hospital borrows from the others.\n"
    )
    model = polytask.HierarchicalRegressor(task_column="hospital", covariates=["early_mobility"])
    with shown_progress("Fitting"):
        model.fit(data.X, data.y)
    polytask.save(model, out / "hospitals.polytask")
    effect = model.effects().loc["early_mobility"]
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
    _report(report, title, {"hierarchical": model}, data, data, ["mse", "r2_pooled"], _FOLDS)


def _digits(out: Path, report: Path) -> None:
    data = load_multiview_digits(unlabeled=_HIDDEN)
    hidden, ids = data.y.isna().to_numpy(), pd.DataFrame({"image": np.arange(len(data.y)) + 1})
    for view, columns in data.views.items():
        _leave(out / f"{view}.csv", ids.join(data.X[columns].round(4)))
    _leave(out / "digits.csv", ids.assign(digit=data.y.map(dict(enumerate(_WORDS)))))
    say(
        "\n\n2. Handwritten digits with few labels (real data)\n\n"
        f"{len(hidden):,} images, each described in {len(data.views)} ways (views). The models see "
        f"{np.count_nonzero(~hidden)} labels,\nand are scored on the "
        f"{np.count_nonzero(hidden):,} that are hidden.\n"
    )
    models = {
        "view_ridge": polytask.ViewRidgeClassifier(views=data.views),
        "agile": polytask.AGILEClassifier(views=data.views),
        "caso": polytask.CASOClassifier(loss="squared"),
    }
    facts = {}
    for name, model in models.items():
        with shown_progress("Fitting"):
            polytask.save(model.fit(data.X, data.y), out / f"{name}.polytask")
        accuracy = model.score(data.X[hidden], data.y_true[hidden])
        facts[name] = f"accuracy {accuracy:.3f}; {certificate(model)}"
    _output.print_facts(facts)
    del models["caso"]  # It knows nothing of views.
    title = "Handwritten digits with few labels"
    _report(report, title, models, data, load_multiview_digits(), ["auc", "accuracy"], _SHARES)


def _report(
    path: Path, title: str, models: dict[str, Any], data: Any, whole: Any, scoring: Any, cv: Any
) -> None:
    """On the first model, which was fitted to `data`. The comparison splits `whole`."""
    from polytask.report import fit_report, verdict  # Loads the plotting library.

    name, model = next(iter(models.items()))
    comparison = polytask.compare(
        models, {"data": whole}, scoring=scoring, cv=cv, n_repeats=_REPEATS, verbose=1
    )
    details = {"comparison": comparison, "name": name, "title": title}
    _output.write_report(path, fit_report, model, data, **details)
    for paragraph in verdict(comparison, name).split("\n\n"):
        say(f"\n{textwrap.fill(paragraph, 96)}")


def _leave(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file, but never over one of the user's own."""
    content = b"".join(_output.as_csv(table.items()))
    if not path.exists():
        _output.write(path, [content])
    elif path.read_bytes() != content:
        tell([f"{path} is there already and is not the demo's, so it is left as it is."])
