"""Generated patients, and a search of a model file for them that knows nothing of its classes."""

import io
import json
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

BITS = [f"bit{j}" for j in range(32)]
AMOUNTS = ["age", "income", "dose", "biopsy"]


@dataclass
class Patients:
    X: pd.DataFrame
    y: pd.Series
    marked: list  # The rows that a file is likeliest to give away.


def at_sites(seed=0):
    """Row 0 is alone at its site. Row 9 alone has a diagnosis, 10 a dose, and 11 a biopsy."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(6), [1, 30, 35, 40, 50, 55])
    n = len(site)
    X = pd.DataFrame(rng.integers(2, size=(n, len(BITS))), columns=BITS).assign(
        age=rng.normal(50, 10, n),
        income=rng.normal(0, 1e4, n),
        dose=np.where(np.arange(n) == 10, rng.uniform(10, 20), 0.0),
        biopsy=np.where(np.arange(n) == 11, rng.uniform(10, 20), np.nan),
        dx=np.where(np.arange(n) == 9, "rare", rng.choice(["a", "b"], n)),
        site=site,
    )
    slopes = rng.normal(size=(6, len(BITS))) / 2 + rng.normal(size=len(BITS)) / 2
    y = ((X[BITS] - 0.5) * slopes[site]).sum(axis=1) + np.sin(X.age / 5) + rng.standard_t(3, n) / 3
    return Patients(X, y.rename("y"), [0, 9, 10])


def in_views(seed=0):
    """Fewer patients than features, in two views."""
    rng, n = np.random.default_rng(seed), 23
    X = pd.DataFrame(rng.integers(2, size=(n, len(BITS))), columns=BITS).add_prefix("mut__")
    X = X.join(pd.DataFrame(rng.normal(size=(n, 40))).add_prefix("lip__"))
    y = X.iloc[:, 30:35].sum(axis=1) - 1 + rng.normal(size=n) / 3
    return Patients(X, y.rename("y"), [])


def numbers_in(path):
    """By its place in the file, every array, list of numbers or single number."""
    with zipfile.ZipFile(path) as archive:

        def walk(node, place):
            if isinstance(node, dict) and node.get("type") == "array":
                array = np.load(io.BytesIO(archive.read(f"{node['index']}.npy")))
                if array.dtype.kind != "U":
                    yield place, array.astype(float)
            elif isinstance(node, dict):
                for key, child in node.items():
                    yield from walk(child, f"{place}/{node.get('class', '')}.{key}")
            elif isinstance(node, list) and all(isinstance(x, int | float) for x in node):
                yield place, np.array(node, dtype=float)
            elif isinstance(node, list):
                for position, child in enumerate(node):
                    yield from walk(child, f"{place}/{position}")
            elif isinstance(node, float):
                yield place, np.array(node)

        return dict(walk(json.loads(archive.read("model.json"))["model"], ""))


def leaks(path, patients):
    """What the file holds that is closer to the patients than a model should be."""
    X, n, found = patients.X, len(patients.X), []
    cells, bits = _telling_numbers(patients), X.filter(like="bit").to_numpy()[patients.marked]
    for place, array in numbers_in(path).items():
        values = np.abs(array[np.isfinite(array)])
        if n in array.shape:
            found.append(f"{place} has a value for each row")
        at = np.searchsorted(cells, values * (1 - 1e-11)).clip(max=len(cells) - 1)
        if np.isclose(cells[at], values, rtol=1e-11, atol=0).any():
            found.append(f"{place} holds a cell, or a sum by task")
        if array.ndim >= 1 and array.size and any(_spells(own, bits) for own in _vectors(array)):
            found.append(f"{place} points along a row")
        is_large = array.ndim == 2 and min(array.shape) >= n - 1 and max(array.shape) > n
        if is_large and n - 1 <= np.linalg.matrix_rank(np.nan_to_num(array)) <= n:
            found.append(f"{place} spans the rows")
    return found


def _telling_numbers(patients):
    X = patients.X
    table = X.filter(regex="|".join([*AMOUNTS, "lip__"])).assign(y=patients.y)
    known = [table, (table - table.mean()) / table.std(ddof=0)]
    if "site" in X:
        known = [*known, *(own.groupby(X.site).agg(["mean", "sum"]) for own in known)]
        known.append([table.dose.mean(), table.dose.std(), table.dose.std(ddof=0)])
        known[1] = known[1].drop(columns="dose")  # Standardised, it tells only the count.
        known[3] = known[3].drop(columns="dose", level=0)
    values = np.abs(np.concatenate(known, axis=None))
    return np.unique(values[values > 1e-6])


def _vectors(array):
    """Its rows and columns, those less their mean or median, and those of its products."""
    array = np.nan_to_num(array, posinf=0, neginf=0)
    for axis in range(array.ndim):
        rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
        if len(BITS) <= rows.shape[1] <= 200:
            yield from (rows, rows - rows.mean(axis=0), rows - np.median(rows, axis=0))
            yield from (rows.T @ rows, np.linalg.pinv(rows.T @ rows), rows[1:] - rows[:-1])


def _spells(vectors, bits):
    """Whether some values in a row are above zero just where a patient's bits are, or are not."""
    above = sliding_window_view(vectors > 1e-12 * np.abs(vectors).max(initial=0), len(BITS), axis=1)
    agreement = (2.0 * above - 1) @ (2.0 * bits - 1).T
    return bool((np.abs(agreement) >= len(BITS) - 2).any())
