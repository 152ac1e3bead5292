"""`polytask evaluate`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask import InputError, metrics
from polytask._estimators.protocol import schema_of, steps_of
from polytask._spelling import respelt
from polytask.cli import _output
from polytask.cli._options import Cluster, FileOptions
from polytask.cli._saved import Batch, Saved, open_model


def evaluate(
    model: Path,
    data: tuple[Path, ...],
    files: FileOptions,
    cluster: Cluster,
    as_json: bool,
    target: str | None,
) -> None:
    saved = open_model(model)
    parts = list(saved.apply(_scored, data, files, cluster, with_targets=True, target=target))
    if not parts:
        raise InputError(f"{data[0]}: There are no rows of data.")
    labels, scores, _ = zip(*parts, strict=True)
    stack = sparse.vstack if sparse.issparse(scores[0]) else pd.concat
    table = metrics.evaluate(saved.estimator, stack(scores), pd.concat(labels))
    overall, skipped = table.attrs["overall"], table.attrs["skipped"]
    if as_json:
        result = {
            "overall": {name: value for name, value in overall.items() if np.isfinite(value)},
            "skipped": skipped,
            "tasks": table.reset_index().replace([np.nan, np.inf], None).to_dict("records"),
        }
        print(json.dumps(result, indent=2))
        return
    _output.print_table(table.reset_index())
    print(f"\nOverall: {_output.scores_line(overall)}")
    if left_out := [f"{count} for {name}" for name, count in skipped.items() if count]:
        print(f"Tasks left out, since the metric is undefined there: {', '.join(left_out)}")


def _scored(saved: Saved, batch: Batch) -> tuple[Any, ...]:
    """Labels, scores and task ids: all that need come back from a cluster."""
    estimator, labels = saved.estimator, pd.DataFrame(batch.read.y)
    coding = schema_of(estimator).coding
    classes = coding.pairs if coding.classes is None else coding.classes
    if classes is not None:
        known = list(dict.fromkeys(classes.ravel().tolist()))
        labels = pd.DataFrame({name: respelt(own, known).tolist() for name, own in labels.items()})
    return labels, batch.X, steps_of(estimator).read(batch.X).task_ids
