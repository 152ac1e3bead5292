"""Reading clean CSV files of 200 MB, beside `pandas.read_csv`."""

import csv
import multiprocessing
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.speed.timing import median_seconds, peak_megabytes, print_table
from polytask.io import read

SIZE = 200e6
_RNG = np.random.default_rng(0)


def _numbers(n_rows: int, n_columns: int) -> pd.DataFrame:
    return pd.DataFrame(_RNG.normal(size=(n_rows, n_columns))).add_prefix("x")


def _study(n_rows: int) -> pd.DataFrame:
    """Whole numbers, categories and blanks, as a register of patients has them."""
    frame = _numbers(n_rows, 8).round(2).mask(_RNG.random((n_rows, 8)) < 0.1)
    for j in range(4):
        frame[f"count{j}"] = _RNG.poisson(20, n_rows)
        frame[f"kind{j}"] = _RNG.choice(["low", "middle", "high", "rare, other", ""], n_rows)
    return frame


_FROM_R = "27 numbers and row names, as R writes them on Windows"
TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "27 numbers of 4 decimals": lambda: _numbers(10_000, 27).round(4),
    "27 numbers of 17 digits": lambda: _numbers(10_000, 27),
    "3 numbers": lambda: _numbers(100_000, 3).round(4),
    "20,000 numbers": lambda: _numbers(20, 20_000).round(4),
    "numbers, text and blanks": lambda: _study(10_000),
    _FROM_R: lambda: _numbers(10_000, 27).round(4),
}


def run(folder: Path) -> None:
    header = ["columns", "pandas, s", "time / pandas'", "pandas, MB", "memory / pandas'"]
    print_table(header, map(measure, TABLES))


def measure(name: str, repeats: int = 3) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_table(name, path)
        jobs = {
            "theirs": partial(pd.read_csv, path),
            "ours": partial(read, path, target="x0", task="site"),
        }
        seconds = median_seconds(jobs, repeats=repeats, warm_up=False)
        # A new process for each, since one that has read a file keeps memory for the next.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            base, own = (pool.apply(_memory, (job,)) for job in jobs.values())
    return [name, seconds["theirs"], seconds["ours"] / seconds["theirs"], base, own / base]


def write_table(name: str, path: Path) -> None:
    frame = TABLES[name]()
    frame["site"] = _RNG.choice(["Bern", "Zürich", "Genève"], len(frame))
    quoting = csv.QUOTE_NONNUMERIC if name == _FROM_R else csv.QUOTE_MINIMAL
    header, *rows = frame.to_csv(index=False, quoting=quoting).splitlines()
    rows *= round(SIZE / sum(len(row) + 1 for row in rows))
    if name == _FROM_R:
        header, rows = f'"",{header}', [f'"P{i}",{row}' for i, row in enumerate(rows)]
    with path.open("w", encoding="utf-8", newline="\r\n" if name == _FROM_R else "\n") as file:
        file.writelines(f"{line}\n" for line in (header, *rows))


def _memory(job: Callable[[], Any]) -> float:
    """Of this module, so that each new process has made the same imports beforehand."""
    return peak_megabytes(job)
