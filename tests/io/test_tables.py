import csv
import gzip
import io
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import TABLE, delimited, write, write_workbook

from polytask import Dataset, InputError
from polytask.io import read
from polytask.io.readers._bytes import open_text

CLEAN = delimited(TABLE)
COMMAS = [[cell.replace(".", ",") for cell in row] for row in TABLE]
SAME = {
    "clean": CLEAN,
    "semicolons": delimited(TABLE, ";"),
    "decimal commas": delimited(COMMAS, ";"),
    "quoted decimal commas": delimited(COMMAS),
    "thousands points": delimited(COMMAS, ";").replace("1234,5", "1.234,5"),
    "thousands spaces": delimited(COMMAS, ";").replace("1234,5", "1\u202f234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "tabs": delimited(TABLE, "\t"),
    "spaces": delimited(TABLE, " "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": delimited(TABLE, "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "accountants' minus": CLEAN.replace("-1.75", "(1.75)"),
    "trailing minus": CLEAN.replace("-1.75", "1.75-"),
    "comments": "# Trial 7\n#1,1,1,1,1\n" * 40 + CLEAN + "!end\n# By site, age, dose, sex, score\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "a padded comment": CLEAN + "#end,,,,\n",
    "separate accent": CLEAN.replace("ü", "u\u0308", 1),
    "CRLF": delimited(TABLE, newline="\r\n"),
    "CR": delimited(TABLE, newline="\r"),
    "mixed line ends": CLEAN.replace("2.5\n", "2.5\r").replace("0.125\n", "0.125\r\n"),
    "Arabic digits": CLEAN.replace("61", "٦١"),
    "blank lines": "\n" + delimited(TABLE, newline="\n \n") + ",,,,\n",
    "title": "Trial 7, June\n\n" + CLEAN,
    "title with quotes": '"Trial 7\nJune"\n5" plates\n' + CLEAN,
    "padded title": "Trial 7,,,,\n,,,,\n" + CLEAN,
    "group names": "where,who,what,who,outcome\n" + CLEAN,
    "separator hint": "sep=;\n" + delimited(TABLE, ";"),
    "padded": CLEAN.replace(",", " , "),
    "all quoted": delimited(TABLE, quoting=csv.QUOTE_ALL),
    "R's write.table": '"site" "age" "dose" "sex" "score"\n'
    + delimited([[i, *row] for i, row in enumerate(TABLE)][1:], " ", quoting=csv.QUOTE_ALL),
    "R's write.table with tabs": delimited(
        [TABLE[0]] + [[f"p{i}", *row] for i, row in enumerate(TABLE[1:])], "\t"
    ),
    "row numbers": delimited([[i or "", *row] for i, row in enumerate(TABLE)]),
    "a few trailing separators": CLEAN.replace("0.125", "0.125,,,"),
    "padding with NUL": CLEAN.replace("61", "61\0"),
    "trailing separator": delimited(TABLE, newline=",\n"),
}


def assert_is_table(data):
    assert isinstance(data, Dataset)
    assert data.X.to_dict("list") == {
        "age": [61, 47, 55, 70],
        "dose": [0.5, -1.75, 1234.5, 3],
        "sex": ["f", "m", "f", "m"],
        "site": ["Zürich", "Zürich", "Bern", "Bern"],
    }
    assert data.y.tolist() == [1.25, 2.5, 0.125, 4]
    assert (data.y.name, data.task_column, data.views) == ("score", "site", None)


def changed(row, column, value):
    rows = [list(cells) for cells in TABLE]
    rows[row][TABLE[0].index(column)] = value
    return rows


@pytest.mark.parametrize("form", SAME)
def test_a_table_as_people_save_it(tmp_path, form):
    assert_is_table(read(write(tmp_path / "a.csv", SAME[form]), target="Score ", task="SITE"))


def test_gzip_excel_and_parquet(tmp_path):
    typed = [TABLE[0]] + [[r[0], int(r[1]), float(r[2]), r[3], float(r[4])] for r in TABLE[1:]]
    offset = [["Trial 7"], []] + [[None, *row] for row in typed]
    (tmp_path / "parts").mkdir()
    frame = pd.DataFrame(typed[1:], columns=typed[0])
    frame.to_parquet(tmp_path / "a.parquet")
    frame[:2].to_parquet(tmp_path / "parts" / "0.parquet")
    frame[2:].to_parquet(tmp_path / "parts" / "1.parquet")
    for path in (
        write(tmp_path / "a.CSV.GZ", gzip.compress(CLEAN.encode())),
        write(tmp_path / "a.data", CLEAN),
        write_workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=offset),
        write_workbook(tmp_path / "text.xlsx", Data=TABLE),
        tmp_path / "a.parquet",
        tmp_path / "parts",
    ):
        assert_is_table(read(path, target="score", task="site"))


def test_the_sheet_is_named_and_can_be_chosen(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Old=TABLE[:3], New=TABLE)
    assert "'Old', one of 2" in read(path, target="score").notices[0]
    assert_is_table(read(path, target="score", task="site", sheet="new"))


def test_another_encoding_can_be_named(tmp_path):
    path = write(tmp_path / "a.csv", "вес,y\n1,2\n".encode("cp1251"))
    assert read(path, target="y", encoding="cp1251").feature_names == ("вес",)


@given(st.lists(st.text("−–ℓ€µüÉ°½Ж語1.", min_size=1, max_size=9), min_size=1, max_size=30))
def test_utf8_is_never_taken_for_windows_1252(lines):
    text = "\n".join(lines)
    assert open_text(io.BytesIO(text.encode()), None).read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_accent_far_down_a_file(encoding):
    text = "a,b\n" * 500_000 + "°C,É\n"
    assert open_text(io.BytesIO(text.encode(encoding)), None).read().endswith("b\n°C,É\n")


def test_a_guessed_encoding_is_told_and_a_wrong_one_refused(tmp_path):
    path = write(tmp_path / "a.csv", CLEAN.encode("cp1252"))
    assert "read as Windows-1252" in read(path, target="score").notices[0]
    with pytest.raises(InputError, match="`encoding="):
        read(path, encoding="utf-8")
    for name in ("utf-8-sig", "UTF8"):
        path = write(path, CLEAN.encode("utf-8-sig"))
        assert_is_table(read(path, target="score", task="site", encoding=name))


@pytest.mark.parametrize(
    "word",
    [
        *("café", "año", "Città", "µg", "°C", "£5", "größe", "m³h", "dose¹", "¿sí?"),
        *("Þýðing", "Ísafjörður", "Þórshöfn", "hæð"),
    ],
)
def test_a_lone_word_in_windows_1252(word):
    text = f"{word},y\n" + "0.5,1\n" * 9
    assert open_text(io.BytesIO(text.encode("cp1252")), None).read() == text


@pytest.mark.parametrize("word", ["Eskişehir", "kadın", "Muğla Aydın", "İzmir"])
def test_turkish_in_its_windows_code_page(tmp_path, word):
    content = CLEAN.replace("Bern", word).encode("cp1254")
    assert read(write(tmp_path / "a.csv", content), task="site").X["site"][3] == word


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf-8-sig", "utf-16"])
def test_a_column_that_is_parsed_twice_in_a_named_encoding(tmp_path, name, encoding):
    content = ("сад|x\n" + "дом|1\n" * 60 + "юг|1 000\n").encode(encoding)
    path = write(tmp_path / name, gzip.compress(content) if "gz" in name else content)
    assert read(path, task="сад", encoding=encoding).X.iloc[-1].tolist() == [1000, "юг"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("Zürich", "Москва").encode("cp1251"),
        CLEAN.replace("Zürich", "Wrocław").encode("cp1250"),
        CLEAN.replace("Zürich", "mężczyzna").encode("cp1250"),
        CLEAN.replace("Zürich", "北京").encode("gbk"),
        CLEAN.encode() + "Zürich,1,2,f,3\n".encode("cp1252"),
    ],
)
def test_text_that_would_be_garbled_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="`encoding="):
        read(write(tmp_path / "a.csv", content), target="score", task="site")


