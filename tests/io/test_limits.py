import gzip
import struct
import tracemalloc

import h5py
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat
from support.files import cell, write, write_mat73

from polytask.io import read
from polytask.io.readers import _limits


def peak_memory(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_refused_in_little_memory(path):
    def attempt():
        with pytest.raises(ValueError, match="limit"):
            read(path)

    attempt()  # Imports take memory too.
    assert peak_memory(attempt) < 5e6


@pytest.mark.parametrize(
    "text", ["1 2000000000:1\n", "1 99999999999 2\n1 1:1\n", "1 2 9999999999\n1 1:1"]
)
def test_libsvm_that_claims_a_huge_size(tmp_path, text):
    assert_refused_in_little_memory(write(tmp_path / "a.svm", text))


def test_gzip_that_inflates_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "MAX_BYTES", 10**7)
    assert_refused_in_little_memory(write(tmp_path / "a.csv.gz", gzip.compress(bytes(2 * 10**7))))


def test_mat_that_claims_a_huge_size(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"X": cell([np.ones((3, 5))] * 2)})
    huge = path.read_bytes().replace(struct.pack("<ii", 1, 2), struct.pack("<ii", 10**4, 5 * 10**4))
    assert_refused_in_little_memory(write(path, huge))
    with h5py.File(write_mat73(path, {}), "a") as file:
        file.create_dataset("X", (10**6, 10**6), dtype=float, chunks=True)
    assert_refused_in_little_memory(path)


def test_a_workbook_with_a_cell_far_away(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    assert_refused_in_little_memory(tmp_path / "a.xlsx")


def test_short_rows_below_a_wide_header_are_not_filled_up(tmp_path):
    path = write(tmp_path / "a.csv", [[f"x{j}" for j in range(200)], *[[0.5] * 200] * 60])
    write(path, path.read_text() + "1\n" * 10**5)

    def attempt():
        with pytest.raises(ValueError, match="Line 62 has 1 cell,"):
            read(path)

    attempt()
    assert peak_memory(attempt) < 1e7  # Filled up, they would take 160 MB.


@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_table_past_the_limit(tmp_path, monkeypatch, gap):
    monkeypatch.setattr(_limits, "MAX_CELLS", 100)
    assert_refused_in_little_memory(write(tmp_path / "a.csv", "a,b\n" + f"1,2\n{gap}" * 51))


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "a,b,c\n", "0.125,7,low\n"),
        ("a.arff", "@relation r\n@attribute a real\n@attribute b real\n@data\n", "{1 0.125}\n"),
        ("a.svm", "", "0,1 1:0.125 7:2\n"),
    ],
)
def test_memory_is_linear_in_the_rows(tmp_path, name, header, row):
    path = tmp_path / name
    read(write(path, header + row * 10))
    short, long = (
        peak_memory(lambda n=n: read(write(path, header + row * n))) for n in (500, 5000)
    )
    assert long < 12 * short
