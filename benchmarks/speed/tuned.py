"""A default fit beside one fit at the strengths that it chose, on the tables of many outputs."""

from pathlib import Path
from statistics import geometric_mean

from sklearn.base import clone

import polytask
from benchmarks.outputs import TABLES, Split, split
from benchmarks.speed.timing import median_seconds, print_table

FAMILIES = {"AGILE": "AGILE", "cASO": "CASO", "L21": "MultiTask"}
STRENGTHS = ("alpha", "beta", "gamma", "n_components")


def seconds(family: str, data: Split) -> tuple[float, float]:
    """Of the default fit, and of the single one."""
    tuned = getattr(polytask, family + ("Regressor" if data.kind == "targets" else "Classifier"))()
    if hasattr(tuned, "views"):
        tuned.set_params(views="prefix")
    tuned.fit(data.X, data.y)
    prefix = "penalty__" * hasattr(tuned, "penalty")
    chosen = {prefix + n: getattr(tuned, f"{n}_") for n in STRENGTHS if hasattr(tuned, f"{n}_")}
    single = clone(tuned).set_params(standardize=tuned.standardize_, **chosen)
    jobs = {"tuned": tuned, "single": single}
    jobs = {name: lambda model=model: model.fit(data.X, data.y) for name, model in jobs.items()}
    times = median_seconds(jobs, repeats=3, warm_up=False)
    return times["tuned"], times["single"]


def run(folder: Path, seed: int = 0) -> None:
    table = {}
    for name in TABLES:
        data = split(folder, name, seed)
        pairs = (seconds(family, data) for family in FAMILIES.values())
        table[name] = [value for tuned, single in pairs for value in (tuned, tuned / single)]
    table["geometric mean"] = list(map(geometric_mean, zip(*table.values(), strict=True)))
    header = [f"{name}, {what}" for name in FAMILIES for what in ("s", "single fits")]
    print_table(["table", *header], ([name, *own] for name, own in table.items()))
