"""The commands and their options.

A command's work is the function of its name in the module of its name. That module is imported
only when the command runs, so that `--help` answers at once.
"""

from collections import defaultdict
from dataclasses import fields
from importlib import import_module
from inspect import cleandoc
from typing import Any

import click

import polytask
from polytask.cli import _messages
from polytask.cli._options import MODEL_NAMES, PATH, Cluster, FileOptions, Option, Roles, options_of

_GROUPS: dict[str, Any] = {"roles": Roles, "files": FileOptions, "cluster": Cluster}


class _Command(click.Command):
    def __init__(self, name: str, text: str, *parameters: click.Parameter | str) -> None:
        """A string among the parameters stands for a group of options, which arrive as one."""
        self.groups = [own for own in parameters if isinstance(own, str)]
        flat = [p for own in parameters for p in _listed(own)]
        summary = " ".join(text.partition("\n\n")[0].split())
        super().__init__(name, help=cleandoc(text), short_help=summary, params=[*flat, _DEBUG])

    def invoke(self, context: click.Context) -> None:
        given = dict(context.params)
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


def _listed(entry: click.Parameter | str) -> list[Any]:
    return options_of(_GROUPS[entry]) if isinstance(entry, str) else [entry]


def _print_version(context: click.Context, _: Any, asked: bool) -> None:
    if asked:
        print(f"polytask {polytask.__version__}")
        context.exit()


def _note_debug(context: click.Context, _: Any, asked: bool) -> None:
    context.obj.debug |= asked


_DEBUG = Option(
    "--debug", None, "Show the traceback of an error.", callback=_note_debug, expose_value=False
)
_DATA = click.Argument(["data"], metavar="DATA...", nargs=-1, required=True, type=PATH)
_MODEL = click.Argument(["model"], type=PATH)
_CSV = Option("--out", "FILE.csv", "Write there instead of to standard output.", type=PATH)
_REPORT = Option("--report", "FILE.html", "Also write a page to read.", type=PATH)
_SETTINGS = Option(
    "--set", "NAME=VALUE", "Fix a parameter, such as alpha=0.1.", name="settings", multiple=True
)
_SCORING = Option("--scoring", "NAME", "The metric to tune by, such as auc, log_loss or mse.")
_JOBS = Option("--jobs", "N", "Threads; all cores if not given.", "Computing", type=int, default=-1)

_COMMANDS = [
    _Command(
        "demo",
        """Try it on built-in data, and write a report.

        Fits AGILE and cASO to handwritten digits with few labels.
        """,
        Option(
            "--out",
            "DIR",
            "Where to write; polytask-demo if not given.",
            type=PATH,
            default="polytask-demo",
        ),
    ),
    _Command(
        "fit",
        """Fit a model, save it, and print its cross-validated scores.

        DATA are CSV, TSV, xlsx, Parquet, ARFF, LIBSVM or .mat files. Several files are views:
        different measurements of the same samples. The tasks are the values of --task, or else
        the targets or classes.

        \b
        polytask fit visits.csv --target score --task site --out visits.model
        polytask fit genes.csv lipids.csv diet.csv --target diet --out diet.model
        """,
        _DATA,
        Option("--out", "MODEL", "Where to save the model.", type=PATH, required=True),
        Option(
            "--model",
            "NAME",
            f"Chosen to suit the data if not given. One of {', '.join(MODEL_NAMES)}.",
        ),
        _SETTINGS,
        _SCORING,
        _REPORT,
        "roles",
        "files",
        _JOBS,
        "cluster",
    ),
    _Command(
        "predict",
        """Write a model's predictions for new rows as CSV.

        MODEL is a file that `polytask fit` wrote. It finds its columns in DATA by name.
        """,
        _MODEL,
        _DATA,
        _CSV,
        Option("--probabilities", None, "Add each class's or label's probability."),
        Option(
            "--interval",
            "LEVEL",
            "Add the ends of an interval, such as 0.9 (hierarchical models).",
            type=float,
        ),
        Option("--scores", None, "Add each task's score."),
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

        MODEL is a file that `polytask fit` wrote. A hierarchical model also gives standard errors,
        intervals, and the effects in a typical task.
        """,
        _MODEL,
        _CSV,
        Option(
            "--interval",
            "LEVEL",
            "The level of the intervals; 0.95 if not given.",
            type=float,
            default=0.95,
        ),
    ),
    _Command(
        "compare",
        """Test several models and simple baselines on the same splits.

        DATA are as for `polytask fit`. Each model is tuned anew on each split's training rows.
        """,
        _DATA,
        Option("--models", "NAMES", "Names as for fit, with commas between.", multiple=True),
        _SETTINGS,
        _SCORING,
        Option("--repeats", "N", "Random splits; 5 if not given.", type=int, default=5),
        _REPORT,
        "roles",
        "files",
        _JOBS,
        "cluster",
    ),
]

app = _App(
    "polytask",
    commands=_COMMANDS,
    help="Learn many related prediction tasks at once, from your files.",
    epilog="For a command's options: polytask COMMAND --help",
    params=[
        Option("--version", None, "Print the version.", callback=_print_version, is_eager=True),
        _DEBUG,
    ],
    context_settings={"max_content_width": 100},
)


def run(arguments: list[str] | None) -> int:
    """The exit status."""
    messages = _messages.Messages()
    try:
        with messages.showing():
            return app.main(arguments, "polytask", standalone_mode=False, obj=messages) or 0
    except click.Abort:
        return 130
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except Exception as error:
        return messages.fail(error)
