import pytest

from polytask.io import read

COMPUTERS = {"features": "designMarix", "target": "likeBuy"}
PARKINSONS = {"task": "subject#", "target": "total_UPDRS", "drop": "motor_UPDRS"}


@pytest.mark.parametrize(
    ("name", "options", "x_shape", "y_shape", "n_views"),
    [
        ("fox/fox_text.mat", {}, (1523, 21639), (1523,), 2),
        ("multi-label/emotions-test.arff", {}, (202, 72), (202, 6), 0),
        ("multi-label/enron-train.arff", {}, (1123, 1001), (1123, 53), 0),
        ("multi-label/yeast_train.svm", {}, (1500, 103), (1500, 14), 0),
        ("multi-view/Handwritten.mat", {}, (2000, 649), (2000,), 6),
        ("multi-view/yeast.mat", {}, (2417, 103), (2417, 14), 2),
        ("per-task/conjointAnalysisComputerBuyers.mat", COMPUTERS, (20, 14), (20, 190), 0),
        ("per-task/parkinsons_updrs.data", PARKINSONS, (5875, 20), (5875,), 0),
        ("per-task/school.mat", {}, (15362, 29), (15362,), 0),
        ("yahoo-reduced/Recreation.mat", {"part": "test"}, (3000, 606), (3000, 22), 0),
    ],
)
def test_public_data_sets(data_folder, name, options, x_shape, y_shape, n_views):
    data = read(data_folder / name, **options)
    assert (data.X.shape, data.y.shape, len(data.views or ())) == (x_shape, y_shape, n_views)
