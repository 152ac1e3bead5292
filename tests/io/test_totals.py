"""A row of sums that no known word marks."""

import numpy as np
import pandas as pd
import pytest
from support.files import write

from polytask import InputError
from polytask.io import read, read_like

VALUES = np.random.default_rng(0).uniform(10, 900, (12, 3)).round(2)
ROWS = [["name", "a", "b", "y"], *([f"p{i}", *row] for i, row in enumerate(VALUES.tolist()))]
SUMS, MEANS = VALUES.sum(axis=0).round(2).tolist(), VALUES.mean(axis=0).round(2).tolist()


@pytest.fixture
def read_rows(tmp_path):
    return lambda rows, **roles: read(write(tmp_path / "a.csv", rows), target="y", **roles)


@pytest.mark.parametrize(
    "foot",
    [
        [["", *SUMS]],
        [["Gesamt", *SUMS]],
        [["", *(f"{total:,}" for total in SUMS)]],
        [["", *SUMS], ["", *MEANS], ["", 1.5, 2.5, 3.5]],
    ],
)
@pytest.mark.parametrize("role", ["id", "task", "drop"])
def test_a_row_of_sums_is_refused(read_rows, foot, role):
    with pytest.raises(InputError, match=r"line 14: its numbers are the sums of those above"):
        read_rows([*ROWS, *foot], **{role: "name"})


def test_the_remedy_for_data_that_happen_to_add_up_works(read_rows):
    data = read_rows([*ROWS, ["all", *SUMS]], id="name", features="*")
    assert (len(data.y), data.feature_names) == (13, ("a", "b"))


def test_new_rows_for_a_fitted_model_are_not_refused(read_rows, tmp_path):
    layout = read_rows(ROWS, id="name").layout
    path = write(tmp_path / "new.csv", [*ROWS, ["all", *SUMS]])
    assert len(read_like(path, layout, with_targets=True).y) == 13


def test_a_doubling_series_in_several_units_is_data(read_rows):
    doses = np.outer(2.0 ** np.arange(16), [1.5, 12.5, 0.75, 30.25])
    assert read_rows([[*"abcy"], *doses.tolist()]).notices == ()


def test_a_rounded_dilution_series_is_data(read_rows):
    doses = np.outer(2.0 ** np.arange(-10, 1), [1000, 600, 700, 300]).round()
    assert len(read_rows([[*"abcy"], *doses.tolist()]).y) == 11


@pytest.mark.parametrize(("spread", "noise"), [(1, 0.05), (0.3, 0.01)])
def test_sums_of_skewed_columns(read_rows, spread, noise):
    random = np.random.default_rng(0)
    sizes = random.lognormal(5, spread, (12, 1)) * random.uniform(1, 20, 5)
    values = (sizes * random.normal(1, noise, (12, 5))).round(1)
    with pytest.raises(InputError, match="the sums of those above"):
        read_rows([[*"abcdy"], *values.tolist(), values.sum(axis=0).round(1).tolist()])


@pytest.mark.parametrize("seed", range(4))
def test_sums_of_rounded_centred_columns_do_not_hide_that_of_the_target(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(12_000, 4))
    values = np.c_[(x - x.mean(axis=0)) / x.std(axis=0), random.normal(50, 10, 12_000)].round(2)
    frame = pd.DataFrame([*values, values.sum(axis=0).round(2)], columns=[*"abcdy"])
    with pytest.raises(InputError, match="the sums of those above"):
        read({"a": frame}, target="y")


def test_a_row_of_zeros_under_centred_columns_is_not_refused(read_rows):
    values = np.random.default_rng(0).integers(-900, 900, (10, 6)).tolist()
    rows = [[*"abcdey"], *values, *np.negative(values).tolist(), [0] * 6]
    assert len(read_rows(rows).y) == 21


def test_a_sum_of_the_target_alone_is_refused_but_means_are_data(read_rows):
    with pytest.raises(InputError, match="line 14: its numbers are the sums"):
        read_rows([*ROWS, ["", "", "", SUMS[2]]], drop="name")
    assert len(read_rows([*ROWS, ["", *MEANS]], drop="name").y) == 13  # As filled blanks are.


@pytest.mark.parametrize("seed", range(10))
def test_ratings_and_rare_counts_raise_no_alarm(read_rows, seed):
    """A rounded mean of these is a common value, and so is a sum of rare ones."""
    random = np.random.default_rng(seed)
    for values in (random.binomial(4, 0.5, (8, 6)), random.poisson(0.1, (8, 6))):
        rows = [[*"abcdey"], *values.tolist(), values.mean(axis=0).round().astype(int).tolist()]
        assert read_rows(rows).notices == ()