def test_a_doubtful_mark_is_not_guessed(tmp_path):
    path = write(tmp_path / "a.csv", "x;y\n1.234;1\n7;2\n")
    with pytest.raises(InputError, match=r"line 2.*'1.234'.*`decimal"):
        read(path, target="y")
    assert read(path, target="y", decimal=",").X["x"].tolist() == [1234, 7]
    assert read(path, target="y", decimal=".").X["x"].tolist() == [1.234, 7]


@pytest.mark.parametrize("blank", ["", "NA", "?", "n/a", "#DIV/0!"])
def test_missing_values_stay_missing(tmp_path, blank):
    for column in ("score", "age", "sex"):
        path = write(tmp_path / "a.csv", changed(2, column, blank))
        assert read(path, target=column).y.isna().tolist() == [False, True, False, False]
        assert read(path, target="dose").X[column].isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(3, "age", "old"), r"line 4: 'age' is a column of numbers, but has 'old'"),
        (changed(3, "age", "1_0"), r"line 4.*'1_0'"),
        (changed(3, "age", "inf"), r"line 4: 'age' is infinite"),
        (changed(3, "age", "5,5"), r"line 4: 'age'.*'5,5'"),
        (changed(3, "sex", "F"), r"'F'.*`categorical`"),
        (changed(3, "site", ""), r"line 4: the task column 'site' has no value"),
        (changed(0, "dose", "score"), r"More than one column is named 'score'"),
        (changed(0, "score", "scores"), r"`target`: no column matches 'score'.*mean 'scores'"),
        ([*TABLE, ["Total", "233", "1236", "", "8"]], r"line 6.*totals"),
        (CLEAN + "# 5,61,1,f,2\n", r"Line 6 may be data"),
        (CLEAN[:-6], r"Line 5 has 3 cells"),
        (CLEAN + "a,1,2,f,3,4\n", r"Line 6 has 6 cells"),
        (CLEAN.replace("2.5", '"2.5'), r"Line 3.*quote"),
        (TABLE[:1], "no rows"),
        ("", "no table"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.csv", content), target="score", task="site")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("patient", lambda i: f"P{i:03}"),
        ("patient_id", lambda i: 100 + 3 * i),
        ("Unnamed: 0", lambda i: i),
    ],
)
def test_ids_are_not_features(tmp_path, name, value):
    rows = [[name, "x", "y"]] + [[value(i), i / 7, i % 2] for i in range(12)]
    for path in (write(tmp_path / "a.csv", rows), write_workbook(tmp_path / "a.xlsx", S=rows)):
        with pytest.raises(InputError, match="`id` or `drop`"):
            read(path, target="y")
        assert read(path, target="y", id=name).feature_names == ("x",)
        overrule = {"features": "*"} if isinstance(value(0), int) else {"categorical": name}
        assert read(path, target="y", **overrule).feature_names == (name, "x")


