import io
import struct

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from support.files import cell, write, write_mat73

from polytask.io import read
from polytask.io.readers import _isolated, _mat

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(7, 2)), RNG.normal(size=(7, 3))
Y = np.arange(7.0)[:, None]
LABELS = (RNG.random((7, 4)) < 0.5).astype(float)
TASKS = [1, 1, 1, 2, 2, 2, 2]


def load_here(form, content, loader):
    return getattr(_isolated, loader)(io.BytesIO(content))


@pytest.fixture(params=["v5", "v7.3"])
def mat(request, tmp_path, monkeypatch):
    if "refused" not in request.node.name:  # Sound files are spared the start of a process.
        monkeypatch.setattr(_mat, "load_isolated", load_here)

    def save(**variables):
        path = tmp_path / "a.mat"
        if request.param == "v5":
            savemat(path, variables, do_compression=True)
            return path
        return write_mat73(path, variables)

    return save


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (cell([A, B]), Y),
        (cell([A, B]).T, Y.T),
        (cell([A.T, B.T]), Y),
        (cell([A.T, B.T]), cell([Y.T, Y.T])),
        (cell([sparse.csc_array(A), B]), Y),
    ],
)
def test_cells_by_view(mat, features, labels):
    data = read(mat(X=features, y=labels))
    assert sparse.issparse(data.X) == sparse.issparse(features[0, 0])
    np.testing.assert_array_equal(sparse.csr_array(data.X).toarray(), np.hstack([A, B]))
    np.testing.assert_array_equal(data.y, Y[:, 0])
    assert [len(columns) for columns in data.views.values()] == [2, 3]


def test_cells_by_task(mat):
    data = read(mat(X=cell([B[:3], B[3:]]), Y=cell([Y[:3], Y[3:]])))
    np.testing.assert_array_equal(data.X, np.column_stack([B, TASKS]))
    np.testing.assert_array_equal(data.y, Y[:, 0])
    assert (data.task_column, data.views) == ("task", None)


@pytest.mark.parametrize("nested", [False, True])
def test_cells_by_task_and_view(mat, nested):
    blocks = [[A[:3], B[:3]], [A[3:], B[3:]]]
    features = cell([cell(task) for task in blocks]) if nested else cell(blocks)
    for cells in (features, features.T):
        data = read(mat(X=cells, Y=cell([Y[:3], Y[3:]])))
        np.testing.assert_array_equal(data.X, np.column_stack([A, B, TASKS]))
        assert data.views["view2"] == ["view2_1", "view2_2", "view2_3"]


def test_labels_stored_tasks_by_rows(mat):
    np.testing.assert_array_equal(read(mat(data=B, target=LABELS.T)).y, LABELS)


def test_ambiguous_variables_are_listed(mat):
    path = mat(genes=A, lipids=B, outcome=Y)
    with pytest.raises(ValueError, match=r"`features` and `target`.*lipids \(7 x 3\)"):
        read(path)
    with pytest.raises(ValueError, match=r"no variable is 'result'.*outcome \(7 x 1\)"):
        read(path, features="genes", target="result")
    assert list(read(path, features="genes,lipids", target="outcome").views) == ["genes", "lipids"]


def test_cells_that_could_be_views_or_tasks(mat):
    path = mat(X=cell([A, 2 * A]), Y=cell([Y, Y]))
    with pytest.raises(ValueError, match="`cells"):
        read(path)
    assert read(path, cells="views").X.shape == (7, 4)
    assert read(path, cells="tasks").X.shape == (14, 3)


def test_the_user_chooses_the_part(mat):
    path = mat(train_data=A, train_target=LABELS.T, test_data=2 * A, test_target=1 - LABELS.T)
    with pytest.raises(ValueError, match="'test', 'train' with `part`"):
        read(path)
    with pytest.raises(ValueError, match="mix the parts"):
        read(path, features="train_data", target="test_target")
    for data in (read(path, part="test"), read(path, features="test_data")):
        np.testing.assert_array_equal(data.X, 2 * A)
        np.testing.assert_array_equal(data.y, 1 - LABELS)


def test_a_truncated_file_is_refused(mat):
    path = mat(X=A, y=Y)
    content = path.read_bytes()
    for size in (100, len(content) - 20):
        with pytest.raises(ValueError, match="Cannot be read as a MATLAB file"):
            read(write(path, content[:size]))


def test_a_file_that_crashes_scipy_is_refused(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"X": A, "y": Y})
    doubles = struct.pack("<II", 9, A.nbytes)  # The type code and the size of an element.
    damaged = path.read_bytes().replace(doubles, struct.pack("<II", 255, A.nbytes))
    with pytest.raises(ValueError, match="Cannot be read as a MATLAB file"):
        read(write(path, damaged))


def test_a_sparse_matrix_with_a_row_out_of_range_is_refused(mat):
    matrix = sparse.csc_array(A)
    matrix.indices[-1] = 99
    with pytest.raises(ValueError, match="Cannot be read as a MATLAB file"):
        read(mat(X=matrix, y=Y))


def test_labels_that_are_text(tmp_path):
    savemat(tmp_path / "a.mat", {"X": A, "y": cell([*"uvuvuvu"])})
    assert read(tmp_path / "a.mat").y.tolist() == [*"uvuvuvu"]


def test_a_variable_of_no_usual_name_is_not_taken_for_the_labels(mat):
    assert read(mat(X=A, weights=Y)).y is None


def test_a_sparse_view_of_zeros_has_no_entries_in_the_file(tmp_path):
    path = write_mat73(tmp_path / "a.mat", {"X": sparse.csc_array((7, 2)), "y": Y})
    with h5py.File(path, "a") as file:
        for part in {"data", "ir"}.intersection(file["X"]):
            del file["X"][part]
    assert read(path).X.toarray().tolist() == [[0, 0]] * 7
