"""Time against other mixed models, and growth with the data: python -m benchmarks.sites.speed"""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.data import DEFAULT_FOLDER
from benchmarks.sites import lme4, tables
from benchmarks.speed.timing import Job, median_seconds, peak_megabytes, print_table
from polytask import HierarchicalClassifier, HierarchicalRegressor

SLOPES = [f"x{j}" for j in range(5)]
# Rows and tasks: a base, ten times the rows, and ten times the tasks at the same size of task.
GROWTH = [(100_000, 10_000), (1_000_000, 10_000), (1_000_000, 100_000)]
# Rows, tasks and correlated effects.
SHAPES = [(size * tasks, tasks, k) for size in (10, 30) for tasks in (1000, 10_000) for k in (3, 6)]
SHAPES += [(200_000, 1000, 6)]


def generate(
    n_rows: int, n_tasks: int, classify: bool = False, k: int = 6
) -> tuple[pd.DataFrame, np.ndarray]:
    """An intercept and k − 1 slopes that vary by task, with correlations of 0.4."""
    rng = np.random.default_rng(0)
    task, features = rng.integers(n_tasks, size=n_rows), rng.normal(size=(n_rows, k - 1))
    coef = rng.multivariate_normal(np.linspace(1, -1, k), 0.1 + 0.15 * np.eye(k), n_tasks)[task]
    scores = coef[:, 0] + (coef[:, 1:] * features).sum(axis=1)
    y = rng.binomial(1, expit(scores)) if classify else rng.normal(scores)
    return pd.DataFrame(features, columns=SLOPES[: k - 1]).assign(task=task), y


def against_lme4(
    name: str, X: pd.DataFrame, y: np.ndarray, varying: list[str], classify: bool
) -> Iterator[tuple]:
    """lme4 runs once, and its time leaves out starting R and reading the file."""
    kind = HierarchicalClassifier if classify else HierarchicalRegressor
    same = kind(task_column="task", covariates="all", varying=varying, covariance="full")
    models = {"the same model": same, "defaults": kind(task_column="task")}
    ours = median_seconds({key: partial(model.fit, X, y) for key, model in models.items()})
    result = lme4.fit(X, y, varying=varying, classify=classify, limit=3600)
    if result is None:
        raise RuntimeError(f"lme4 failed on {name}.")
    effects, seconds = result
    difference = np.abs(same.effects()["estimate"] - effects).max()
    for key, own in ours.items():
        shown = f"{difference:.0e}" if models[key] is same else ""
        yield name, "lme4", seconds, key, own, seconds / own, shown


def generated(folder: Path) -> Iterator[tuple]:
    return against_lme4("200,000 rows", *generate(200_000, 1000), SLOPES, classify=False)


def verbagg(folder: Path) -> Iterator[tuple]:
    """Every feature that varies within a respondent has a random slope."""
    X, y = tables.load(folder, "verbagg", drop_first=True)
    features = X.drop(columns="task")
    X = ((features - features.mean()) / features.std()).assign(task=X["task"])
    within = X.groupby("task").nunique().max() > 1
    return against_lme4("verbagg", X, y, list(within.index[within]), classify=True)


def gpboost(folder: Path) -> Iterator[tuple]:
    import gpboost as gpb

    X, y = generate(200_000, 1000)
    slopes, peers = X[SLOPES].to_numpy(), []

    def peer() -> None:
        model = gpb.GPModel(
            group_data=X["task"].to_numpy(),
            group_rand_coef_data=slopes,
            ind_effect_group_rand_coef=[1] * 5,
            num_parallel_threads=1,
        )
        peers.append(model.fit(y=y, X=np.column_stack([np.ones(len(y)), slopes])))

    same = HierarchicalRegressor(task_column="task", covariates="all", covariance="diagonal")
    seconds = median_seconds({"peer": peer, "ours": partial(same.fit, X, y)}, repeats=3)
    effects = np.atleast_2d(peers[-1].get_coef())[0]
    difference = f"{np.abs(same.effects()['estimate'] - effects).max():.0e}"
    theirs, ours = seconds.values()
    yield "200,000 rows", "GPBoost", theirs, "the same model", ours, theirs / ours, difference


