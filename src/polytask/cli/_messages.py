"""What the command says on standard error: notices, warnings and errors."""

import codecs
import re
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from polytask._errors import InputError
from polytask.cli._options import flag_for

_PLAIN_SIGNS = {"−": "-", "–": "-", "×": "x", "²": "2", "±": "+/-", "≤": "<=", "≥": ">="}
# The library names its own arguments in backticks. A name in quotes is the user's own.
_ARGUMENT = re.compile(r"""(?<![\w'"])`(\w+)(?:=([^`]*))?`""")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Control characters as their escapes, so that no name can steer a terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str, *, aside: bool = False) -> None:
    """The command's `print`. What is `aside` goes to standard error."""
    print(harmless(text).replace("\r", r"\r"), file=sys.stderr if aside else sys.stdout, flush=True)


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
            say(f"Note: {notice}", aside=True)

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
            say("".join(traceback.format_exception(error)).rstrip(), aside=True)
        if (message := _users_fault(error)) is not None:
            say(f"Error: {message}", aside=True)
            return 2
        say(f"polytask has a bug: {type(error).__name__}: {error}", aside=True)
        say("Please report it, with the traceback that --debug shows.", aside=True)
        return 1

    def _show_warning(self, message: Any, category: Any, file: str, line: int, *_: Any) -> None:
        # By name, since scikit-learn loads slowly.
        if category.__name__ in ("InputWarning", "ConvergenceWarning"):
            self.tell(str(message))
        elif self.debug:
            say(warnings.formatwarning(message, category, file, line).rstrip(), aside=True)


def tell(notices: Iterable[str]) -> None:
    for notice in notices:
        click.get_current_context().obj.tell(notice)


def with_flags(message: str) -> str:
    """The command's flags in place of the library's arguments."""

    def flag(match: re.Match[str]) -> str:
        own, value = flag_for(match[1]), re.sub(r"[\[\]\"']", "", match[2] or "")
        value = "none" if match[2] == "[]" else value
        if own.startswith("--set"):
            return f"{own}={value}" if value else match[1]
        if value in ("", "True", "False"):
            return own.replace("--", "--no-") if value == "False" else own
        return f'{own} "{value}"' if "*" in value else f"{own} {value}"  # A shell expands a star.

    return _ARGUMENT.sub(flag, message)


def _users_fault(error: Exception) -> str | None:
    """The message, or None for a bug."""
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}." if error.strerror else str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for these data."
    if not isinstance(error, InputError | ImportError):
        return None
    message = with_flags(str(error))
    if (name := getattr(error, "parameter", None)) and message.startswith(f"{name} "):
        return flag_for(name) + message.removeprefix(name)
    return message


def _spell_plainly(error: Any) -> tuple[str, int]:
    """For an output whose encoding lacks a character: a plainer sign, or else its escape."""
    lacking = error.object[error.start : error.end]
    spelt = (_PLAIN_SIGNS.get(c) or c.encode("ascii", "backslashreplace").decode() for c in lacking)
    return "".join(spelt), error.end
