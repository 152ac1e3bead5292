"""What the commands print and write."""

import csv
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from polytask._errors import InputError
from polytask._text import NUMBER, as_text
from polytask.cli._messages import harmless, say
from polytask.io._files import replacing
from polytask.model_selection._progress import shown_progress

_SCREENFUL = 40


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    for label, text in facts.items():
        for number, line in enumerate(text.split("\n")):
            say(f"{'' if number else label:<{width}}  {line}")


def print_table(table: pd.DataFrame) -> None:
    table = table.map(lambda cell: harmless(cell) if isinstance(cell, str) else cell)
    say(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))


def with_targets_apart(table: pd.DataFrame) -> pd.DataFrame:
    """Where each task is a pair of a site and a target, the targets get a column of their own."""
    if not isinstance(table["task"].iloc[0], tuple):
        return table
    pairs = pd.DataFrame(table["task"].tolist(), columns=["task", "target"], index=table.index)
    return pairs.join(table.drop(columns="task"))


def scores_line(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items() if value == value)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before the work, a path that cannot be written or would overwrite another."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is given twice, and would be overwritten. Name another file.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        taken.append(path.resolve())
        if not (path.is_char_device() or path.is_fifo()):
            try:
                TemporaryFile(dir=path.resolve().parent).close()
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path.parent)) from None


def write(path: Path | None, parts: Iterable[bytes]) -> None:
    """To a file, whole or not at all, or else to standard output."""
    if path is None and not hasattr(sys.stdout, "buffer"):  # As in a notebook.
        sys.stdout.writelines(part.decode() for part in parts)
        return
    sys.stdout.flush()
    with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as stream:
        stream.writelines(parts)
        stream.flush()


def write_report(path: Path, draw: Callable[..., str], *subject: Any, **details: Any) -> None:
    with shown_progress("Drawing the report"):
        write(path, [draw(*subject, **details).encode()])


def write_table(path: Path | None, table: pd.DataFrame) -> None:
    """As CSV or, for a reader at a terminal, a screenful in aligned columns."""
    if path is None and sys.stdout.isatty():
        print_table(table[:_SCREENFUL])
        if len(table) > _SCREENFUL:
            say(f"These are the first of {len(table):,} rows. --out FILE.csv writes them all.")
    else:
        write(path, as_csv(table.items()))


def as_csv(named_columns: Iterable[tuple[Any, Any]]) -> tuple[bytes, bytes]:
    """The header, and the other lines."""
    names, columns = zip(*named_columns, strict=True)
    return _lines([[name] for name in names]), _lines(columns)


def _lines(columns: Sequence[Any]) -> bytes:
    # Older Pythons quote a carriage return in a cell only if lines end with one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(
        zip(*map(_cells, columns), strict=True)
    )
    return harmless("".join(line.removesuffix("\r\n") + "\n" for line in lines)).encode()


def _cells(column: Any) -> list[str]:
    values = np.asarray(column)
    cells = as_text(values).tolist()
    return cells if values.dtype.kind in "biuf" else [*map(_not_a_formula, cells)]


def _not_a_formula(cell: str) -> str:
    """A spreadsheet would run =1+1 as a formula; after an apostrophe it stays text."""
    is_formula = len(cell) > 1 and cell[0] in "=+-@\t\r" and not NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
