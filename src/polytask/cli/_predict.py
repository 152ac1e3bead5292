"""`polytask predict`."""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from polytask.cli import _options, _output
from polytask.cli._options import Cluster, FileOptions, option
from polytask.cli._saved import Saved, open_model
from polytask.io._assemble import FileDataset
from polytask.io._bytes import replacing
from polytask.io._source import as_text


def predict(
    model: _options.Model,
    data: _options.Data,
    files: FileOptions,
    cluster: Cluster,
    scores: Annotated[bool, option("--scores", None, "Add each task's score.")] = False,
    out: Annotated[Path | None, option("--out", "FILE.csv", "Instead of standard output.")] = None,
) -> None:
    """Write a model's predictions as CSV, one line for each row of the data."""
    _output.check_outputs([out], [model, *data])
    work = partial(_as_csv, scores=scores)
    parts = open_model(model).apply(work, data, files, cluster, with_targets=False)
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out) as stream:
        for number, (header, lines) in enumerate(parts):
            stream.writelines([lines] if number else [header, lines])
        stream.flush()


def _as_csv(saved: Saved, read: FileDataset, scores: bool) -> tuple[bytes, bytes]:
    estimator, X = saved.estimator, saved.features(read)
    predictions = estimator.predict(X)
    names = [*read._as_typed, *saved.layout.targets]
    columns = [*read._as_typed.values(), *predictions.reshape(len(predictions), -1).T]
    if scores:
        values, row_task = estimator._scores(X)
        tasks = as_text(estimator.tasks_) if values.shape[1] > 1 else saved.layout.targets
        names += [f"score_{task}" for task in tasks] if row_task is None else ["score"]
        columns += list(values.T)
    rows = zip(*map(as_text, columns), strict=True)
    return _output.csv_bytes([names]), _output.csv_bytes(rows)
