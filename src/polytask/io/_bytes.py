"""From a path to bytes and text, and from bytes to a path."""

import gzip
import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from charset_normalizer import from_bytes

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
        raise ValueError(f"This is not text in {expected}. Name its encoding with --encoding.")
    return str(min(fits, key=lambda fit: fit.encoding == "cp1252"))


@contextmanager
def library_errors(form: str) -> Iterator[None]:
    """Parsers report damage with exceptions of any class; users get a ValueError."""
    try:
        yield
    except _limits.LimitError:
        raise
    except Exception as error:
        raise ValueError(f"Cannot be read as {form}; it may be damaged ({error}).") from error


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"This needs an extra: pip install 'polytask[{extra}]'.") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` once it is all on disk, or never."""
    target = Path(path)
    if target.is_char_device() or target.is_fifo():  # Such as /dev/stdout: nothing to replace.
        with target.open("wb") as device:
            yield device
        return
    target = target.resolve()
    draft = target.with_name(f".polytask-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
