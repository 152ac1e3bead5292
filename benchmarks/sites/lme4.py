"""R's lme4 as a peer. It needs `Rscript`, with the package installed."""

import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd


def fit(
    X: pd.DataFrame, y: np.ndarray, *, varying: Sequence[str], classify: bool, limit: float
) -> tuple[np.ndarray, float] | None:
    """Fit `y ~ all features + (varying | task)` to the rows whose y is not NaN.

    Each column named `group_…` is no feature, and has a random intercept.

    Gives the predictions for the other rows (the fixed effects if there are none) and the seconds
    of the fit alone, or None if it fails or passes the limit in seconds.
    """
    groups = [name for name in X if name.startswith("group_")]
    names = {name: f"x{j}" for j, name in enumerate(X.columns.drop(["task", *groups]))}
    slopes = " + ".join(["1", *(names[name] for name in varying)])
    formula = f"y ~ {' + '.join(names.values())} + ({slopes} | task)"
    formula += "".join(f" + (1 | {name})" for name in groups)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        X.rename(columns=names).assign(y=y).to_csv(path, index=False, na_rep="NA")
        request = (path, formula, "binomial" if classify else "gaussian", limit)
        print(*request, sep="\t", file=_server().stdin, flush=True)
        seconds = _server().stdout.readline().strip()
        return None if seconds == "NA" else (np.loadtxt(path), float(seconds))


@cache
def _server() -> subprocess.Popen:
    command = ["Rscript", Path(__file__).with_suffix(".R")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
