"""Several files as one table: more rows of the same columns, or more columns of the same rows."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._typing import Array
from polytask.io._libsvm import SINGLE_TARGET
from polytask.io._limits import check_shape
from polytask.io._names import NUMBER, Names, number_key, tidy
from polytask.io._source import Source, as_text, is_text
from polytask.io._values import identifiers


def filled_rows(source: Source) -> Array:
    """Only a table of one column still has empty rows."""
    if len(source.names) > 1 or not is_text(cells := source.column(source.names[0])):
        return np.arange(len(source.lines))
    return np.flatnonzero(cells != "")


def stacked(sources: list[Source], unused: set[str]) -> Source:
    first = sources[0]
    for source in sources[1:]:
        _require_same_columns(first, source, unused)
    n_rows = [len(source.lines) for source in sources]
    in_matrix = Counter(name for source in sources for name in source.matrix_names)
    in_columns = dict.fromkeys(name for source in sources for name in source.columns)
    matrix_names = [name for name in in_matrix if name not in in_columns and name not in unused]
    check_shape(sum(n_rows), len(in_columns), dense=True)
    held = [set(source.names) for source in sources]
    columns = {}
    for name in (name for name in in_columns if name not in unused):
        parts = [
            source.column(name) if name in names else np.zeros(len(source.lines))
            for source, names in zip(sources, held, strict=True)
        ]
        columns[name] = np.concatenate(
            [*map(as_text, parts)] if any(map(is_text, parts)) else parts
        )
    blocks = [source.sparse_columns(matrix_names) for source in sources if matrix_names]
    return replace(
        first,
        columns=columns,
        matrix=sparse.vstack(blocks, format="csr") if blocks else None,
        matrix_names=matrix_names,
        lines=np.concatenate([source.lines for source in sources]),
        files=np.repeat(np.array([source.file for source in sources], dtype=object), n_rows),
        categorical={name for source in sources for name in source.categorical},
    )


def _require_same_columns(first: Source, other: Source, unused: set[str]) -> None:
    if first.absent_is_zero and other.absent_is_zero:
        if (SINGLE_TARGET in first.columns) == (SINGLE_TARGET in other.columns):
            return
        raise InputError(f"Of {first.file} and {other.file}, only one has one label in every row.")
    for one, two in ((first, other), (other, first)):
        held = unused.union(two.names)
        if absent := [name for name in one.names if name not in held]:
            raise InputError(
                f"--stack needs the same columns in every file, but {two.file} lacks "
                f"{listed(absent)} of {one.file}."
            )


def spell_alike(sources: list[Source], names: list[str]) -> None:
    """Give these columns one spelling in all files."""
    for source in sources:
        index = Names(source.names)
        exact = set(names).intersection(index.names)
        found = {index.find(name): name for name in names if name not in exact}
        source.rename({old: new for old, new in found.items() if old and old not in exact})


def aligned(sources: list[Source], ids: list[str]) -> list[Source]:
    """The files with their rows in the order of the first."""
    if ids and len(sources) > 1:
        return _joined(sources, ids)
    filled = [filled_rows(source) for source in sources]
    n_rows = max(map(len, filled))
    for position, (source, rows) in enumerate(zip(sources, filled, strict=True)):
        if len(rows) < n_rows <= len(source.lines) and rows.max(initial=0) < n_rows:
            filled[position] = np.arange(n_rows)  # Its empty rows are values left out.
    if any(len(rows) != n_rows for rows in filled):
        sizes = ", ".join(
            f"{s.file} has {len(rows)}" for s, rows in zip(sources, filled, strict=True)
        )
        raise InputError(
            f"The files are read as views of the same rows, but their row counts differ: {sizes}. "
            "Join them with --id, or give --stack if they hold further rows."
        )
    return [source.take(rows) for source, rows in zip(sources, filled, strict=True)]


def _joined(sources: list[Source], ids: list[str]) -> list[Source]:
    for source in sources:
        if absent := [name for name in ids if name not in source.names]:
            raise InputError(f"{source.file} lacks the id column {listed(absent)}.")
    by_column = [comparable(sources, name, "id") for name in ids]
    keys = [
        by_column[0][s] if len(ids) == 1 else list(zip(*(c[s] for c in by_column), strict=True))
        for s in range(len(sources))
    ]
    rows = [{key: row for row, key in enumerate(own)} for own in keys]
    for source, own in zip(sources, keys, strict=True):
        if repeated := [key for key, count in Counter(own).items() if count > 1]:
            raise InputError(
                f"{source.file} repeats the ids {listed(repeated)}. Views are joined on ids that "
                "differ in every row; files that hold further rows need --stack."
            )
    everyone = dict.fromkeys(key for own in keys for key in own)
    for source, row_of in zip(sources, rows, strict=True):
        if lacking := [key for key in everyone if key not in row_of]:
            raise InputError(
                f"{source.file} lacks the ids {listed(lacking)}, which another file has. Views "
                "need the same ids; files that hold further rows need --stack."
            )
    return [
        source.take(np.array([row_of[key] for key in everyone]))
        for source, row_of in zip(sources, rows, strict=True)
    ]


def comparable(sources: list[Source], name: str, role: str | None = None) -> list[list[str]]:
    """Each file's values of a column, spelt alike if all are numbers. A `role` needs them all."""
    for source in sources if role else []:
        identifiers(source, name, str(role))
    columns = [as_text(source.column(name)).tolist() for source in sources]
    distinct = set().union(*columns) - {""}
    key = number_key if all(map(NUMBER.fullmatch, distinct)) else tidy
    spelt = {cell: key(cell) for cell in distinct}
    return [[spelt.get(cell, "") for cell in cells] for cells in columns]
