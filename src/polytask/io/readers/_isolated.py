"""A script that loads the file at its standard input with a library, and pickles what it holds.

The libraries trust a file's type codes and sizes: a damaged one can end the process or take all
memory. None of them evaluates what it reads. The script imports only what its one file needs.
"""

import gc
import io
import os
import pickle
import sys
from contextlib import suppress
from typing import Any

import numpy as np

_values_left = sys.maxsize


def _allow(n_values: int) -> None:
    global _values_left
    if (_values_left := _values_left - n_values) < 0:
        raise MemoryError


def _dataset(node: Any) -> Any:
    """An array of HDF5. Small ones, and references, are charged for the work of opening them."""
    import h5py

    _allow(max(node.size, 100) * (100 if h5py.check_ref_dtype(node.dtype) else 1))
    if node.external or node.is_virtual:
        raise ValueError(f"{node.name} is in another file")
    return (node.asstr() if h5py.check_string_dtype(node.dtype) else node)[()]


def _checked(value: Any) -> Any:
    """SciPy's work on a sparse matrix trusts its indices."""
    if hasattr(value, "indptr"):
        value.check_format(full_check=True)
        if (np.diff(value.indptr) < 0).any():  # SciPy skips this if the last entry is 0.
            raise ValueError("a sparse matrix has columns of negative length")
    elif isinstance(value, np.ndarray) and value.dtype == object:
        for entry in value.flat:
            _checked(entry)
    return value


def matlab(stream: io.BytesIO) -> Any:
    """Arrays, sparse matrices, and cells as arrays of objects, by name."""
    from scipy.io import loadmat

    return {name: _checked(value) for name, value in loadmat(stream, spmatrix=False).items()}


def matlab_hdf5(stream: io.BytesIO) -> Any:
    """The same of v7.3, which SciPy does not read."""
    import h5py
    from scipy import sparse

    def convert(node: Any, depth: int) -> Any:
        if "MATLAB_sparse" in node.attrs:
            # A matrix of zeros has only the last.
            parts: Any = tuple(_dataset(node[k]) if k in node else [] for k in ("data", "ir", "jc"))
            shape = (int(node.attrs["MATLAB_sparse"]), len(parts[2]) - 1)
            return _checked(sparse.csc_array(parts, shape, float))
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        # The deepest cells that are read are tasks that hold views.
        if isinstance(node, h5py.Group) or (node.dtype == object and depth == 2):
            return None
        array = _dataset(node).T  # MATLAB stores columns first.
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in array])
        if node.dtype != object:
            return array
        entries = (convert(file[reference], depth + 1) for reference in array.flat)
        return np.fromiter(entries, object).reshape(array.shape)

    with h5py.File(stream) as file:
        own = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
        return {name: convert(file[name], 0) for name in own if not name.startswith("#")}


def readstat(stream: io.BytesIO, reader: str, encoding: str) -> Any:
    """SPSS, Stata or SAS: a frame, whose `attrs` has each column's value labels."""
    import pyreadstat

    read = getattr(pyreadstat, reader)
    _, about = read(stream, metadataonly=True, encoding=encoding or None)
    _allow((about.number_rows or 0) * about.number_columns)
    stream.seek(0)
    frame, about = read(stream, encoding=encoding or None)
    frame.attrs = about.variable_value_labels
    return {"": frame}