def test_categorical_keeps_spellings_and_codes(tmp_path):
    path = write(tmp_path / "a.csv", "gene,stage,y\nAa,1,0\naa,2,1\nAA,3b,1\n")
    data = read(path, target="y", categorical="gene,stage")
    assert data.X.to_dict("list") == {"gene": ["Aa", "aa", "AA"], "stage": ["1", "2", "3b"]}


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        (["007", "7.0", "1"], [7, 7, 1]),
        (["1E5", "10E4", "2E3"], ["1E5", "10E4", "2E3"]),
        (["007", "NA", "Zürich"], ["007", "NA", "Zürich"]),
        (["1.10", "1.1", "1.2"], ["1.10", "1.1", "1.2"]),
        (["1.10", "1.2", "2.0"], ["1.1", "1.2", "2"]),
        (["9007199254740993", "9007199254740992", "1"], [2**53 + 1, 2**53, 1]),
    ],
)
def test_task_ids(tmp_path, typed, ids):
    rows = [["t", "x", "y"]] + [[task, 1, 2] for task in typed]
    for path in (write(tmp_path / "a.csv", rows), write_workbook(tmp_path / "a.xlsx", S=rows)):
        assert read(path, target="y", task="t").X["t"].tolist() == ids


def test_roles_views_and_patterns(tmp_path):
    text = 'who,g1,g2,"w, kg",n[1],ya,yb\nb,1,2,3,4,TRUE,0\nb,5,6,7,8,false,1\n'
    path = write(tmp_path / "a.csv", text)
    views = {"genes": "G*", "body": ["w, kg"]}
    data = read(path, target="ya,yb", group="who", drop="n[1]", views=views)
    assert data.views == {"genes": ["g1", "g2"], "body": ["w, kg"]}
    assert data.y.to_dict("list") == {"ya": [True, False], "yb": [0, 1]}
    assert data.groups.tolist() == ["b", "b"]
    assert "n[1]" in read(path, target="y?", group="who", views=views).feature_names


