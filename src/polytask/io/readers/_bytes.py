"""From a path to bytes, and from bytes to text."""

import gzip
import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TextIO

from polytask._errors import InputError
from polytask.io.readers._limits import LimitError, check_bytes

BLOCK = 2**20
_USUAL = ["utf-8", "cp1252"]  # Tried in this order, where there is no byte-order mark.

# It prints that it has replaced characters, but only its name for the encoding is used.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The content, in a stream that can be read more than once."""
    compressed = path.suffix.lower() == ".gz"
    with path.open("rb") as stream:
        if stream.seekable() and not compressed:
            check_bytes(path.stat().st_size)
            yield stream
            return
        with TemporaryFile() as copy:
            content = gzip.GzipFile(fileobj=stream) if compressed else stream
            with library_errors("gzip"):
                while block := content.read(BLOCK):
                    copy.write(block)
                    check_bytes(copy.tell())
            copy.seek(0)
            yield copy


def open_text(stream: IO[bytes], encoding: str | None) -> TextIO:
    from bs4 import UnicodeDammit

    encoding = encoding or UnicodeDammit(stream.read(), user_encodings=_USUAL).original_encoding
    return rewound(io.TextIOWrapper(stream, encoding))


@contextmanager
def as_utf8(text: TextIO) -> Iterator[IO[bytes]]:
    """pandas' parser works on this encoding, and is far quicker if given its bytes."""
    if rewound(text).encoding == "utf-8":
        yield text.buffer
        return
    with TemporaryFile() as copy:
        while block := text.read(BLOCK):
            copy.write(block.encode())
        yield copy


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
