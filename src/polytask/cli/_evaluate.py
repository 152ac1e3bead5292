"""`polytask evaluate`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask import InputError, metrics
from polytask._data.spelling import respelt
from polytask.cli import _fitted, _output, _scores
from polytask.cli._messages import say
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
    labels, outputs = zip(*parts, strict=True)
    joined = {name: np.concatenate([own[name] for own in outputs]) for name in outputs[0]}
    table = metrics.evaluate_predictions(saved.model, pd.concat(labels), **joined)
    overall, skipped = table.attrs["overall"], table.attrs["skipped"]
    if as_json:
        result = {
            "overall": {name: value for name, value in overall.items() if np.isfinite(value)},
            "skipped": skipped,
            "tasks": table.reset_index().replace([np.nan, np.inf], None).to_dict("records"),
        }
        say(json.dumps(result, indent=2))
        return
    _output.print_table(table.reset_index())
    say(f"\nOverall: {_output.scores_line(overall)}")
    many_classes, long = _fitted.has_many_classes(saved.estimator), saved.layout.task is not None
    if words := _scores.in_words(overall, many_classes, long):
        say(f"On these rows, {words}")
    if left_out := [f"{count} for {name}" for name, count in skipped.items() if count]:
        say(f"Tasks left out, since the metric is undefined there: {', '.join(left_out)}")


def _scored(saved: Saved, batch: Batch) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The labels and the model's outputs: all that need come back from a cluster."""
    estimator, labels = saved.estimator, pd.DataFrame(batch.read.y)
    outputs = {"predicted": estimator.predict(batch.X)}
    if (classes := _fitted.labels_of(estimator)) is not None:
        known = list(dict.fromkeys(classes.ravel().tolist()))
        labels = pd.DataFrame({name: respelt(own, known).tolist() for name, own in labels.items()})
        outputs["scores"] = estimator.decision_function(batch.X)
    if hasattr(saved.model, "predict_proba"):
        outputs["probabilities"] = saved.model.predict_proba(batch.given)
    if (ids := _fitted.task_ids(estimator, batch.X)) is not None:
        outputs["tasks"] = ids
    return labels, outputs