@given(
    st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 2), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, locale, encoding):
    separator, mark = locale
    values = [(0.5, 0.25), *values]
    rows = [["größe", "y"]] + [[repr(v).replace(".", mark) for v in row] for row in values]
    path = tmp_path_factory.mktemp("t") / "a.csv"
    data = read(write(path, delimited(rows, separator).encode(encoding)), target="y")
    np.testing.assert_array_equal(np.column_stack([data.X["größe"], data.y]), values)


LONG = [["site", "x", "note", "y"]] + [["ab"[i % 2], i / 8, "uv"[i % 2], i / 4] for i in range(80)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,1,u", "Line 72 has 3 cells"),
        ('a,1,"u,v"', "Line 72 has 3 cells"),
        ("a,1,u,2,3", "Line 72 has 5 cells"),
        ("a,1,u\na,1,u,2,3", "Line 72 has 3 cells"),
        ('a,1,"u,2\nb,1,"v",3', "Line 72 .* quote"),
        ('a,1,"u,2\nb,1,u,2\nb,1,v",3', "Line 72 .* quote.*down to line 74"),
        ("#a\na,1,u,2", "Line 72 is a comment between"),
        ("a,one,u,2", "line 72: 'x' is a column of numbers"),
        ("a,1\x002,u,2", "line 72: 'x' is a column of numbers"),
        ('\na,1,"u\nv",2\na,TRUE,u,2', "line 75: 'x' is a column of numbers"),
    ],
)
def test_a_fault_below_the_first_rows_is_found(tmp_path, row, message):
    text = delimited(LONG[:71]) + row + "\n" + delimited(LONG[71:])
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.csv", text), target="y", task="site", drop="note")


def test_what_the_first_rows_do_not_show(tmp_path):
    rows = "x;z;y\n" + "1;2;3\n" * 60 + "1.234;n/a;0,5\n"
    data = read(write(tmp_path / "a.csv", rows), target="y")
    np.testing.assert_array_equal([*data.X.iloc[-1], data.y.iloc[-1]], [1234, np.nan, 0.5])


def test_a_quoted_cell_may_hold_lines_that_look_like_rows(tmp_path):
    path = write(tmp_path / "a.csv", 'a,note,y\n1,"first\nthen, this, that",3\n2,b,4\n')
    data = read(path, target="y", id="note")
    assert data.ids["note"].tolist() == ["first\nthen, this, that", "b"]


@pytest.mark.parametrize(
    ("text", "values"),
    [("x\n1,5\n2,25\n3,5\n", [1.5, 2.25, 3.5]), ("x\nfish oil\nsun flower\n", None)],
)
def test_one_column_is_not_split(tmp_path, text, values):
    for options in ({}, {"features": "x"}):
        data = read(write(tmp_path / "a.csv", text), **options)
        assert data.X.to_dict("list") == {"x": values or text.splitlines()[1:]}


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, CLEAN.encode())
    os.close(writing)
    try:
        assert_is_table(read(f"/dev/fd/{reading}", target="score", task="site"))
    finally:
        os.close(reading)


