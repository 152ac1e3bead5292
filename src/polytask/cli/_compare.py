"""`polytask compare`."""

from typing import Annotated

import polytask
from polytask.cli import _options, _output
from polytask.cli._cluster import connected
from polytask.cli._models import model_name
from polytask.cli._options import Cluster, FileOptions, Roles, option
from polytask.cli._training import read_training
from polytask.io._formats import file_title


def compare(
    data: _options.Data,
    roles: Roles,
    files: FileOptions,
    cluster: Cluster,
    models: Annotated[
        list[str] | None, option("--models", "NAMES", "Names as for fit, with commas between.")
    ] = None,
    settings: _options.Settings = None,
    scoring: _options.Scoring = None,
    repeats: Annotated[int, option("--repeats", "N", "Random splits; 5 if not given.")] = 5,
    report: _options.Report = None,
    jobs: _options.Jobs = -1,
) -> None:
    """Tune and test several models and two baselines on the same random splits."""
    from polytask.report import comparison_report, verdict  # Loads the plotting library.

    _output.check_outputs([report], data)
    names = [model_name(name) for given in models or () for name in given.split(",")]
    with connected(cluster), _output.warnings_as_notices() as warned:
        with _output.working("Reading"):
            training = read_training(data, roles, files)
        _output.tell(training.notices)
        datasets = {file_title(data[0]) or "data": training.data}
        result = polytask.compare(
            training.models(names or [training.default_model()[0], "caso", "l21"], settings),
            datasets,
            scoring=scoring and scoring.lower(),
            n_repeats=repeats,
            n_jobs=jobs,
            verbose=int(_output.on_terminal()),
        )
    table = result.summary.set_index("model").loc[result.ranks.index, ["mean", "std"]]
    print(f"Held-out {result.metric} over {repeats} random splits, best first")
    _output.print_table(table.reset_index(names="model"))
    print(f"\n{verdict(result)}")
    if report is not None:
        notices = [*training.notices, *warned]
        page = comparison_report(result, datasets, facts=training.facts, notices=notices)
        _output.write_page(report, page)
        print(f"Report: {report}")
