"""Showing how many fits are done or, where none are planned, that work goes on."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from polytask._parameters import counted

_SECONDS_BETWEEN_LINES = 10.0


@dataclass
class Progress:
    planned: int = 0
    done: int = 0

    def advance(self, count: int = 1) -> None:
        self.done += count


@contextmanager
def shown_progress(title: str, verbose: int = 1) -> Iterator[Progress]:
    """Counts of fits, shown on standard error: as a bar on a terminal, else as occasional lines."""
    progress, finished = Progress(), threading.Event()
    show = _show_bar if verbose and sys.stderr.isatty() else _show_lines
    watcher = threading.Thread(target=show, args=(title, progress, finished))
    if verbose:
        watcher.start()
    try:
        yield progress
    finally:
        finished.set()
        if verbose:
            watcher.join()


def _show_bar(title: str, progress: Progress, finished: threading.Event) -> None:
    import rich.console  # `import polytask` loads no terminal library.
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True)) as bar:
        task, is_over = bar.add_task(title), False
        while not is_over:
            is_over = finished.wait(0.1)
            total = progress.planned or None
            bar.update(task, completed=progress.done, total=total)
        bar.live.transient = total is None  # It has nothing to show for the work.


def _show_lines(title: str, progress: Progress, finished: threading.Event) -> None:
    start = time.monotonic()
    while not finished.wait(_SECONDS_BETWEEN_LINES):
        seconds = f"{time.monotonic() - start:.0f} s"
        fits = f"{progress.done:,} of {counted(progress.planned, 'planned fit')}"
        state = f"{fits} done after {seconds}." if progress.planned else f"{seconds} so far."
        print(f"{title}: {state}", file=sys.stderr)
