"""`polytask predict`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polytask import InputError
from polytask._parameters import listed
from polytask._text import as_text
from polytask._typing import Array
from polytask.cli import _fitted, _output
from polytask.cli._messages import tell
from polytask.cli._options import Cluster, FileOptions, check_level
from polytask.cli._saved import Batch, Saved, open_model

Column = tuple[str, Any]


def predict(
    model: Path,
    data: tuple[Path, ...],
    files: FileOptions,
    cluster: Cluster,
    out: Path | None,
    probabilities: bool,
    interval: float | None,
    scores: bool,
) -> None:
    _output.check_outputs([out], [model, *data])
    saved = open_model(model)
    if probabilities and _fitted.labels_of(saved.estimator) is None:
        raise InputError(f"--probabilities is for classes, but {model} predicts a quantity.")
    if probabilities and not hasattr(saved.model, "predict_proba"):
        raise InputError(
            f"--probabilities: {model} has none. Fit it again with `polytask fit`, on rows in "
            "memory and not on a cluster."
        )
    if interval is not None:
        check_level(interval)
        if not hasattr(saved.estimator, "predict_interval"):
            raise InputError(f"--interval: {model} has none. Fit with --model hierarchical.")
    work = partial(_as_csv, scores=scores, probabilities=probabilities, level=interval)
    parts = enumerate(saved.apply(work, data, files, cluster))
    _output.write(out, (lines if number else header + lines for number, (header, lines) in parts))
    labels = _fitted.labels_of(saved.estimator)
    if (probabilities or interval is not None) and labels is not None and labels.shape == (1, 2):
        tell([f"The probabilities are those of {listed(labels[0, 1:])}."])


def _as_csv(
    saved: Saved, batch: Batch, scores: bool, probabilities: bool, level: float | None
) -> tuple[bytes, bytes]:
    estimator, X = saved.estimator, batch.X
    predictions = estimator.predict(X).reshape(X.shape[0], -1)
    columns = [*batch.read.keys.items(), *zip(saved.layout.targets, predictions.T, strict=True)]
    if scores:
        values = _scores(estimator, X)
        lone = "score" if saved.layout.task else f"score_{saved.layout.targets[0]}"
        columns += (
            _by_task("score", values, estimator) if values.shape[1] > 1 else [(lone, values[:, 0])]
        )
    if probabilities:
        columns += _by_task("probability", _probabilities(saved, batch), estimator)
    if level is not None:
        ends = estimator.predict_interval(X, level).reshape(X.shape[0], -1, 2)
        turned = np.reshape(_fitted.reports_negative(estimator), (-1, 1))
        ends = np.where(turned, 1 - ends[:, :, ::-1], ends)
        lower, upper = (
            _by_task(n, ends[:, :, i], estimator) for i, n in enumerate(("lower", "upper"))
        )
        columns += [column for pair in zip(lower, upper, strict=True) for column in pair]
    names, values = zip(*columns, strict=True)
    return _output.csv_header(names), _output.csv_lines(values)


def _by_task(name: str, values: Array, estimator: Any) -> list[Column]:
    if values.shape[1] == 1:
        return [(name, values[:, 0])]
    return [
        (f"{name}_{t}", own) for t, own in zip(as_text(estimator.tasks_), values.T, strict=True)
    ]


def _scores(estimator: Any, X: Any) -> Array:
    """For the positive class, or for each label or class. A regressor's are its predictions."""
    values = getattr(estimator, "decision_function", estimator.predict)(X).reshape(X.shape[0], -1)
    return np.where(_fitted.reports_negative(estimator), -values, values)


def _probabilities(saved: Saved, batch: Batch) -> Array:
    """Of the positive class, or of each label or class. A search may have calibrated them."""
    values, estimator = saved.model.predict_proba(batch.given), saved.estimator
    if len(saved.layout.targets) == 1 and not _fitted.has_many_classes(estimator):
        values = values[:, -1:]
    return np.where(_fitted.reports_negative(estimator), 1 - values, values)
