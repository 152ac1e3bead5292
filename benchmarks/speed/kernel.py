"""The sparse kernel's vector instructions, and its rate beside the memory's."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from numba import njit

from benchmarks.data import science
from benchmarks.speed.timing import median_seconds, print_table
from polytask import CASOClassifier
from polytask._numerics import panels
from polytask._numerics.layout import LANES, Compressed


def run(folder: Path) -> None:
    data, model = science(folder), CASOClassifier(fit_intercept=False)
    design = model._read(data.X, data.y, None).problem.design
    coef, values = np.ones((design.n_tasks, design.n_features)), np.ones(data.y.shape)
    large = np.ones(2**26)
    jobs = {
        "gather": lambda: design.scores(coef),
        "scatter": lambda: design.combine(values),
        "memory": lambda: large @ large,
    }
    seconds = median_seconds(jobs, repeats=9)

    # A visit to a non-zero reads its value and index, and reads or also writes a line of weights.
    visits = design.matrix.nnz * -(-design.n_tasks // LANES)
    traffic = {"gather": 12 + 8 * LANES, "scatter": 12 + 16 * LANES}
    arguments = {"gather": panels.gather, "scatter": panels.scatter}
    rows = (
        [
            name,
            _vector_instructions(arguments[name], design._row_arrays),
            seconds[name] * 1e3,
            2 * design.matrix.nnz * design.n_tasks / seconds[name] / 1e9,
            visits * size / seconds[name] / 1e9,
        ]
        for name, size in traffic.items()
    )
    print_table(["loop", "packed multiply-adds", "ms for all of Science", "GFLOP/s", "GB/s"], rows)
    print(f"One core reads main memory at {large.nbytes / seconds['memory'] / 1e9:.3g} GB/s.\n")


def _vector_instructions(function: object, rows: Compressed) -> str:
    """For panels of eight tasks. Compiled anew, since cached code cannot be inspected."""

    @njit
    def caller(rows: Compressed, panel: np.ndarray, lanes: np.ndarray) -> None:
        function(rows, 0, panel, LANES, lanes)

    caller(rows, np.zeros(LANES * (int(rows[1].max()) + 1)), np.zeros(LANES))
    assembly = caller.inspect_asm(caller.signatures[0])
    found = Counter(re.findall(r"\b(v?fmadd)\d+pd\b.*%([xyz]mm)", assembly))
    return ", ".join(
        f"{count} `{name}…pd` on `{register}`" for (name, register), count in found.most_common()
    )
