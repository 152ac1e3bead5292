"""LIBSVM text: a row's labels, then its `index:value` pairs."""

import io
import re
from itertools import chain
from typing import IO, Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._text import as_text
from polytask.io.readers._cells import Cells
from polytask.io.readers._limits import check_shape
from polytask.io.readers._source import Options, SourceFile

SINGLE_TARGET = "label"
_COUNTS = re.compile(r"([0-9]{1,18})\s+([0-9]{1,18})\s+([0-9]{1,18})")  # Rows, features, labels.
_LABEL_GAP = re.compile(r",[ \t]+(?=[^\s:]+(?:\s|$))")


def read_libsvm(text: IO[str], options: Options) -> SourceFile:
    stripped = enumerate(map(str.strip, text), start=1)
    rows = {number: line for number, line in stripped if not line.startswith("#")}
    first = next((number for number, line in rows.items() if line), None)
    if first is None:
        raise InputError("There are no rows in the file.")
    counts = _COUNTS.fullmatch(rows[first])
    n_rows, n_features, n_labels = map(int, counts.groups()) if counts else (0, 0, 0)
    if counts:
        check_shape(n_rows, n_features, dense=False)
        rows = {number: line for number, line in rows.items() if number > first}
        if sum(map(bool, rows.values())) < n_rows <= len(rows):
            # Then a blank line is a row with no label and no feature.
            rows |= {number: rows[number] or "1:0" for number in [*rows][:n_rows]}
    filled = {number: line for number, line in rows.items() if line}
    if counts and n_rows != len(filled):
        raise InputError(f"Line {first} promises {n_rows} rows, but there are {len(filled)}.")
    matrix, labels = _parse(filled)
    check_shape(*matrix.shape, dense=False)
    # Files with a counts line number their features from 0, and others mostly from 1.
    from_zero = (matrix.indices == 0).any() or 0 < matrix.shape[1] <= n_features
    start = 0 if from_zero else 1
    matrix.resize(len(filled), max(matrix.shape[1], n_features + start))
    source = SourceFile(
        columns=_label_columns(labels, n_labels, options),
        matrix=matrix[:, start:],
        matrix_names=[f"x{j}" for j in range(start, matrix.shape[1])],
        lines=np.array(list(filled)),
        unit="line",
        absent_is_zero=True,
    )
    source.targets = list(source.columns)
    return source


def _parse(rows: dict[int, str]) -> tuple[Any, list[tuple[float, ...]]]:
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    stream = io.BytesIO("\n".join(_LABEL_GAP.sub(",", row) for row in rows.values()).encode())
    try:
        matrix, labels = load_svmlight_file(stream, multilabel=True, zero_based=True)
    except (ValueError, OverflowError) as error:
        line = [*rows][stream.getvalue().count(b"\n", 0, stream.tell() - 1)]  # The last one read.
        raise InputError(
            f"Line {line} is not like '1,4 2:0.5 7:1' (labels, then index:value): {error}"
        ) from error
    return sparse.csr_array(matrix), labels


def _label_columns(
    labels: list[tuple[float, ...]], n_declared: int, options: Options
) -> dict[str, Cells]:
    """One target where no row has several labels, else one 0/1 column a label."""
    values = np.fromiter(chain.from_iterable(labels), dtype=float)
    sizes = np.array([len(row) for row in labels], dtype=np.intp)
    if options.expected:
        single = SINGLE_TARGET in options.expected
    else:
        single = not n_declared and sizes.max(initial=0) == 1
    if single:
        if (sizes > 1).any():
            raise InputError("A row has several labels, but the model was fitted to one a row.")
        target = np.full(len(labels), np.nan)
        target[sizes == 1] = values
        return {SINGLE_TARGET: target}
    if not np.isfinite(values).all():
        raise InputError("A label is not a finite number.")
    check_shape(len(labels), max(n_declared, len(np.unique(values))), dense=True)
    start = int(values.max(initial=0) == n_declared and values.min(initial=1) > 0)
    distinct = np.union1d(values, np.arange(start, start + n_declared))
    indicators = np.zeros((len(distinct), len(labels)), dtype=np.int8)
    indicators[np.searchsorted(distinct, values), np.repeat(np.arange(len(labels)), sizes)] = 1
    return dict(zip(as_text(distinct).tolist(), indicators, strict=True))
