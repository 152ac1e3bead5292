"""From a path to bytes and text, and from bytes to a path."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from polytask._errors import InputError
from polytask._files import import_extra as import_extra
from polytask._files import replacing as replacing
from polytask.io import _limits


def read_bytes(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        _limits.check_bytes(path.stat().st_size)
        return path.read_bytes()
    with gzip.open(path) as stream, library_errors("gzip"):
        size = stream.seek(_limits.MAX_BYTES + 1)  # Decompresses, but keeps nothing.
        stream.seek(0)
        content = stream.read() if size <= _limits.MAX_BYTES else b""
    _limits.check_bytes(size)
    return content


def decode(content: bytes, encoding: str | None) -> str:
    """By the first encoding that fits. The library's own ranking is for prose, not for tables."""
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    fits = from_bytes(
        content, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    if not fits:
        expected = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"This is not text in {expected}. Name its encoding with --encoding.")
    return str(min(fits, key=lambda fit: fit.encoding == "cp1252"))


@contextmanager
def library_errors(form: str) -> Iterator[None]:
    """Parsers report damage with exceptions of any class; users get a ValueError."""
    try:
        yield
    except _limits.LimitError:
        raise
    except Exception as error:
        raise InputError(f"Cannot be read as {form}; it may be damaged ({error}).") from error
