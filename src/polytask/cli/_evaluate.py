"""`polytask evaluate`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask import InputError, metrics
from polytask._data.spelling import respelt
from polytask.cli import _output, _scores
from polytask.cli._messages import say
from polytask.cli._options import Cluster, FileOptions
from polytask.cli._saved import Saved, open_model
from polytask.cli._targets import positives
from polytask.io import FileDataset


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
    labels, outputs = zip(*parts, strict=True)
    joined = {name: np.concatenate([own[name] for own in outputs]) for name in outputs[0]}
    table = metrics.evaluate_predictions(saved.model, pd.concat(labels), **joined)
    schema, overall, skipped = saved.schema, table.attrs["overall"], table.attrs["skipped"]
    rows = _output.with_targets_apart(table.reset_index())
    if as_json:
        result = {
            "overall": {name: value for name, value in overall.items() if np.isfinite(value)},
            "skipped": skipped,
            "tasks": rows.replace([np.nan, np.inf], None).to_dict("records"),
        }
        say(json.dumps(result, indent=2))
        return
    _output.print_table(rows)
    say(f"\nOverall: {_output.scores_line(overall)}")
    if schema.coding.pairs is not None:
        say(f"The positive class is {positives(schema.coding.pairs)}.")
    if words := _scores.in_words(overall, schema.coding.classes is not None, schema.is_long):
        say(f"On these rows, {words}")
    if left_out := [f"{count} for {name}" for name, count in skipped.items() if count]:
        say(f"Tasks left out, since the metric is undefined there: {', '.join(left_out)}")


def _scored(saved: Saved, read: FileDataset) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The labels and the model's outputs: all that need come back from a cluster."""
    model, labels = saved.model, pd.DataFrame(read.y)
    outputs = {"predicted": model.predict(read.X)}
    if (classes := saved.schema.coding.labels) is not None:
        known = list(dict.fromkeys(classes.ravel().tolist()))
        labels = pd.DataFrame({name: respelt(own, known).tolist() for name, own in labels.items()})
        outputs["scores"] = model.decision_function(read.X)
    if hasattr(model, "predict_proba"):
        outputs["probabilities"] = model.predict_proba(read.X)
    if saved.schema.is_long:
        outputs["tasks"] = saved.task_ids(read.X)
    return labels, outputs
