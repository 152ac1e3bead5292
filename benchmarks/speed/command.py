"""What `polytask fit` costs beyond its model's own fit, in time and in memory.

Times are warm, on one thread, and leave out the reading of the file. Memory is the peak of a new
process with default jobs. Run it alone: python -m benchmarks.speed.command [time | memory]
"""

import contextlib
import io
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.base import clone

import polytask
from benchmarks.speed.timing import median_seconds, print_table
from polytask import datasets
from polytask.cli import main

PEAK = """
import atexit
from benchmarks.speed.timing import process_megabytes
from polytask.cli import main
atexit.register(lambda: print(process_megabytes()))
main()
"""


def cohorts(n_samples: int, n_genes: int) -> pd.DataFrame:
    """Twenty genes decide the class, and each cohort has its own levels of all genes."""
    rng, cohort = np.random.default_rng(0), np.arange(n_samples) % 5
    genes = rng.normal(size=(n_samples, n_genes))
    ill = genes[:, :20].sum(axis=1) + rng.normal(size=n_samples) > 0
    genes += 8 + rng.normal(size=(5, n_genes))[cohort] / 2
    return pd.DataFrame(genes.round(3)).add_prefix("gene").assign(site=cohort, y=ill)


def command(*arguments: object) -> None:
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            main([*map(str, arguments)])
    except SystemExit as end:
        if end.code:
            raise RuntimeError(said.getvalue()) from None


def cases() -> list[tuple[str, pd.DataFrame, str]]:
    stays = [datasets.make_hospital_stays(n_hospitals=count) for count in (500, 15)]
    many, few = (own.X.rename(columns={"hospital": "site"}).assign(y=own.y) for own in stays)
    digits = datasets.load_multiview_digits()
    digits = digits.X.assign(y=digits.y.map("d{:.0f}".format))[:300]
    models = "hierarchical", "ridge", "l21", "agile", "caso"
    return [
        ("6,000 patients in 500 hospitals", many, "ensemble"),
        *(("the same", many, model) for model in models),
        (f"{len(few)} patients in 15 hospitals", few, "ensemble"),
        *(("the same", few, model) for model in models),
        ("300 digits, 136 features", digits, "ensemble"),
        ("150 samples of 2,000 genes", cohorts(150, 2000), "ensemble"),
    ]


def times(folder: Path) -> None:
    path, out = folder / "table.csv", folder / "model"

    def measured(title: str, table: pd.DataFrame, name: str) -> list[object]:
        table.to_csv(path, index=False)
        task = "site" if "site" in table else None
        line = ["fit", path, "--target", "y", "--model", name, "--jobs", 1, "--out", out]
        fit = partial(command, *line, *["--task", task] * bool(task))
        with_report = partial(fit, "--report", folder / "report.html")
        with_report()  # It warms up the other jobs too.
        read = partial(polytask.io.read, path, target="y", task=task)
        data, model = read(), clone(polytask.load(out))
        jobs = {"read": read, "own": partial(model.fit, data.X, data.y)}
        seconds = median_seconds(
            jobs | {"fit": fit, "report": with_report}, repeats=5, warm_up=False
        )
        ratios = [(seconds[job] - seconds["read"]) / seconds["own"] for job in ("fit", "report")]
        return [title, name, seconds["own"], *ratios]

    header = ["data", "model", "its own fit, s", "`polytask fit` over that", "with `--report`"]
    print_table(header, (measured(*case) for case in cases()))


def memory(folder: Path) -> None:
    cohorts(300, 20_000).to_csv(path := folder / "genes.csv", index=False)
    line = ["fit", path, "--target", "y", "--task", "site", "--out", folder / "model"]
    line += ["--report", folder / "report.html"]
    peak = subprocess.check_output([sys.executable, "-c", PEAK, *line], text=True).split()[-1]
    print(f"300 samples of 20,000 genes in five cohorts, with a report: {float(peak):,.0f} MB\n")


def run(_: Path | None = None, parts: tuple[str, ...] = ()) -> None:
    with TemporaryDirectory() as folder:
        for part in parts or ("time", "memory"):
            {"time": times, "memory": memory}[part](Path(folder))


if __name__ == "__main__":
    run(parts=tuple(sys.argv[1:]))
