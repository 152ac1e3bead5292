"""What the commands print and write."""

import csv
import io
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd
from rich.console import Console

from polytask.io._bytes import replacing
from polytask.io._names import NUMBER


def on_terminal() -> bool:
    return sys.stderr.isatty()


def tell(notices: Iterable[str]) -> None:
    for notice in notices:
        print(f"Note: {notice}", file=sys.stderr)


@contextmanager
def working(title: str) -> Iterator[None]:
    """A spinner, for work that has no steps to count."""
    with Console(stderr=True, quiet=not on_terminal()).status(title):
        yield


@contextmanager
def warnings_as_notices() -> Iterator[list[str]]:
    """Prints each warning once, as a plain sentence, and gives the list of them."""
    notices: list[str] = []

    def show(message: Any, *_: Any) -> None:
        if str(message) not in notices:
            notices.append(str(message))
            tell(notices[-1:])

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield notices


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    for label, text in facts.items():
        print(f"{label:<{width}}  {text}")


def print_table(table: pd.DataFrame) -> None:
    print(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))


def scores_line(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items() if value == value)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before the work, a path that cannot be written or would overwrite another."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is given twice, and would be overwritten. Name another file.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        taken.append(path.resolve())
        if not (path.is_char_device() or path.is_fifo()):
            try:
                TemporaryFile(dir=path.resolve().parent).close()
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path.parent)) from None


def write_page(path: Path, html: str) -> None:
    with replacing(path) as stream:
        stream.write(html.encode())


def csv_bytes(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode()


def _as_text(cell: str) -> str:
    """A spreadsheet would run =1+1 as a formula; after an apostrophe it stays text."""
    is_formula = len(cell) > 1 and cell[0] in "=+-@\t\r" and not NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
