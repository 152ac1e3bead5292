"""`polytask compare`."""

from pathlib import Path
from typing import Any

import polytask
from polytask._files import file_title
from polytask.cli import _output
from polytask.cli._cluster import connected
from polytask.cli._messages import tell, told, working
from polytask.cli._models import (
    default_scoring,
    model_name,
    new_models,
    read_settings,
    rivals,
    takes,
    with_default_model,
)
from polytask.cli._options import Cluster, FileOptions, Roles
from polytask.cli._training import read_training

_ALWAYS_TRIED = ("caso", "l21")


def compare(
    data: tuple[Path, ...],
    roles: Roles,
    files: FileOptions,
    cluster: Cluster,
    models: tuple[str, ...],
    settings: tuple[str, ...],
    scoring: str | None,
    repeats: int,
    report: Path | None,
    jobs: int,
) -> None:
    from polytask.report import comparison_report, verdict  # Loads the plotting library.

    _output.check_outputs([report], data)
    names = [model_name(name) for typed in models for name in typed.split(",")]
    given = read_settings(settings)
    with connected(cluster):
        training = read_training(data, roles, files)
        datasets = {file_title(data[0]) or "data": training.data}

        def compared(names: list[str]) -> Any:
            built = new_models(names, training, given)
            tuning = {n: (scoring or default_scoring(m)).lower() for n, m in built.items()}
            shared = set(tuning.values())
            return polytask.compare(
                {n: polytask.MultiTaskSearchCV(m, scoring=tuning[n]) for n, m in built.items()},
                datasets,
                scoring=shared.pop() if len(shared) == 1 else None,
                n_repeats=repeats,
                n_jobs=jobs,
                verbose=1,
            )

        def with_others(name: str, reason: str) -> Any:
            tell([f"Comparing {name} with others, since {reason}. Choose them with --models."])
            return compared([name, *rivals(name), *_ALWAYS_TRIED])

        if names:
            result = compared(names)
        else:
            taken = {key for name in _ALWAYS_TRIED for key in takes(name, training, given)}
            left = {key: text for key, text in given.items() if key not in taken}
            result = with_default_model(with_others, training, left)
    on = "random splits"
    table = result.summary.set_index("model").loc[result.ranks.index, ["mean", "std"]]
    print(f"Held-out {result.metric} over {repeats} {on}, best first")
    _output.print_table(table.reset_index(names="model"))
    print(f"\n{verdict(result)}")
    if report is not None:
        with working("Drawing the report"):
            page = comparison_report(result, datasets, facts=training.facts, notices=told())
        _output.write(report, [page.encode()])
        print(f"Report: {report}")
