"""Which reader a file needs."""

import errno
import os
import re
from itertools import islice
from pathlib import Path

import numpy as np

from polytask._errors import InputError
from polytask._files import file_title as file_title
from polytask._files import is_parquet as is_parquet
from polytask._files import uncompressed
from polytask.io._arff import read_arff
from polytask.io._bytes import decode, read_bytes
from polytask.io._delimited import read_delimited, text_lines
from polytask.io._excel import read_excel
from polytask.io._libsvm import read_libsvm
from polytask.io._mat import read_mat
from polytask.io._parquet import read_parquet
from polytask.io._source import Options, Source

_LIBSVM_ROW = re.compile(r"[-+.0-9]*+(?:, ?[0-9]++)*+(?:\s*+[0-9]++:[-+.0-9eE]++)++")


def read_source(path: Path, options: Options) -> Source:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    try:
        source = _read(path, options)
        if not len(source.lines) or not source.names:
            raise InputError("There are no rows of data.")
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    source.file = str(path)
    source.notices = [f"{path}: {notice}" for notice in source.notices]
    if source.matrix is not None and np.isinf(source.matrix.data).any():
        entry = np.isinf(source.matrix.data).argmax()
        row = np.searchsorted(source.matrix.indptr, entry, side="right") - 1
        raise InputError(f"{source.where(int(row))}: a value is infinite.")
    return source


def _read(path: Path, options: Options) -> Source:
    if is_parquet(path):
        return read_parquet(path)
    content, suffix = read_bytes(path), uncompressed(path).suffix.lower()
    if suffix == ".mat":
        return read_mat(content, options)
    if suffix in (".xlsx", ".xlsm"):
        return read_excel(content, options)
    if suffix in (".xls", ".ods") or b"\0\0\0" in content[:1024]:
        raise InputError("This format is not read. Save the data as .xlsx or .csv.")
    text = decode(content, options.encoding)
    del content
    if suffix not in (".csv", ".tsv", ".arff", ".svm", ".libsvm"):
        suffix = _suffix_by_content(text)
    if suffix == ".arff":
        return read_arff(text, path, options)
    if suffix in (".svm", ".libsvm"):
        return read_libsvm(text, options)
    return read_delimited(text, options)


def _suffix_by_content(text: str) -> str:
    """For names such as .txt and .data, which say nothing."""
    lines = (line.strip() for line in text_lines(text))
    first = list(islice((line for line in lines if line and line[0] not in "%#"), 2))
    if first and first[0].lower().startswith("@relation"):
        return ".arff"
    has_header = first and re.search("[A-DF-Za-df-z]", first[0])
    return ".svm" if not has_header and any(map(_LIBSVM_ROW.fullmatch, first)) else ".csv"
