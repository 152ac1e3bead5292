from dataclasses import replace

import pandas as pd
import pytest
from support.files import write

from polytask import InputError
from polytask.io import read, read_like

DATES = pd.to_datetime(["2024-01-31", "2023-02-01", None, "1999-12-05"])


@pytest.fixture
def table(tmp_path):
    return lambda dates, name="a.csv": write(
        tmp_path / name, [["day", "x"], *([date, 0.5] for date in dates)]
    )


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y"),
        *("%d-%m-%Y", "%y-%m-%d", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %B %d, %Y"),
        *("%Y %b %d", "%Y-%B-%d"),
        *("%Y-%m-%dT00:00:00Z", "%Y-%m-%d 02:00:00+02:00", "%m/%d/%Y 12:00 AM", "%d%b%Y:00:00:00"),
    ],
)
def test_a_date_is_a_feature_in_any_usual_spelling(table, form):
    data = read(table(DATES.strftime(form).fillna("NA")))
    pd.testing.assert_index_equal(pd.Index(data.X["day"]), DATES.as_unit("us"), check_names=False)


def test_day_against_month_is_refused_where_nothing_tells(table):
    path = table(["01/02/2024", "03/03/2024"])
    with pytest.raises(InputError, match=r'line 2.*`date_order="dmy"` or `date_order="mdy"`'):
        read(path)
    assert read(path, date_order="mdy").X["day"].dt.month.tolist() == [1, 3]
    assert read(path, date_order="dmy").X["day"].dt.month.tolist() == [2, 3]


def test_one_column_tells_for_the_others(tmp_path):
    data = read(write(tmp_path / "a.csv", "born,seen\n01/02/1990,25/12/2024\n"))
    assert data.X["born"].dt.month.tolist() == [2]


def test_new_files_keep_the_order_unless_they_show_another(table):
    layout = read(table(["25/12/2024"])).layout
    assert read_like(table(["01/02/2024"]), layout).X["day"].dt.month.tolist() == [2]
    assert read_like(table(["01/02/2024", "01/13/2024"]), layout).X["day"].dt.month[0] == 1
    assert read_like(table([""]), layout).X["day"].dtype.kind == "M"
    with pytest.raises(InputError, match="`date_order="):
        read_like(table(["01/02/2024"]), read(table(["2024-12-25"], "b.csv")).layout)


@pytest.mark.parametrize("odd", ["01/13/2024", "31/02/2024", "soon", "9999-12-31", "2024-13-01"])
def test_what_is_no_date_is_refused(table, odd):
    with pytest.raises(InputError, match="line 4: 'day' is a column of dates"):
        read(table(["13/01/2024", "14/01/2024", odd]))


def test_dates_that_are_categories_stay_text(table):
    path = table(["01/02/2024"] * 2)
    layout = read(path, categorical="day").layout
    assert read_like(path, replace(layout, choices={})).X["day"].tolist() == ["01/02/2024"] * 2


def test_short_years_are_refused_where_their_century_is_in_doubt(table):
    assert read(table(["31/01/40", "31/01/24"])).X["day"].dt.year.tolist() == [1940, 2024]
    with pytest.raises(InputError, match="four digits"):
        read(table(["31/01/40", "31/01/32"]))


def test_a_word_that_starts_like_a_month_is_no_date(table):
    words = ["Junior 2019", "Marathon 2019", "Decile 2020"]
    assert read(table(words)).X["day"].tolist() == words
    assert read(table(["Sept 2019", "1987 June"])).X["day"].dt.month.tolist() == [9, 6]
