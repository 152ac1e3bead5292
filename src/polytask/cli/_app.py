"""The commands and their options.

A command's work is the function of its name in the module of its name. That module is imported
only when the command runs, so that `--help` answers at once.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from importlib import import_module
from inspect import cleandoc
from pathlib import Path
from typing import Any

import click

from polytask.cli import _messages
from polytask.cli._options import MODEL_NAMES, SELECTING, Cluster, FileOptions, Roles, dashed

PATH = click.Path(path_type=Path, readable=False)
_GROUPS: dict[str, Any] = {"roles": Roles, "files": FileOptions, "cluster": Cluster}
_HEADINGS = {"roles": "Columns", "files": "Files", "cluster": "Computing"}


class Option(click.Option):
    """An option that `--help` lists under a heading. Without a metavar it is a flag."""

    def __init__(
        self, flag: str, metavar: str | None, text: str, heading: str = "Options", **details: Any
    ) -> None:
        names = [flag, *filter(None, [details.pop("name", None)])]
        kind: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
        super().__init__(names, help=text, **kind, **details)
        self.heading = heading


class _Command(click.Command):
    def __init__(
        self, name: str, text: str, *parameters: click.Parameter | str, epilog: str | None = None
    ) -> None:
        """A string among the parameters stands for a group of options, which arrive as one."""
        self.groups = [own for own in parameters if isinstance(own, str)]
        flat = [
            p for own in parameters for p in (_options_of(own) if isinstance(own, str) else [own])
        ]
        summary = " ".join(text.partition("\n\n")[0].split())
        super().__init__(name, help=cleandoc(text), short_help=summary, params=[*flat, _DEBUG])
        self.epilog = epilog

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Left to itself, click would keep an option's last value and drop the others."""
        given = self.make_parser(context).parse_args([*args])[2]
        for own in given:
            if (
                isinstance(own, Option)
                and given.count(own) > 1
                and not (own.multiple or own.is_flag)
            ):
                raise click.UsageError(f"{own.opts[0]} takes one value, so give it once.", context)
        return super().parse_args(context, args)

    def invoke(self, context: click.Context) -> None:
        given = dict(context.params)
        context.obj.debug = given.pop("debug") or context.find_root().params["debug"]
        if given.get("jobs") == 0:
            raise click.UsageError("--jobs must be at least 1, or -1 for all cores.")
        for name in self.groups:
            group = _GROUPS[name]
            given[name] = group(**{own.name: given.pop(own.name) for own in fields(group)})
        getattr(import_module(f"polytask.cli._{self.name}"), str(self.name))(**given)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context)):
                sections[getattr(parameter, "heading", "Options")].append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


class _App(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)  # In the order of use, not of the alphabet.


def _options_of(group: str) -> Iterator[Option]:
    for own in fields(_GROUPS[group]):
        usual = {"flag": dashed(own.name), "heading": _HEADINGS[group]}
        yield Option(**{**usual, **own.metadata}, multiple=own.type == tuple[str, ...])


_DEBUG = Option("--debug", None, "Show the traceback of an error.")
_LEVEL = click.FloatRange(0, 1, min_open=True, max_open=True)
_DATA = click.Argument(["data"], metavar="DATA...", nargs=-1, required=True, type=PATH)
_MODEL = click.Argument(["model"], type=PATH)
_CSV = Option("--out", "FILE.csv", "Write there instead of to standard output.", type=PATH)
_REPORT = Option(
    "--report", "FILE.html", "Also write a report, with figures, for a web browser.", type=PATH
)
_SETTINGS = Option(
    "--set",
    "NAME=VALUE",
    "Set a parameter of the model, such as alpha=0.1; repeat it for several.",
    name="settings",
    multiple=True,
)
_SCORING = Option("--scoring", "NAME", "Tune by this metric, such as auc or f1_macro, in a search.")
_JOBS = Option("--jobs", "N", "Threads; -1 is all cores.", "Computing", default=-1)
_MAIN_MODELS = {
    "ensemble": "To predict. It blends the models below with trees, and is the default.",
    "hierarchical": "For effects with intervals, in a study of many sites. A mixed model.",
    "agile": "For structure: the few features that matter, in several views.",
    "caso": "For structure: the few directions that many targets or classes share.",
    "view_ridge": "Several views, targets or classes. It learns each view's weight.",
    "l21": "A short list of features that serves all tasks.",
    "graph": "Pulls the tasks towards their mean, on data of any size.",
    "elastic_net": "Fits each task alone.",
}
_MODELS = (
    "\b\nModels:\n"
    + "".join(f"  {name:<14}{text}\n" for name, text in _MAIN_MODELS.items())
    + f"\nThe others are {', '.join(name for name in MODEL_NAMES if name not in _MAIN_MODELS)}."
)

