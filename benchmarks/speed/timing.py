"""How every speed figure is taken: warm medians of interleaved runs, compared within one run."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

Job = Callable[[], Any]


def median_seconds(
    jobs: Mapping[str, Job], *, repeats: int = 5, threads: int = 1, warm_up: bool = True
) -> dict[str, float]:
    """Taking turns spreads any drift of the machine over all jobs alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    with threadpool_limits(threads):
        for job in jobs.values() if warm_up else ():
            job()
        for _ in range(repeats):
            for name, job in jobs.items():
                start = time.perf_counter()
                job()
                seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in seconds.items()}


def two_threads_over_one(job_for: Callable[[int], Job]) -> float:
    """The ratio of the times of the jobs for `n_jobs=2` and `n_jobs=1`."""
    seconds = median_seconds({str(n): job_for(n) for n in (1, 2)}, repeats=15, threads=2)
    return seconds["2"] / seconds["1"]


def peak_megabytes(job: Job) -> float:
    """How far the job raises resident memory, C libraries' included. Linux with glibc only."""
    import ctypes

    ctypes.CDLL("libc.so.6").malloc_trim(0)  # Else the job reuses freed pages unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = process_megabytes("VmRSS")
    job()
    return process_megabytes("VmHWM") - before


def process_megabytes(field: str = "VmHWM") -> float:
    """By default, the most resident memory that this process has held."""
    lines = Path(f"/proc/{os.getpid()}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, each row as soon as it is ready."""

    def show(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.3g}"

    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(show, row)) + " |", flush=True)
    print()
