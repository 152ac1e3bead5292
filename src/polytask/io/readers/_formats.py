"""Opening each file with the reader of its format."""

import errno
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import folded
from polytask.io._files import is_parquet, uncompressed
from polytask.io.readers._arff import read_arff
from polytask.io.readers._bytes import open_bytes, open_text, rewound
from polytask.io.readers._cells import Text
from polytask.io.readers._delimited import read_delimited
from polytask.io.readers._excel import read_excel
from polytask.io.readers._libsvm import read_libsvm
from polytask.io.readers._mat import read_mat
from polytask.io.readers._packages import R_SUFFIXES, READSTAT, read_anndata, read_statistics
from polytask.io.readers._parquet import frame_source, read_parquet
from polytask.io.readers._parser import transposed
from polytask.io.readers._source import ROW_NAMES, Options, SourceFile

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Paths = Files | Mapping[str, Any]

_LIBSVM_ROW = re.compile(
    r"[-+.0-9]*+(?:, ?[0-9]++)*+(?:\s++qid:[0-9]++)?(?:\s*+[0-9]++:[-+.0-9eE]++)++\s*+(?:#.*)?"
)


def open_sources(paths: Paths, options: Options, transpose: Files | None) -> list[SourceFile]:
    files: list[Any] = [*paths] if isinstance(paths, Mapping) else as_paths(paths)
    if not files:
        raise InputError("There is no file to read.")
    turned = {path.resolve(): path for path in as_paths(transpose or [])}
    for stray in turned.keys() - {Path(file).resolve() for file in files}:
        raise InputError(f"`transpose` names {turned[stray]}, which is not among the files.")

    def opened(file: Any, options: Options) -> SourceFile:
        with named_errors(file):
            if isinstance(paths, Mapping):
                source = frame_source(paths[file])
            elif turned and file.resolve() in turned:
                source = _read_transposed(file, options)
            else:
                source = _read(file, options)
            if not len(source.lines) or not source.names:
                raise InputError("There are no rows of data.")
            _check_repeats(source, options)
        source.file = str(file)
        source.notices = [f"{file}: {notice}" for notice in source.notices]
        if source.matrix is not None and np.isinf(source.matrix.data).any():
            entry = np.isinf(source.matrix.data).argmax()
            row = np.searchsorted(source.matrix.indptr, entry, side="right") - 1
            raise InputError(f"{source.where(int(row))}: a value is infinite.")
        return source

    sources = []
    options = replace(options, may_lack_labels=options.may_lack_labels or len(files) > 1)
    for file in files:
        sources.append(source := opened(file, options))
        if source.numbered and not (options.stack or options.id or options.prefix):
            options = replace(options, numbers=options.numbers[len(source.names) :])
    if options.stack:  # A column of codes may hold only numbers in one file, and lose its 01.
        text = {n for s in sources for n, cells in s.columns.items() if isinstance(cells, Text)}
        options = replace(options, categorical=(*options.categorical, *text))
        for j, (file, source) in enumerate(zip(files, sources, strict=True)):
            parsed = any(isinstance(source.columns.get(name), np.ndarray) for name in text)
            if parsed and source.separator and file.is_file():
                sources[j] = opened(file, replace(options, decimal=source.decimal))
    return sources


def _check_repeats(source: SourceFile, options: Options) -> None:
    """A name that the user gives must mean one column: a second copy of the target would leak."""
    named = options.folded_names
    for new, old in source.repeats.items():
        if folded(old) in named and folded(new) not in named:
            raise InputError(f"More than one column is named {old!r}. Rename them.")
    if source.repeats:
        source.notices.append(f"Repeated names are numbered: {listed(source.repeats)}.")


def as_paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else [*map(Path, files)]


@contextmanager
def named_errors(file: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{file}: The text cannot be decoded ({error}). Save it as UTF-8, or name its "
            'encoding, as in `encoding="cp1251"` for Cyrillic.'
        ) from error


def _read(path: Path, options: Options) -> SourceFile:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if is_parquet(path):
        return read_parquet(path)
    suffix = uncompressed(path).suffix.lower()
    with open_bytes(path, may_be_packed=suffix in R_SUFFIXES) as stream:
        if suffix in (*READSTAT, *R_SUFFIXES):
            return read_statistics(stream.read(), suffix, options)
        if suffix in (".h5ad", ".h5mu"):
            return read_anndata(stream.read(), options)
        if suffix == ".mat":
            return read_mat(stream.read(), options)
        if suffix in (".xlsx", ".xlsm"):
            return read_excel(stream, options)
        # Office files start with one of these, and other binary formats have runs of NUL.
        if re.search(rb"\A(PK\x03|\xd0\xcf\x11)|\0{6}", stream.read(1024)):
            raise InputError("This format is not read. Save the data as .xlsx or .csv.")
        stream.seek(0)
        text = open_text(stream, options.encoding)
        if re.search("\0.\0.\0", text.read(1024)):
            raise InputError('It has NUL bytes. If it is UTF-16, give `encoding="utf-16-le"`.')
        if suffix not in (".csv", ".tsv", ".arff", ".svm", ".libsvm"):
            suffix = _suffix_by_content(rewound(text))
        if suffix == ".arff":
            source = read_arff(rewound(text), path, options)
        elif suffix in (".svm", ".libsvm"):
            source = read_libsvm(rewound(text), options)
        else:
            source = read_delimited(text, options)
        if not options.encoding and not text.encoding.lower().startswith("utf"):
            source.notices.append(f"It is read as {text.encoding}. If it is not, give `encoding`.")
        return source


def _read_transposed(path: Path, options: Options) -> SourceFile:
    """The user's names are those of its rows, and say nothing until it is turned."""
    plain = Options(
        header=options.header is not False,
        sheet=options.sheet,
        decimal=options.decimal,
        encoding=options.encoding,
        skip_rows=options.skip_rows,
        may_lack_labels=options.may_lack_labels,
    )
    source = transposed(_read(path, plain), options.drop)
    if options.spelt_columns([name for name in source.names if name != ROW_NAMES]):
        return transposed(_read(path, replace(plain, all_text=True)), options.drop)
    return source


def _suffix_by_content(text: IO[str]) -> str:
    """For names such as .txt and .data, which say nothing."""
    first = list(islice((line for line in map(str.strip, text) if line and line[0] not in "%#"), 2))
    if first and first[0].lower().startswith("@relation"):
        return ".arff"
    has_header = first and re.search("[A-DF-Za-df-z]", re.sub("qid:|#.*", "", first[0]))
    return ".svm" if not has_header and any(map(_LIBSVM_ROW.fullmatch, first)) else ".csv"