def _insteval(folder: Path) -> tuple[pd.DataFrame, np.ndarray, HierarchicalRegressor]:
    """All 73,421 ratings, with a random intercept for students, lecturers and departments."""
    X = pd.read_csv(folder / "studies" / "insteval-whole.csv.gz")
    X = X.rename(columns={"s": "task", "d": "group_d", "dept": "group_dept"})
    y, groups = X.pop("y").to_numpy(float), ["group_d", "group_dept"]
    options = {"covariates": "all", "varying": [], "covariance": "full"}
    return X, y, HierarchicalRegressor(task_column="task", group_columns=groups, **options)


def insteval(folder: Path) -> Iterator[tuple]:
    X, y, same = _insteval(folder)
    job = partial(same.fit, X, y)
    ours = median_seconds({"ours": job}, repeats=3)["ours"]
    name = f"InstEval ({peak_megabytes(job):.0f} MB)"
    effects, seconds = lme4.fit(X, y, varying=[], classify=False, limit=3600)
    difference = f"{np.abs(same.effects()['estimate'] - effects).max():.0e}"
    yield name, "lme4", seconds, "the same model", ours, seconds / ours, difference


def same_criterion(name: str, peer: str, theirs: Callable[[], float], ours: Job) -> tuple:
    """`theirs` fits, and gives its REML criterion. Lower is better."""
    found = {}
    jobs = {"peer": lambda: found.update(peer=theirs()), "ours": lambda: found.update(ours=ours())}
    slow, quick = median_seconds(jobs, repeats=3).values()
    difference = f"criterion: {found['ours'].objective_ - found['peer']:+.1g}"
    return name, peer, slow, "the same model", quick, slow / quick, difference


def correlated_effects(folder: Path) -> Iterator[tuple]:
    import mixedlm_rs

    def criterion(table: pd.DataFrame, terms: str) -> float:
        return (
            -2 * mixedlm_rs.mixedlm(f"y {terms}", table, groups="task", re_formula=terms).fit().llf
        )

    same = HierarchicalRegressor(task_column="task", covariates="all", covariance="full")
    for n_rows, n_tasks, k in SHAPES:
        X, y = generate(n_rows, n_tasks, k=k)
        theirs = partial(criterion, X.assign(y=y), "~ " + " + ".join(SLOPES[: k - 1]))
        name = f"{n_rows:,} rows, {n_tasks:,} tasks, {k} effects"
        yield same_criterion(name, "mixedlm-rs", theirs, partial(same.fit, X, y))


def crossed_groupings(folder: Path) -> Iterator[tuple]:
    import mixedlm

    X, y, same = _insteval(folder)
    terms = (f"(1 | {c})" if c.startswith(("task", "group_")) else c for c in X)
    fit = partial(mixedlm.lmer, "y ~ " + " + ".join(terms), X.assign(y=y))
    yield same_criterion("InstEval", "mixedlm", lambda: fit().deviance, partial(same.fit, X, y))


def growth(classify: bool) -> Iterator[tuple]:
    model = (HierarchicalClassifier if classify else HierarchicalRegressor)(task_column="task")
    # The logistic loss goes back to the rows in every step, so it gets a tenth of the data.
    sizes = [(n // 10, tasks // 10) for n, tasks in GROWTH] if classify else GROWTH
    jobs = {str(size): partial(model.fit, *generate(*size, classify)) for size in sizes}
    seconds = list(median_seconds(jobs, repeats=3).values())
    memory = [peak_megabytes(job) for job in jobs.values()]
    for (n_rows, n_tasks), time, peak in zip(sizes, seconds, memory, strict=True):
        size = f"{n_rows:,}", f"{n_tasks:,}"
        yield model.loss, *size, time, time / seconds[0], peak, peak / memory[0]


PEERS: dict[str, Callable[[Path], Iterator[tuple]]] = {
    "mixedlm-rs": correlated_effects,
    "mixedlm": crossed_groupings,
    "lme4": generated,
    "glmer": verbagg,
    "insteval": insteval,
    "gpboost": gpboost,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*PEERS, "growth"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="it holds sites/")
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"  # For the peers that are written in Rust.
    if peers := [PEERS[part] for part in options.parts if part in PEERS]:
        header = ["data", "peer", "its seconds", "ours", "seconds", "ratio", "effects differ by"]
        print_table(header, (row for peer in peers for row in peer(options.data)))
    if "growth" in options.parts:
        header = ["loss", "rows", "tasks", "seconds", "ratio", "MB", "ratio"]
        print_table(header, (row for classify in (False, True) for row in growth(classify)))


if __name__ == "__main__":
    main()
