"""How a default file moves intervals and updates: python -m benchmarks.sites.saved"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polytask
from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import tables
from benchmarks.speed.timing import print_table


def fitted(split: tables.Split) -> Any:
    kind = polytask.HierarchicalClassifier if split.classify else polytask.HierarchicalRegressor
    groups = [name for name in split.X if name.startswith("group_")]
    return kind(task_column="task", group_columns=groups).fit(*split.training)


def figures(model: Any, split: tables.Split) -> dict[str, float]:
    """Percentages. The update takes every other test row, and is scored on the rest."""
    with tempfile.TemporaryDirectory() as folder:
        polytask.save(model, Path(folder) / "model")
        both = model, polytask.load(Path(folder) / "model")
    (X, y), found = split.test, {}
    ends = [own.predict_interval(X) for own in both]
    widths = {
        "rows": [np.diff(own).ravel() for own in ends],
        "unseen": [np.diff(own.predict_interval(X[::10].assign(task=-1))).ravel() for own in both],
        "task effects": [own.task_effects().std_error.to_numpy() for own in both],
    }
    for name, (before, after) in widths.items():
        found[f"{name}: mean"] = 100 * np.nanmean(after / before - 1)
        found[f"{name}: absolute"] = 100 * np.nanmean(np.abs(after / before - 1))
    for name, own, (lower, upper) in zip(("before", "after"), both, np.array(ends).mT, strict=True):
        covered = np.mean((lower <= y) & (y <= upper))
        found[f"coverage {name}"] = np.nan if split.classify else 100 * covered
        updated, rest = own.update(X[::2], y[::2]), split.train.copy()
        rest[np.flatnonzero(~split.train)[::2]] = True
        predicted = (
            updated.predict_proba(X[1::2])[:, 1] if split.classify else updated.predict(X[1::2])
        )
        found[f"update {name}"] = 100 * replace(split, train=rest).score(predicted)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="it holds sites/")
    parser.add_argument("--seed", type=int, default=0, help="of the splits")
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", UserWarning)
    for name in tables.SHARES | tables.STUDIES:
        split = tables.split(options.data, name, options.seed, raw=True)
        rows[name] = figures(fitted(split), split)
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print_table(["", *table], table.reset_index().to_numpy().tolist())


if __name__ == "__main__":
    main()
