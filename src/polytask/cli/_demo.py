"""`polytask demo`."""

from pathlib import Path

import numpy as np

import polytask
from polytask import metrics
from polytask.cli import _output
from polytask.cli._fit import certificate, selection
from polytask.cli._messages import working
from polytask.datasets import load_multiview_digits

_HIDDEN = 0.9
_FOLDS = 3


def demo(out: Path) -> None:
    from polytask.report import fit_report, verdict  # Loads the plotting library.

    out.mkdir(parents=True, exist_ok=True)
    _output.check_outputs([out / "report.html"], [])
    data, truth = load_multiview_digits(unlabeled=_HIDDEN), load_multiview_digits().y
    hidden = data.y.isna().to_numpy()
    print(
        f"{len(hidden):,} handwritten digits, {data.X.shape[1]} features in {len(data.views)} "
        f"views, one task a digit.\nThe models see {np.count_nonzero(~hidden)} labels, "
        f"and are scored on the {np.count_nonzero(hidden):,} that are hidden.",
        flush=True,
    )
    estimators = {
        "AGILE": polytask.AGILEClassifier(views=data.views, standardize=True),
        "cASO": polytask.CASOClassifier(standardize=True),
    }
    searches = {
        name: polytask.MultiTaskSearchCV(estimator, cv=_FOLDS, n_jobs=-1, verbose=1)
        for name, estimator in estimators.items()
    }
    for name, search in searches.items():
        model = search.fit(data.X, data.y).best_estimator_
        overall = metrics.evaluate(model, data.X[hidden], truth[hidden]).attrs["overall"]
        scores = _output.scores_line({key: overall[key] for key in ("accuracy", "auc")})
        print(f"\n{name}")
        _output.print_facts({"Held-out": scores, "Fit": certificate(model)} | selection(model))
        polytask.save(search, out / f"{name.lower()}.polytask")
    comparison = polytask.compare(
        {"AGILE": searches["AGILE"]}, {"digits": data}, n_repeats=3, n_jobs=-1, verbose=1
    )
    with working("Drawing the report"):
        page = fit_report(
            searches["AGILE"],
            data,
            comparison=comparison,
            name="AGILE",
            title="Handwritten digits with few labels",
        )
    _output.write(out / "report.html", [page.encode()])
    print(f"\n{verdict(comparison)}\n\nReport: {(out / 'report.html').resolve()}")
