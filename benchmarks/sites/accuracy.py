"""Held-out scores on the tables of many sites: python -m benchmarks.sites.accuracy"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import tables
from benchmarks.sites.models import MODELS
from benchmarks.speed.timing import print_table


def mean_score(model: str, table: str, options: argparse.Namespace) -> float:
    """Over the splits. It is NaN as soon as one fit does not finish."""
    scores = []
    for seed in options.seeds:
        path = options.cache / f"{model}.{table}.{seed}.txt"
        if model in options.again or not path.exists():
            split = tables.split(options.data, table, seed, raw=True)
            predicted = MODELS[model](split)
            path.write_text(str(np.nan if predicted is None else split.score(predicted)))
        scores.append(float(path.read_text()))
        if np.isnan(scores[-1]):
            break
    return float(np.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=list(MODELS))
    add("--tables", nargs="+", choices=[*tables.SHARES, *tables.STUDIES])
    add("--studies", action="store_true", help="the tables of studies/, and not of sites/")
    add("--seeds", nargs="+", type=int, default=range(5), help="one for each split")
    add("--data", type=Path, default=DEFAULT_FOLDER, help="the folder that holds sites/")
    add("--cache", type=Path, default=Path("build/sites"), help="where finished scores are kept")
    add("--again", nargs="*", default=[], help="models to fit even if their scores are kept")
    options = parser.parse_args()
    options.tables = options.tables or list(tables.STUDIES if options.studies else tables.SHARES)
    usual = ["hierarchical", "lme4", "lme4-slopes", "lightgbm", "graph", "caso"]
    options.models = options.models or (
        ["groups-curves", "groups", "lme4"] if options.studies else usual
    )
    options.cache.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", message=".*one class")

    scores = pd.DataFrame(
        {m: {t: mean_score(m, t, options) for t in options.tables} for m in options.models}
    )
    scores.loc["mean"] = scores.mean(skipna=False)
    cells = scores.map(lambda score: "–" if np.isnan(score) else f"{score:.3f}")
    print_table(["table", *cells.columns], cells.itertuples())


if __name__ == "__main__":
    main()
