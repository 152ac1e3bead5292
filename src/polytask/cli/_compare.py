"""`polytask compare`."""

from pathlib import Path
from typing import Any

import polytask
from polytask import InputError
from polytask._parameters import counted
from polytask.cli import _models, _output, _scores
from polytask.cli._cluster import connected
from polytask.cli._messages import say, tell
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._training import read_training, with_groups_in_x
from polytask.io._files import file_title
from polytask.metrics._formulas import METRICS
from polytask.report import comparison_report, verdict
from polytask.report._verdict import BASELINE_WORDS


def compare(
    data: tuple[Path, ...],
    roles: Roles,
    files: FileOptions,
    cluster: Cluster,
    models: tuple[str, ...],
    settings: tuple[str, ...],
    scoring: str | None,
    repeats: int,
    holdout: str,
    report: Path | None,
    jobs: int,
) -> None:
    _output.check_outputs([report], data)
    if roles.weights:
        raise InputError("compare gives every row the same weight. Name the weights with --drop.")
    names = [_models.model_name(name) for typed in models for name in typed.split(",")]
    given = _models.read_settings(settings)
    with connected(cluster):
        training = read_training(data, roles, files)
        if holdout.lower() == "tasks" and training.data.task_column is None:
            raise InputError("--holdout tasks needs a column of tasks. Name it with --task.")
        names = names or ["ensemble", *["agile"] * bool(training.data.views), "caso", "l21"]
        training = with_groups_in_x(training, names, data, files)
        built = _models.new_models(names, training, given)
        datasets = {file_title(data[0]) or "data": training.data}
        result = polytask.compare(
            {name: _models.searched(model, scoring, training) for name, model in built.items()},
            datasets,
            scoring=_scores.shown_metrics(scoring, training),
            n_repeats=repeats,
            holdout=holdout.lower(),
            n_jobs=jobs,
            verbose=1,
        )
    found = verdict(result)
    say(f"Target {training.summary['Target']}\n")
    _print_scores(result.relevant, repeats)
    say(f"\n{found}")
    if report is not None:
        _output.write_report(report, comparison_report, result, datasets, facts=training.facts)
        say(f"Report: {report}")
    tell(_scores.how_to_fit(found))


def _print_scores(result: Any, repeats: int) -> None:
    """The deciding metric's mean and spread, the other metrics' means, and a key."""
    metric, summary = result.metric, result.summary
    is_error = METRICS[metric].sign < 0
    table = summary[summary["metric"] == metric].set_index("model")[["mean", "std"]]
    others = [name for name in summary["metric"].unique() if name != metric]
    table = table.join(summary.pivot(index="model", columns="metric", values="mean")[others])
    splits = counted(repeats, "random split") + " of the tasks" * (result.holdout == "tasks")
    say(f"Held-out {metric} over {splits}, best ({'lowest' if is_error else 'highest'}) first")
    table = table.sort_values("mean", ascending=is_error, kind="stable")
    _output.print_table(table.reset_index(names="model"))
    say("")
    _output.print_facts(
        {f"{name}:": _scores.MEANINGS[name] for name in (metric, *others)}
        | {f"{name}:": f"a baseline: {BASELINE_WORDS[name]}" for name in result.baselines}
    )
