"""The variables of a MATLAB file: arrays, sparse matrices, and cells as arrays of objects."""

import io
import math
import struct
import warnings
import zlib
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat, whosmat

from polytask.io import _limits
from polytask.io._bytes import import_extra, library_errors

_FORM = "a MATLAB file"
_HEADER_BYTES, _COMPRESSED = 128, 15
_CELL_DEPTH = 2  # Tasks that hold views.


def load_variables(content: bytes) -> dict[str, Any]:
    if content[512:516] == b"\x89HDF":
        return _load_hdf5(content)
    with library_errors(_FORM):
        size = _inflated_size(content)
    _limits.check_bytes(size)
    with library_errors(_FORM):
        declared = whosmat(io.BytesIO(content))
    for _, shape, kind in declared:
        if kind != "sparse":
            _check_count(
                math.prod(shape), _limits.MAX_COLUMNS if kind == "cell" else _limits.MAX_CELLS
            )
    wanted = [name for name, _, kind in declared if kind not in ("struct", "object", "function")]
    with library_errors(_FORM), warnings.catch_warnings(action="ignore"):
        variables = loadmat(io.BytesIO(content), variable_names=wanted, spmatrix=False)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _check_count(count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"It declares {count:,} values, more than the limit of {limit:,}.")


def _inflated_size(content: bytes) -> int:
    """What a version 5 file's elements declare, in bytes."""
    mark = content[_HEADER_BYTES - 2 : _HEADER_BYTES]
    if mark not in (b"IM", b"MI"):
        return len(content)  # Version 4 has no compression.
    tag = struct.Struct("<II" if mark == b"IM" else ">II")
    position, total = _HEADER_BYTES, 0
    while position + tag.size <= len(content):
        kind, size = tag.unpack_from(content, position)
        position += tag.size
        if kind == _COMPRESSED:
            start = zlib.decompressobj().decompress(content[position : position + 1024], tag.size)
            total += tag.unpack(start)[1]
        else:
            total += size
        position += size
    return total


def _load_hdf5(content: bytes) -> dict[str, Any]:
    h5py = import_extra("h5py", "mat")
    n_values = 0

    def values(dataset: Any) -> Any:
        nonlocal n_values
        n_values += max(dataset.size, 100) * (100 if dataset.dtype == object else 1)
        _check_count(n_values, _limits.MAX_CELLS)
        if dataset.external or dataset.is_virtual or dataset.dtype.kind not in "biufO":
            raise ValueError(f"{dataset.name} is not an array of numbers held in the file")
        return dataset[()]

    def convert(node: Any, depth: int) -> Any:
        if isinstance(node, h5py.Group):
            if "MATLAB_sparse" not in node.attrs:
                return None
            starts = values(node["jc"]).astype(np.int64)
            shape = (int(node.attrs["MATLAB_sparse"]), len(starts) - 1)
            data, rows = (
                values(node[key]) if key in node else np.empty(0) for key in ("data", "ir")
            )
            return sparse.csc_array((data, np.asarray(rows, dtype=np.int64), starts), shape=shape)
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        if node.dtype.names or (node.dtype == object and depth == _CELL_DEPTH):
            return None
        array = values(node).T  # MATLAB stores columns first.
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in array])
        if node.dtype != object:
            return array
        cells = np.empty(array.shape, dtype=object)
        for index in np.ndindex(array.shape):
            cells[index] = convert(file[array[index]], depth + 1)
        return cells

    with library_errors(_FORM), h5py.File(io.BytesIO(content)) as file:
        own = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
        return {name: convert(file[name], 0) for name in own if not name.startswith("#")}
