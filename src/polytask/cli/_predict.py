"""`polytask predict`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polytask import InputError
from polytask._estimators.protocol import final_estimator, final_input, steps_of
from polytask._text import as_text
from polytask._typing import Array
from polytask.cli import _output
from polytask.cli._messages import tell
from polytask.cli._options import Cluster, FileOptions
from polytask.cli._saved import Saved, open_model
from polytask.cli._targets import positives
from polytask.io import FileDataset
from polytask.metrics._outcome import read_probabilities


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
    if probabilities and saved.schema.coding.labels is None:
        raise InputError(f"--probabilities is for classes, but {model} predicts a quantity.")
    if probabilities and not hasattr(saved.model, "predict_proba"):
        raise InputError(
            f"--probabilities: {model} has none. Fit it on rows in memory, and leave a strength "
            "unset or give --set loss=logistic."
        )
    if interval is not None and not hasattr(final_estimator(saved.model), "predict_interval"):
        raise InputError(f"--interval: {model} has none. Fit with --model hierarchical.")
    work = partial(_as_csv, scores=scores, probabilities=probabilities, level=interval)
    parts = enumerate(saved.apply(work, data, files, cluster))
    _output.write(out, (lines if number else header + lines for number, (header, lines) in parts))
    if (pairs := saved.schema.coding.pairs) is not None:
        if probabilities or interval is not None:
            tell([f"The probabilities are those of {positives(pairs)}."])
        if scores:
            tell([f"A high score speaks for {positives(pairs)}."])


def _as_csv(
    saved: Saved, read: FileDataset, scores: bool, probabilities: bool, level: float | None
) -> tuple[bytes, bytes]:
    """Scores, probabilities and intervals are for the positive class, or for each class."""
    estimator, schema = final_estimator(saved.model), saved.schema
    X, steps = final_input(saved.model, read.X), steps_of(estimator)
    predictions = estimator.predict(X).reshape(X.shape[0], -1)
    columns = [*read.keys.items(), *zip(saved.layout.targets, predictions.T, strict=True)]

    def by_target(name: str, values: Array) -> list[tuple[str, Any]]:
        if values.shape[1] == 1:
            return [(name, values[:, 0])]
        return [(f"{name}_{t}", v) for t, v in zip(as_text(schema.targets), values.T, strict=True)]

    if scores:
        values = steps.new_rows(X).scores()
        is_lone = values.shape[1] == 1 and not schema.is_long
        columns += by_target(f"score_{saved.layout.targets[0]}" if is_lone else "score", values)
    if probabilities:  # A search may have calibrated them.
        given, coding = saved.model.predict_proba(read.X), schema.coding
        columns += by_target("probability", read_probabilities(estimator, given, coding, coding))
    if level is not None:
        ends = estimator.predict_interval(X, level).reshape(X.shape[0], -1, 2)
        ends = np.where(np.reshape(steps.flipped(), (-1, 1)), 1 - ends[:, :, ::-1], ends)
        lower, upper = by_target("lower", ends[:, :, 0]), by_target("upper", ends[:, :, 1])
        columns += [column for pair in zip(lower, upper, strict=True) for column in pair]
    return _output.as_csv(columns)
