"""The variables of a MATLAB file: arrays, sparse matrices, and cells as arrays of objects."""

import io
from typing import Any

import numpy as np
from scipy import sparse

from polytask.io._files import import_extra
from polytask.io.readers import _limits
from polytask.io.readers._bytes import library_errors, load_isolated

_FORM = "a MATLAB file"
_CELL_DEPTH = 2  # Tasks that hold views.


def load_variables(content: bytes) -> dict[str, Any]:
    is_hdf5 = content[512:516] == b"\x89HDF"
    variables = _load_hdf5(content) if is_hdf5 else load_isolated(_FORM, content, "matlab")
    with library_errors(_FORM):
        _check_indices(variables.values())
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _check_indices(values: Any) -> None:
    """SciPy's work on a sparse matrix trusts them."""
    for value in values:
        if sparse.issparse(value):
            value.check_format(full_check=True)
            if (np.diff(value.indptr) < 0).any():  # SciPy skips this if the last entry is 0.
                raise ValueError("a sparse matrix has columns of negative length")
        elif isinstance(value, np.ndarray) and value.dtype == object:
            _check_indices(value.flat)


def _load_hdf5(content: bytes) -> dict[str, Any]:
    h5py = import_extra("h5py", "mat")
    n_values = 0

    def values(dataset: Any) -> Any:
        nonlocal n_values
        # Small arrays and cell entries are charged for the work of opening them.
        n_values += max(dataset.size, 100) * (100 if dataset.dtype == object else 1)
        _limits.check_count(n_values)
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
