"""The commands, gathered."""

from importlib.metadata import version
from typing import Annotated

import typer

from polytask.cli._compare import compare
from polytask.cli._demo import demo
from polytask.cli._evaluate import evaluate
from polytask.cli._fit import fit
from polytask.cli._options import spread
from polytask.cli._predict import predict

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"polytask {version('polytask')}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn many related prediction tasks at once, from your files."""


for command in (demo, fit, predict, evaluate, compare):
    app.command()(spread(command))
