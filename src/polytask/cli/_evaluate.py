"""`polytask evaluate`."""

import json
from copy import copy
from typing import Annotated, Any

import numpy as np
import pandas as pd

from polytask import metrics
from polytask.cli import _options, _output
from polytask.cli._options import Cluster, FileOptions, option
from polytask.cli._saved import Saved, open_model
from polytask.io._assemble import FileDataset
from polytask.io._encoder import respelt


def evaluate(
    model: _options.Model,
    data: _options.Data,
    files: FileOptions,
    cluster: Cluster,
    as_json: Annotated[bool, option("--json", None, "Print one JSON object.")] = False,
    target: Annotated[
        str | None, option("--target", "COL", "The target, if not named as in training.")
    ] = None,
) -> None:
    """Score a model on data whose targets are known, by task and overall."""
    saved = open_model(model, target)
    parts = list(saved.apply(_scored, data, files, cluster, with_targets=True))
    if not parts:
        raise ValueError(f"{data[0]}: There are no rows of data.")
    labels, scores, tasks = zip(*parts, strict=True)
    # Only scores come back from a cluster, so the metrics get a model that already has them.
    scored = copy(saved.estimator)
    gathered = np.concatenate(scores), None if tasks[0] is None else np.concatenate(tasks)
    scored._scores = lambda _: gathered
    table = metrics.evaluate(scored, None, pd.concat(labels))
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


def _scored(saved: Saved, read: FileDataset) -> tuple[Any, ...]:
    coding, labels = saved.estimator._coding, pd.DataFrame(read.y)
    classes = coding.pairs if coding.classes is None else coding.classes
    if classes is not None:
        known = list(dict.fromkeys(classes.ravel().tolist()))
        labels = pd.DataFrame({name: respelt(column, known) for name, column in labels.items()})
    return labels, *saved.estimator._scores(saved.features(read))
