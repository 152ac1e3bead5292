"""What the command says on standard error: notices, warnings, progress and errors."""

import codecs
import itertools
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from polytask._errors import InputError

PROGRESS_SECONDS = 10
_PACKAGE = Path(__file__).parent.parent
_FRAME = re.compile(r'File "(.+)", line \d+, in .+(?:\n    (.+))?')
_PLAIN_SIGNS = {"−": "-", "–": "-", "×": "x", "²": "2", "±": "+/-", "≤": "<=", "≥": ">="}
# The library names its own arguments in backticks.
_ARGUMENT = re.compile(
    r"`(categorical|cells|covariates|decimal|drop|encoding|features|group|header|holdout|id|labels"
    r"|part|prefix|scoring|sheet|stack|target|task|transpose|views)(?:=([^`]*))?`"
)
# Advice for Python, and what the command's user can do instead. A quoted name is the user's own.
_ADVICE: dict[str, Any] = {
    r"(?<![\w'\"])(?:Set )?(standardize|unseen|covariance|loss|fit_intercept|solver)="
    r"(?:'(\w+)'|(True|False))": lambda found: (
        "Give " * found[0].startswith("Set") + f"--set {found[1]}={found[2] or found[3].lower()}"
    ),
    r"Use CASO\w+ or MultiTask\w+,": "Use --model caso or --model graph,",
    r"Raise (the estimator's )?max_iter( or tol)?": r"With --set, raise max_iter\2",
    r"; see (cv_results_\['converged'\]|the result's `fits`)": "",
    r"needs a task_column": "needs --task",
}


class Messages:
    """One run's notices, each of which is shown once, and whether the user asked to debug."""

    def __init__(self) -> None:
        self.debug = False
        self.notices: list[str] = []

    def tell(self, notice: str) -> None:
        notice = with_flags(notice)
        # A comparison repeats a fit's warnings, after the name of the data.
        if not any(f": {notice}".endswith(f": {told}") for told in self.notices):
            self.notices.append(notice)
            print(f"Note: {notice}", file=sys.stderr)

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Our own warnings become notices. Those of other libraries are for debugging."""
        codecs.register_error("polytask", _spell_plainly)
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="polytask")
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = self._show_warning  # type: ignore[assignment]
            yield

    def fail(self, error: Exception) -> int:
        """Say what went wrong, and give the exit status."""
        if self.debug:
            traceback.print_exception(error)
        message = _users_fault(error)
        if message is None:
            print(
                f"polytask has a bug: {type(error).__name__}: {error}\n"
                "Please report it, with the traceback that --debug shows.",
                file=sys.stderr,
            )
            return 1
        print(f"Error: {with_flags(message)}", file=sys.stderr)
        return 2

    def _show_warning(self, message: Any, category: Any, file: str, line: int, *_: Any) -> None:
        # `file` is that of whoever a warning blames, so look for who issued it.
        files = [Path(frame.filename) for frame in traceback.extract_stack()[:-1]]
        issuer = next(path for path in reversed(files) if "warnings" not in path.stem)
        if issubclass(category, UserWarning) and _is_ours(issuer):
            self.tell(str(message))
        elif self.debug:
            sys.stderr.write(warnings.formatwarning(message, category, file, line))


def tell(notices: Iterable[str]) -> None:
    for notice in notices:
        click.get_current_context().obj.tell(notice)


def told() -> list[str]:
    """This run's notices so far."""
    return list(click.get_current_context().obj.notices)


def with_flags(message: str) -> str:
    """The command's flags in place of the library's arguments."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "").strip("\"'")
        if name == "header":
            return "--no-header" if value == "False" else "--header"
        shown = "" if value in ("", "True") else " " + re.sub(r"[\[\]\"']", "", value)
        shown = shown.replace(" *", ' "*"')  # Or the shell would expand it.
        return f"--{'view' if name == 'views' else name}{shown}"

    for advice, instead in _ADVICE.items():
        message = re.sub(advice, instead, message)
    return _ARGUMENT.sub(flag, message)


@contextmanager
def working(title: str) -> Iterator[None]:
    """For work that has no steps to count: a spinner or, in a log, a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status(title):
            yield
        return
    done = threading.Event()

    def report() -> None:
        for seconds in itertools.count(PROGRESS_SECONDS, PROGRESS_SECONDS):
            if done.wait(PROGRESS_SECONDS):
                return
            print(f"{title}: {seconds} s so far", file=sys.stderr, flush=True)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _users_fault(error: Exception) -> str | None:
    """The message, or None for a bug."""
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}." if error.strerror else str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for these data."
    # The estimators refuse input with a plain ValueError, as scikit-learn's do. One that NumPy
    # raises in the midst of our code is no such refusal.
    file, code = _origin(error)
    on_purpose = _is_ours(file) and code.startswith("raise ")
    refusal = on_purpose and isinstance(error, ValueError | ImportError)
    return str(error) if refusal or isinstance(error, InputError) else None


def _origin(error: Exception) -> tuple[str, str]:
    """The file and the code that raised it. Of a worker's traceback, joblib keeps only the text."""
    parts = "".join(traceback.format_exception(error)).split("Traceback (most recent call last)")
    ends = [frames[-1] for frames in map(_FRAME.findall, parts) if frames]
    return next((end for end in reversed(ends) if Path(end[0]).parent.name != "joblib"), ends[-1])


def _is_ours(file: str | Path) -> bool:
    return Path(file).is_relative_to(_PACKAGE)


def _spell_plainly(error: Any) -> tuple[str, int]:
    """For an output whose encoding lacks a character: a plainer sign, or else its escape."""
    lacking = error.object[error.start : error.end]
    spelt = (_PLAIN_SIGNS.get(c) or c.encode("ascii", "backslashreplace").decode() for c in lacking)
    return "".join(spelt), error.end
