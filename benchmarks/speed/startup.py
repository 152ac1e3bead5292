"""How soon the command answers, beside the time that Python takes to import scikit-learn.

Every figure is the wall time of a new process. Run it alone: python -m benchmarks.speed.startup
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.speed.timing import median_seconds, print_table

REFERENCE = "import sklearn.linear_model"
FITS = {
    "sites": "--target y --task site",
    "views": "--target y --drop site --view one=a,b --view two=c,sex",
    "cASO": "--target sick --task site --model caso",
}


def python(folder: str, *arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


def run(_: Path | None = None) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    table["site"], table["sex"] = rng.integers(10, size=200), rng.choice(["f", "m"], 200)
    y = table.a + rng.normal(size=200)
    with TemporaryDirectory() as folder:
        command = partial(python, folder, "-m", "polytask.cli")
        jobs = {REFERENCE: partial(python, folder, "-c", REFERENCE)}
        jobs["polytask --help"] = partial(command, "--help")
        jobs["polytask fit --help"] = partial(command, "fit", "--help")
        for name, options in FITS.items():
            target = {"sick": y > 0} if "sick" in options else {"y": y}
            table.assign(**target).to_csv(Path(folder, f"{name}.csv"), index=False)
            command("fit", f"{name}.csv", *options.split(), "--out", name)
            jobs[f"polytask predict, {name}"] = partial(command, "predict", name, f"{name}.csv")
        seconds = median_seconds(jobs, repeats=7)
    rows = [(name, value, value / seconds[REFERENCE]) for name, value in seconds.items()]
    print_table(["command", "seconds", "over the import"], rows)


if __name__ == "__main__":
    run()