_COMMANDS = [
    _Command(
        "demo",
        """Try it on built-in data, and write reports.

        Shows the three choices: the ensemble to predict, the hierarchical model for effects, and
        AGILE for structure. It leaves CSV files on which to try the other commands.
        """,
        Option("--out", "DIR", "Where to write.", type=PATH, default="polytask-demo"),
    ),
    _Command(
        "fit",
        """Fit a model, save it, and print its cross-validated scores.

        DATA are CSV, TSV, xlsx, Parquet, SPSS, Stata, SAS, R, ARFF, LIBSVM or .mat files. Several
        files are views: different measurements of the same samples. The tasks are the values of
        --task, the targets or the classes.

        \b
        polytask fit visits.csv --target score --task site --out visits.model
        polytask fit genes.csv lipids.csv diet.csv --target diet --out diet.model
        """,
        _DATA,
        Option("--out", "MODEL", "Where to save the model.", type=PATH, required=True),
        Option("--model", "NAME", "One of the models below; ensemble if not given."),
        _SETTINGS,
        _SCORING,
        _REPORT,
        Option(
            "--keep-data",
            None,
            "Also save what comes close to the rows: scores by row and sums by task.",
        ),
        "roles",
        "files",
        _JOBS,
        "cluster",
        epilog=_MODELS,
    ),
    _Command(
        "predict",
        """Write a model's predictions for new rows as CSV.

        MODEL is a file that `polytask fit` wrote. It finds its columns in DATA by name, and
        estimates a view whose file is left out.
        """,
        _MODEL,
        _DATA,
        _CSV,
        Option("--probabilities", None, "Add each class's or label's probability."),
        Option(
            "--interval",
            "LEVEL",
            "Add an interval at this level, such as 0.9, for the outcome or, with classes, for the "
            "probability (ensemble or hierarchical).",
            type=_LEVEL,
        ),
        Option("--scores", None, "Add the raw scores, from which classes are decided."),
        "files",
        "cluster",
    ),
    _Command(
        "evaluate",
        """Score a model on data whose targets are known.

        MODEL is a file that `polytask fit` wrote. The scores are by task and overall.
        """,
        _MODEL,
        _DATA,
        Option("--json", None, "Print one JSON object.", name="as_json"),
        Option("--target", "COL", "The target, if not named as in training."),
        "files",
        "cluster",
    ),
    _Command(
        "explain",
        """List a model's coefficients by task and feature.

        MODEL is a file that `polytask fit` wrote. An ensemble lists those of its linear member. A
        hierarchical model gives the effects in a typical task, with intervals.
        """,
        _MODEL,
        _CSV,
        Option("--interval", "LEVEL", "The level of the intervals.", type=_LEVEL, default=0.95),
        Option("--ratios", None, "Give odds ratios, or rate ratios."),
        Option("--reference", "COL=LEVEL", "The category to set others against.", multiple=True),
        Option("--by-task", None, "Also list each task's own effects."),
    ),
    _Command(
        "compare",
        """Test several models and simple baselines on the same splits.

        DATA are as for `polytask fit`. Each model is tuned anew on each split's training rows.
        """,
        _DATA,
        Option(
            "--models", "NAMES", "Some of the models below, with commas between.", multiple=True
        ),
        _SETTINGS,
        _SCORING,
        Option("--repeats", "N", "Random splits.", default=5),
        Option("--holdout", "rows|tasks", "Test on new rows, or on new tasks.", default="rows"),
        _REPORT,
        "roles",
        "files",
        _JOBS,
        "cluster",
        epilog=_MODELS,
    ),
    _Command(
        "select",
        """List the features that most random halves of the rows select.

        DATA are as for `polytask fit`. A sparse model is fitted to many random halves of the rows,
        and each feature's frequency is the share of those fits that use it (stability selection).
        By default each fit keeps so few that at most one false selection is expected.
        """,
        _DATA,
        _CSV,
        Option("--model", "NAME", f"One of {', '.join(SELECTING)}; l21 if not given."),
        _SETTINGS,
        Option("--n-features", "N", "Features that each fit keeps; chosen if not given.", type=int),
        Option("--threshold", "SHARE", "The frequency that selects a feature.", default=0.75),
        Option("--subsamples", "N", "Halves to fit.", default=100),
        "roles",
        "files",
        _JOBS,
    ),
]

app = _App(
    "polytask",
    commands=_COMMANDS,
    help="Learn many related prediction tasks at once, from your files.\n\n"
    "A task is one thing to predict, such as the outcome at one hospital, or one of several "
    "labels. Tasks with few rows gain from each other. Start with `polytask demo` or "
    "`polytask fit`.",
    epilog="For a command's options: polytask COMMAND --help",
    params=[_DEBUG],
    context_settings={"max_content_width": 100, "show_default": True},
)
click.version_option(package_name="polytask", message="polytask %(version)s")(app)


def run(arguments: list[str] | None) -> int:
    """The exit status."""
    messages = _messages.Messages()
    try:
        with messages.showing():
            # On Windows click would expand a pattern of columns to the names of files.
            settings: dict[str, Any] = {"standalone_mode": False, "windows_expand_args": False}
            return app.main(arguments, "polytask", obj=messages, **settings) or 0
    except click.Abort:
        return 130
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except Exception as error:
        return messages.fail(error)
