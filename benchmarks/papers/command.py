"""What the experiments' commands share: their options, and how results are shown."""

import argparse
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from benchmarks import data
from benchmarks.speed.timing import print_table
from polytask import Dataset, compare
from polytask.model_selection import Comparison

Options = argparse.Namespace
Loaders = Mapping[str, Callable[[Path], Dataset]]


def main(description: str | None, parts: Mapping[str, Callable[[Options], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="further data sets, in any format that polytask reads")
    add("--target", help="the target columns of those files, where the format does not mark them")
    add("--task", help="their task column, for the long layout")
    add("--parts", nargs="+", choices=list(parts), default=list(parts))
    add("--sets", nargs="*", help="run only these of the built-in data sets")
    add("--methods", nargs="+", help="run only these methods, named as in the tables")
    add("--repeats", type=int, default=5, help="the number of splits")
    add("--train-size", type=float, help="a share of the rows, in place of the usual size")
    add("--data", type=Path, default=data.DEFAULT_FOLDER, help="the folder of the built-in sets")
    add("--out", type=Path, default=Path("build/papers"), help="for figures and finished trials")
    add("--jobs", type=int, default=1)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        print(f"## {name}\n", flush=True)
        parts[name](options)


def load(options: Options, loaders: Loaders) -> dict[str, Dataset]:
    """The chosen built-in sets, then the user's."""
    chosen = [name for name in loaders if options.sets is None or name in options.sets]
    return {name: loaders[name](options.data) for name in chosen} | {
        path.name: data.read(path, target=options.target, task=options.task)
        for path in options.files
    }


def chosen(options: Options, models: Mapping[str, Any]) -> dict[str, Any]:
    """The models that `--methods` names. It may spell IteM² as IteM2, and in any case."""
    if options.methods is None:
        return dict(models)
    wanted = set(map(_plain, options.methods))
    found = {name: model for name, model in models.items() if _plain(name) in wanted}
    if len(found) < len(wanted):
        raise SystemExit(f"This part's methods are {list(models)}. Choose the part with --parts.")
    return found


def run(options: Options, models: Mapping[str, Any], sets: Any, **protocol: Any) -> Comparison:
    """Each method keeps its trials in a folder of its own, which can be deleted to rerun it."""
    settings = {"n_repeats": options.repeats, "baselines": False, "n_jobs": options.jobs} | protocol
    if options.train_size is not None:
        settings["train_size"] = options.train_size
    trials = options.out / "trials"
    return joined(
        [
            compare({name: model}, sets, checkpoint=trials / _plain(name), **settings)
            for name, model in chosen(options, models).items()
        ]
    )


def joined(parts: list[Comparison]) -> Comparison:
    """Of other methods on the same splits, or of other data sets."""
    tables = {
        table: pd.concat([getattr(part, table) for part in parts], ignore_index=True)
        for table in ("scores", "task_scores", "fits")
    }
    types = {name: kind for part in parts for name, kind in part.model_types.items()}
    return replace(parts[0], model_types=types, **tables)


def _plain(name: str) -> str:
    return re.sub(r"\W+", "-", unicodedata.normalize("NFKC", name).lower())


def show(result: Comparison, form: str = ".3f", scale: float = 1.0) -> None:
    """A table for each metric, of means and standard deviations over the splits."""
    for metric, table in result.summary.groupby("metric", sort=False):
        rows = [
            [name, *(f"{scale * r.mean:{form}} ± {scale * r.std:{form}}" for r in own.itertuples())]
            for name, own in table.groupby("dataset", sort=False)
        ]
        print_table([metric, *table["model"].unique()], rows)
    seconds = result.fits.groupby("model", sort=False)["seconds"].sum().round()
    print(f"Seconds of all fits: {seconds.to_dict()}\n", flush=True)
    short = result.fits[~result.fits["converged"]].groupby("model").size()
    if len(short):
        print(f"Searches with a fit that stopped short: {short.to_dict()}\n", flush=True)


def save(options: Options, figure: Figure, name: str) -> None:
    figure.savefig(options.out / f"{name}.png", dpi=110)
    print(f"Wrote {options.out / name}.png\n", flush=True)
