"""A row of sums or means that no known word marks."""

import numpy as np
import pytest
from support.files import write

from polytask import InputError
from polytask.io import read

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
    data = read_rows([ROWS[0], ["all", *SUMS], *ROWS[1:]], id="name")
    assert (len(data.y), data.notices) == (13, ())


@pytest.mark.parametrize(("row", "kind"), [(MEANS, "means"), (["", "", SUMS[2]], "sums")])
def test_weaker_signs_give_a_notice(read_rows, row, kind):
    rows = [ROWS[0], *ROWS[1:] * 10, ["", *(10 * x if kind == "sums" else x for x in row)]]
    (notice,) = read_rows(rows, drop="name").notices
    assert f"line 122: its numbers are the {kind} of those above, but it is read" in notice


@pytest.mark.parametrize("seed", range(10))
def test_ratings_and_rare_counts_raise_no_alarm(read_rows, seed):
    """A rounded mean of these is a common value, and so is a sum of rare ones."""
    random = np.random.default_rng(seed)
    for values in (random.binomial(4, 0.5, (8, 6)), random.poisson(0.1, (8, 6))):
        rows = [[*"abcdey"], *values.tolist(), values.mean(axis=0).round().astype(int).tolist()]
        assert read_rows(rows).notices == ()
