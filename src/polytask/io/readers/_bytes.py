"""From a path to bytes, and from bytes to text."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TextIO

import chardet

from polytask._errors import InputError
from polytask.io.readers import _limits
from polytask.io.readers._limits import MAX_BYTES, LimitError, check_bytes

BLOCK = 2**20
_MAX_INFLATION = 1032  # Of zlib.
_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZ": bz2, b"\xfd7": lzma}
# Given a further code page to choose from, chardet takes words such as café for that one's.
_USUAL = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1254"]
# A word in another script; UTF-8; or Polish, whose letters would be signs such as ³ inside a word.
_GARBLED = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|(?<=[a-ln-z\xea\xf3])[\xb3\xb9\xbf][a-z]"
)


@contextmanager
def open_bytes(path: Path, *, may_be_packed: bool = False) -> Iterator[IO[bytes]]:
    """The content, in a stream that can be read more than once. R packs files under any name."""
    with path.open("rb") as stream:
        packer = _PACKERS.get(stream.peek()[:2]) if may_be_packed else None
        packer = gzip if path.suffix.lower() == ".gz" else packer
        if stream.seekable() and not packer:
            check_bytes(path.stat().st_size)
            yield stream
            return
        with TemporaryFile() as copy:
            content = packer.open(stream) if packer else stream
            with library_errors("compressed data"):
                while block := content.read(BLOCK):
                    copy.write(block)
                    check_bytes(copy.tell())
            copy.seek(0)
            yield copy


def open_text(stream: IO[bytes], encoding: str | None) -> TextIO:
    content = b"" if encoding else stream.read()
    if not content.isascii() or b"\0" in content[:2]:  # Plain text is spared the search.
        found = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_USUAL)
        encoding = found["encoding"]
        if not str(encoding).lower().startswith("utf") and _GARBLED.search(content):
            raise UnicodeError("it is in another code page, or in more than one encoding")
    return rewound(io.TextIOWrapper(stream, encoding or "utf-8"))


def rewound(text: TextIO) -> TextIO:
    """At its start, but past any byte-order mark."""
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


@contextmanager
def library_errors(form: str) -> Iterator[None]:
    """Parsers report damage with exceptions of any class; users get an InputError."""
    try:
        yield
    except LimitError:
        raise
    except Exception as error:
        raise InputError(f"Cannot be read as {form}; it may be damaged ({error}).") from error


def load_isolated(form: str, content: bytes, *loader: str) -> Any:
    """In a process of its own, with no more memory than the content could inflate to."""
    memory = 2**30 + 3 * min(_MAX_INFLATION * len(content), _limits.MAX_BYTES)
    script = Path(__file__).with_name("_isolated.py")
    with library_errors(form):
        process = subprocess.run(
            [sys.executable, "-P", script, str(memory), str(_limits.MAX_CELLS), *loader],
            input=content,
            capture_output=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread would reserve memory.
            timeout=60 + len(content) / 1e4,  # A damaged file can also make a library loop.
            check=False,
        )
        if process.returncode:
            fault = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            beyond = "it declares sizes beyond the limit" * ("MemoryError" in fault)
            advice = "; try `encoding`" * ("encoding" in fault or "UnicodeDecodeError" in fault)
            raise ValueError(beyond or (fault or "its reader crashed") + advice)
        return pickle.loads(process.stdout)
