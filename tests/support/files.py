"""Small data files in every format."""

import csv
import io

import h5py
import numpy as np
import openpyxl
from scipy import sparse

TABLE = [
    ["site", "age", "dose", "sex", "score"],
    ["Zürich", "61", "0.5", "f", "1.25"],
    ["Zürich", "47", "-1.75", "m", "2.5"],
    ["Bern", "55", "1234.5", "f", "0.125"],
    ["Bern", "70", "3", "m", "4"],
]


def delimited(rows, separator=",", newline="\n", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline, **dialect).writerows(rows)
    return text.getvalue()


def write(path, content):
    """Text, bytes, or rows as CSV."""
    content = delimited(content) if isinstance(content, list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def cell(entries):
    """A MATLAB cell: 1 x n from a list of matrices, or m x n from a list of such lists."""
    rows = entries if isinstance(entries[0], list) else [entries]
    result = np.empty((len(rows), len(rows[0])), dtype=object)
    for i, j in np.ndindex(result.shape):
        result[i, j] = rows[i][j]
    return result


def write_mat73(path, variables):
    """As MATLAB's `save -v7.3` lays a file out: HDF5 after a 512-byte header, columns first."""

    def store(parent, name, value):
        if sparse.issparse(value):
            node, value = parent.create_group(name), sparse.csc_array(value)
            node["data"] = value.data
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        elif value.dtype == object:
            node = parent.create_dataset(name, value.T.shape, dtype=h5py.ref_dtype)
            for index in np.ndindex(value.T.shape):
                node[index] = store(refs, str(len(refs)), value.T[index]).ref
        else:
            node = parent.create_dataset(name, data=value.T)
        node.attrs["MATLAB_class"] = np.bytes_("cell" if value.dtype == object else "double")
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        refs = file.create_group("#refs#")
        for name, value in variables.items():
            store(file, name, value)
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path
