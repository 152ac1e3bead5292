"""Time polytask beside its peers, and print the results as Markdown tables."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.data import DEFAULT_FOLDER

PARTS = [
    "caso",
    "agile",
    "agile_wide",
    "agile_sparse",
    "l21",
    "glmnet",
    "tuned",
    "jobs",
    "scaling",
    "processes",
    "choice",
    "reading",
    "startup",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of real data")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(sorted(unknown))}")
for part in options.parts or PARTS:
    print(f"## {part}\n", flush=True)
    import_module(f"benchmarks.speed.{part}").run(options.data)