def r(stream: io.BytesIO, encoding: str) -> Any:
    """The frames and matrices among the objects, by name, as `readstat` gives them."""
    import pandas as pd
    import rdata

    def floats(values: Any) -> Any:
        return np.ma.filled(values.astype(float), np.nan)

    def labelled(values: Any, attrs: Any) -> Any:  # As haven leaves a column of SPSS or Stata.
        column = pd.Series(floats(values) if values.dtype.kind in "if" else values)
        column = column.mask(column.isin(attrs.get("na_values", ())))
        if "na_range" in attrs:
            column = column.mask(column.between(*attrs["na_range"]))
        labels = attrs["labels"].to_pandas().items() if "labels" in attrs else ()
        return column.to_numpy(), {code: str(label) for label, code in labels}

    def frame(columns: Any, attrs: Any) -> Any:
        if len(columns) < len(attrs["names"]):
            raise ValueError("two columns have one name")
        pairs = {name: c if isinstance(c, tuple) else (c, {}) for name, c in columns.items()}
        table = known["data.frame"]({name: pair[0] for name, pair in pairs.items()}, attrs)
        table.attrs = {name: pair[1] for name, pair in pairs.items()}
        return table

    known = rdata.conversion.DEFAULT_CLASS_MAP
    own = known | {
        "data.frame": frame,
        "haven_labelled": labelled,
        "Date": lambda days, _: pd.to_datetime(floats(days), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(floats(seconds), unit="s"),
        "integer64": lambda bits, _: np.ma.masked_equal(bits.view(np.int64), -(2**63)),
    }
    parsed = rdata.parser.parse_data(stream.read())
    encoding = encoding or parsed.extra.encoding or "utf-8"
    convert = rdata.conversion.SimpleConverter(own, default_encoding=encoding).convert
    node, found = parsed.object, {}
    # A workspace is a linked list. Its functions are left alone.
    while node.tag is not None and node.info.type.name == "LIST":
        if node.value[0].info.type.name in ("VEC", "REAL", "INT"):
            found[convert(node.tag)] = convert(node.value[0])
        node = node.value[1]
    if node is parsed.object:
        found = value if isinstance(value := convert(node), dict) else {"": value}
    tables = {str(name): value for name, value in found.items() if getattr(value, "ndim", 0) == 2}
    return {n: t.to_pandas() if type(t).__name__ == "DataArray" else t for n, t in tables.items()}


def anndata(stream: io.BytesIO) -> Any:
    """The table `obs`, and each modality's matrix with its own `obs` and its features' names."""
    import h5py
    import pandas as pd
    from scipy import sparse

    def array(node: Any) -> Any:
        if isinstance(node, h5py.Group) and "codes" in node:
            return pd.Categorical.from_codes(array(node["codes"]), array(node["categories"]))
        if isinstance(node, h5py.Group):
            return pd.Series(array(node["values"]), dtype=object).mask(array(node["mask"])).array
        if "categories" in node.attrs:
            raise ValueError("it is older than anndata 0.8")
        return _dataset(node)

    def names(group: Any) -> list[str]:
        return [*array(group[group.attrs["_index"]])]

    def table(obs: Any) -> Any:
        return pd.DataFrame({n: array(obs[n]) for n in obs.attrs["column-order"]}, names(obs))

    def modality(group: Any) -> Any:
        X, obs, features = group["X"], table(group["obs"]), names(group["var"])
        if isinstance(X, h5py.Dataset):
            return array(X).reshape(len(obs), len(features)), obs, features
        form = sparse.csc_array if X.attrs["encoding-type"] == "csc_matrix" else sparse.csr_array
        parts = tuple(array(X[part]) for part in ("data", "indices", "indptr"))
        return _checked(form(parts, (len(obs), len(features)), float)).tocsr(), obs, features

    with h5py.File(stream) as file:
        if file.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None):
            raise ValueError("it links to another file")
        groups = file.get("mod", {"": file})
        order = file["mod"].attrs.get("mod-order", groups) if "mod" in file else groups
        return table(file["obs"]), {n: modality(groups[n]) for n in order}


if __name__ == "__main__":
    gc.disable()  # Collecting, and tidying up at exit, would take longer than most files do.
    result = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints is no part of the result.
    with suppress(ImportError, ValueError, OSError):  # Not every system can set a limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
    _values_left, load = int(sys.argv[2]), globals()[sys.argv[3]]
    pickle.dump(load(io.BytesIO(sys.stdin.buffer.read()), *sys.argv[4:]), result, protocol=5)
    result.flush()
    os._exit(0)