def test_a_hidden_sheet_is_read_only_if_named(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Old=TABLE[:3], New=TABLE)
    book = openpyxl.load_workbook(path)
    book["Old"].sheet_state, book.active = "veryHidden", 1
    book.save(path)
    assert_is_table(read(path, target="score", task="site"))
    assert len(read(path, sheet="Old").X) == 2


@pytest.mark.parametrize(("last", "first"), [("2,5", 1234), ("2.5", 1.234), ("1,234.5", 1.234)])
def test_a_late_row_settles_a_doubtful_mark(tmp_path, last, first):
    path = write(tmp_path / "a.tsv", "x\ty\n" + "1.234\t1\n" * 60 + f"7\t{last}\n")
    assert read(path, target="y").X["x"][0] == first


def test_a_doubtful_mark_in_a_late_row_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match=r"line 62.*`decimal"):
        read(write(tmp_path / "a.tsv", "x\ty\n" + "5\t1\n" * 60 + "1,234\t2\n"))


def test_nan_in_any_spelling_is_missing_among_numbers(tmp_path):
    data = read(write(tmp_path / "a.csv", "x,y\nNan,1\n+nan,2\n2,3\n"), target="y")
    assert data.X["x"].isna().tolist() == [True, True, False]


def test_a_mark_of_byte_order_is_no_part_of_the_first_number(tmp_path):
    path = write(tmp_path / "a.csv", "1.5,2\n2.5,3\n".encode("utf-8-sig"))
    assert read(path, header=False).X.to_dict("list") == {"1": [1.5, 2.5], "2": [2, 3]}


def test_a_file_large_enough_for_pandas_to_read_in_parts(tmp_path):
    rows = "a,1,u,0.25\n" * 100 + "a,1,01,0.25\n" * 599_900  # Some parts see only numbers.
    path = write(tmp_path / "a.csv", f"Trial 7\nsite,x,c,y\n{rows}007,n/a,NA,2\n")
    data = read(path, target="y", task="site", categorical="c")
    ends = data.X.fillna({"x": -1}).iloc[[0, -1]]
    assert ends.to_numpy().tolist() == [[1, "u", "a"], [-1, "NA", "007"]]
    assert data.X["c"].value_counts().to_dict() == {"01": 599_900, "u": 100, "NA": 1}
    assert (len(data.y), data.y.sum()) == (600_001, 150_002)


def test_a_merged_cell_holds_for_its_rows(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", S=[["Trial 7"], *TABLE])
    book = openpyxl.load_workbook(path)
    for cells in ("A1:E1", "A3:A4", "A5:A6"):
        book["S"].merge_cells(cells)
    book.save(path)
    assert_is_table(read(path, target="score", task="site"))


def test_a_formula_with_no_value_is_refused(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", S=changed(2, "dose", "=B3*2"))
    with pytest.raises(InputError, match="Row 3: 'dose' is a formula with no stored value"):
        read(path, target="score")
    assert len(read(path, target="score", drop="dose").X) == 4


def test_numbers_as_text_in_a_sheet_may_have_a_decimal_comma(tmp_path):
    assert_is_table(
        read(write_workbook(tmp_path / "a.xlsx", S=COMMAS), target="score", task="site")
    )
    path = write_workbook(tmp_path / "a.xlsx", S=[["x"], ["2,5"], ["1.234"]])
    assert read(path).X["x"].tolist() == [2.5, 1234]
    with pytest.raises(InputError, match="Use one mark"):
        read(write_workbook(tmp_path / "a.xlsx", S=[["x"], ["2,5"], [1.234]]))


def test_a_wide_table_keeps_its_numbers_blanks_and_late_words(tmp_path):
    numbers = np.random.default_rng(0).normal(size=(300, 2100)).round(2)
    numbers[280, 1] = np.nan
    table = pd.DataFrame(numbers).add_prefix("g").assign(code=["007"] * 299 + ["other"])
    table.to_csv(tmp_path / "a.csv", index=False)
    X = read(tmp_path / "a.csv", categorical="code").X
    np.testing.assert_array_equal(X.drop(columns="code"), numbers)
    assert X.code.tolist() == table.code.tolist()
