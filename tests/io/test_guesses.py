"""Files that allow two readings: which is taken, that it is told, and how the user overrules it."""

import numpy as np
import pytest
from support.files import delimited, write

from polytask import InputError
from polytask.io import read

VALUES = np.random.default_rng(0).uniform(1, 9, (12, 3)).round(2)


@pytest.fixture
def table(tmp_path):
    return lambda content: write(tmp_path / "a.csv", content)


@pytest.mark.parametrize("separator", [",", ";", "\t", "  "])
def test_a_first_row_like_the_others_is_data(table, separator):
    rows = [[1 + i % 3, *row] for i, row in enumerate(VALUES.tolist())]
    path = table(delimited(rows).replace(",", separator))
    for header in (None, False):
        data = read(path, target="4", task="1", header=header)
        assert data.feature_names == ("2", "3")
        np.testing.assert_array_equal(data.y, VALUES[:, 2])
        assert any("`header=True`" in notice for notice in data.notices) == (header is None)
    assert len(read(path, header=True).X) == 11


def test_classes_in_words_and_blanks_without_a_header(table):
    rows = [[*row, "uv"[i % 2]] for i, row in enumerate(VALUES.tolist())]
    rows[0][1] = ""
    assert read(table(rows), target="4").y.tolist() == ["u", "v"] * 6


@pytest.mark.parametrize("names", [["0", "1", "2"], ["1", "2", "3"], ["400.5", "402.1", "950"]])
def test_numbers_unlike_the_values_are_a_header(table, names):
    data = read(table([names, *VALUES.tolist()]))
    assert data.feature_names == tuple(names)
    assert "`header=False`" in data.notices[0]


def test_a_name_that_is_not_found_points_to_the_header(table):
    rows = [[f"p{i}", *row] for i, row in enumerate(VALUES.tolist())]
    with pytest.raises(InputError, match="`header=False`"):
        read(table(rows), target="4")


def test_a_skipped_title_is_told(table):
    data = read(table([["Trial 7"], [], ["a", "b", "y"], *VALUES.tolist()]))
    assert "above line 3" in data.notices[0]


def test_na_is_a_category_only_in_a_column_named_so(table):
    path = table("region,y\nEU,1\nNA,2\n,3\nEU,4\n")
    guessed, told = read(path, target="y"), read(path, target="y", categorical="region")
    assert guessed.X["region"].fillna("-").tolist() == ["EU", "-", "-", "EU"]
    assert "'NA' is read as a missing value" in guessed.notices[0]
    assert told.X["region"].fillna("-").tolist() == ["EU", "NA", "-", "EU"]


def test_two_spellings_of_a_task_are_told(table):
    data = read(table("t,x\n1.1,1\n1.10,2\n"), task="t")
    assert data.notices == ("In 't', '1.1' and '1.10' are read as different ids.",)
    data = read(table("t,x\n1,1\n1.0,2\n"), group="t")
    assert data.groups.tolist() == [1, 1]
    assert "'1' and '1.0' are read as one id" in data.notices[0]


def test_na_among_codes_is_missing_even_in_a_column_named_so(table):
    data = read(table("stage,y\n1,0\nNA,1\n3b,NA\n2,1\n"), target="y", categorical="stage,y")
    assert data.X["stage"].fillna("-").tolist() == ["1", "-", "3b", "2"]
    assert data.y.fillna("-").tolist() == ["0", "1", "-", "1"]


def test_a_recurring_dash_does_not_turn_numbers_into_categories(table):
    path = table([["rooms", "x"], *zip(["1", "2", "4", "-"] * 3, VALUES[:, 0], strict=True)])
    with pytest.raises(InputError, match="line 5: 'rooms' is a column of numbers"):
        read(path)


def test_further_summary_rows_do_not_hide_the_means(table):
    rows = [["name", "a", "b", "y"]] + [[f"p{i}", *row] for i, row in enumerate(VALUES.tolist())]
    rows += [["Mean", *VALUES.mean(axis=0).round(2)], ["SD", *VALUES.std(axis=0).round(2)]]
    with pytest.raises(InputError, match=r"line 14: 'Mean' marks a row of totals"):
        read(table(rows), target="y", id="name")


def test_days_that_include_the_named_number_are_a_header(table):
    data = read(table([[1, 3, 7], *VALUES.astype(int).tolist()]), target="3")
    assert (data.feature_names, len(data.y)) == (("1", "7"), 12)


@pytest.mark.parametrize("numbers", [range(1, 13), range(40, 28, -1), [*range(6, 12), *range(6)]])
def test_row_numbers_under_any_name_are_refused(table, numbers):
    path = table([["n", "x", "y"], *zip(numbers, VALUES[:, 0], VALUES[:, 1], strict=True)])
    with pytest.raises(InputError, match="'n' looks like ids or row numbers"):
        read(path, target="y")
    assert read(path, target="y", features="n").notices == ()
    assert read(path, target="y", features="n").feature_names == ("n",)


def test_row_names_are_ids_unless_given_another_role(table):
    path = table([["", "x", "y"], *zip(range(1, 13), VALUES[:, 0], VALUES[:, 1], strict=True)])
    data = read(path, target="y")
    assert (data.feature_names, data.ids.iloc[:, 0].tolist()) == (("x",), [*range(1, 13)])
    assert read(path, target="unnamed column 1").y.tolist() == [*range(1, 13)]


@pytest.mark.parametrize(("word", "total"), [("Total", np.sum), ("Average", np.mean)])
def test_a_last_row_is_refused_as_totals_only_if_it_adds_up(table, word, total):
    rows = [["health", "a", "b", "y"]] + [["Good", *row] for row in VALUES.tolist()]
    data = read(table([*rows, [word, 1, 2, 3]]), target="y")
    assert len(data.y) == 13
    path = table([*rows, [word, *total(VALUES, axis=0).round(1)]])
    with pytest.raises(InputError, match=r"line 14.*totals.*`categorical`"):
        read(path, target="y")
    assert len(read(path, target="y", categorical="health").y) == 13


def test_a_few_codes_with_a_recurring_word_are_categories_but_not_in_a_target(table):
    path = table([["children", "x"], *zip(["0", "1", "2", "3+"] * 3, VALUES[:, 0], strict=True)])
    data = read(path)
    assert data.X["children"].tolist() == ["0", "1", "2", "3+"] * 3
    assert "'3+' among numbers" in data.notices[0]
    with pytest.raises(InputError, match=r"has '3\+'.*`categorical`"):
        read(path, target="children")


@pytest.mark.parametrize(
    ("names", "scale"), [(["3", "2", "1"], 1), (["0.5", "2", "5"], 1), ([2019, 2020, 2021], 400)]
)
def test_doses_and_years_among_values_of_their_size_are_a_header(table, names, scale):
    values = VALUES if scale == 1 else (scale * VALUES).astype(int)
    assert read(table([names, *values.tolist()])).feature_names == tuple(map(str, names))


def test_a_number_that_the_user_names_and_no_column_has_is_in_the_header(table):
    data = read(table([[2, 4, 8], *VALUES.astype(int).tolist()]), target="8")
    assert (data.feature_names, len(data.y)) == (("2", "4"), 12)


@pytest.mark.parametrize("name", ["year", "BirthYear", "Day", "age_group", "t"])
def test_a_quantity_may_go_up_by_one(table, name):
    assert read(table([[name, "x"], *zip(range(1, 13), VALUES[:, 0], strict=True)])).notices == ()


def test_a_blank_does_not_hide_row_numbers(table):
    with pytest.raises(InputError, match="'n' looks like ids or row numbers"):
        read(table([["n", "x"], *zip([*range(1, 12), ""], VALUES[:, 0], strict=True)]))


@pytest.mark.parametrize("name", ["school_id", "ID", "famID"])
def test_ids_that_repeat_are_not_used_as_a_number(table, name):
    path = table([[name, "x"], *zip([4, 17, 9] * 4, VALUES[:, 0], strict=True)])
    with pytest.raises(InputError, match=r"ids that repeat.*`group`"):
        read(path)
    assert read(path, group=name).feature_names == ("x",)
    assert read(path, categorical=name).X[name][1] == "17"
    assert read(path, features="*").X[name][1] == 17


@pytest.mark.parametrize("role", [{}, {"target": "c"}, {"task": "c"}])
@pytest.mark.parametrize(
    ("usual", "slip"),
    [("female", "FEMALE"), ("female", "female."), ("No", "no"), ("MIT Press", "MIT press")],
)
def test_a_word_in_another_case_is_the_same_category(table, usual, slip, role):
    path = table([["c", "x"], *zip([slip, usual, usual, "other"] * 3, VALUES[:, 0], strict=True)])
    data = read(path, **role)
    assert {*(data.y if "target" in role else data.X["c"])} == {usual, "other"}
    assert read(path, categorical="c").X["c"].nunique() == 3


@pytest.mark.parametrize("pair", [("Aa", "aa"), ("AABB", "aabb"), ("Dce", "dce"), ("aBcD", "abcd")])
def test_codes_in_another_case_may_be_genotypes(table, pair):
    with pytest.raises(InputError, match="Spell them alike"):
        read(table([["c", "x"], *zip(pair * 6, VALUES[:, 0], strict=True)]))


def test_two_spellings_of_a_group_do_not_part_its_rows(table):
    assert read(table("g,x\nBern,1\nBERN,2\nBern,4\n"), group="g").groups.tolist() == ["Bern"] * 3
    with pytest.raises(InputError, match="'p1', and elsewhere 'P1'"):
        read(table("g,x\nP1,1\np1,2\nP1,4\n"), group="g")
