import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.files import write

from polytask.io import read

HEADER = """% A comment
@RELATION 'demo: -C 2'
@attribute 'label, one' {0,1}
@Attribute "b%" {0, 1}   % another
@attribute 'it\\'s' REAL
@attribute flag {1,0}
@attribute colour {'dark red',green}

@data
"""
DENSE = HEADER + "1,0,0.5,1,green\n0,0,0,1,'dark red'\n0,?,?,0,?\n"
SPARSE = HEADER + "{0 1, 2 0.5, 4 green}\n{}\n{1 ?,2 ?,3 0,4 ?} % the end\n"


@pytest.mark.parametrize("text", [DENSE, SPARSE])
def test_dense_and_sparse_rows_give_one_table(tmp_path, text):
    data = read(write(tmp_path / "a.arff", text))
    assert list(data.y) == ["label, one", "b%"]
    np.testing.assert_array_equal(data.y, [[1, 0], [0, 0], [0, np.nan]])
    np.testing.assert_array_equal(data.X["it's"], [0.5, 0, np.nan])
    assert data.X["flag"].tolist() == [1, 1, 0]
    assert data.X["colour"].fillna("-").tolist() == ["green", "dark red", "-"]


def test_labels_last_and_from_xml(tmp_path):
    body = "".join(f"@attribute {name} numeric\n" for name in "axbz") + "@data\n{0 1,1 5}\n{2 1}\n"
    assert list(read(write(tmp_path / "c.arff", "@relation 'r: -C -2'\n" + body)).y) == ["b", "z"]
    path = write(tmp_path / "set-train.arff", "@relation r\n" + body)
    assert read(path).y is None
    xml = '<labels xmlns="urn:x"><label name="b"><label name="a"/></label></labels>'
    write(tmp_path / "set.xml", xml)
    data = read(path)
    assert data.y.to_dict("list") == {"a": [1, 0], "b": [0, 1]}
    assert data.feature_names == ("x", "z")
    assert sparse.issparse(data.X)
    np.testing.assert_array_equal(data.X.toarray(), [[5, 0], [0, 0]])
    assert read(path, target="a").feature_names == ("x", "z")
    with pytest.raises(ValueError, match="not attributes: 'q'"):
        read(path, labels=write(tmp_path / "other.xml", xml.replace('"a"', '"q"')))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,0,0.5,1", "Line 10 has 4 values"),
        ("1,0,0.5,1,blue", "Line 10 has 'blue' for 'colour'"),
        ("2,0,0.5,1,green", "Line 10 has '2'"),
        ("1,0,x,1,green", "must be a number"),
        ("1,0,0,1,'green", "quote"),
        ("{999999999999 1}", "outside 0 to 4"),
        ("{1 1, 1 1}", "twice"),
        ("{1}", "not like"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, row, message):
    with pytest.raises(ValueError, match=message):
        read(write(tmp_path / "a.arff", HEADER + row))


@given(st.data())
def test_any_sparse_table_comes_back(tmp_path_factory, data):
    name = st.text(st.characters(categories=["L", "P"], max_codepoint=255), min_size=1, max_size=6)
    names = data.draw(st.lists(name, min_size=1, max_size=4, unique=True))
    value = st.just(0.0) | st.floats(allow_infinity=False, allow_nan=False)
    rows = data.draw(st.lists(st.tuples(*[value] * len(names)), min_size=1, max_size=5))
    escaped = [name.replace("\\", "\\\\").replace("'", "\\'") for name in names]
    lines = ["@relation r", *(f"@attribute '{name}' numeric" for name in escaped), "@data"]
    lines += ["{" + ",".join(f"{j} {v}" for j, v in enumerate(row) if v) + "}" for row in rows]
    result = read(write(tmp_path_factory.mktemp("t") / "a.arff", "\n".join(lines)))
    assert result.feature_names == tuple(names)
    np.testing.assert_array_equal(result.X.toarray(), rows)


@pytest.mark.parametrize(
    "rows",
    [
        "1\t0\t0.5\t0\t'dark red'\n",
        "1 0 0.5 0 'dark red'\n",
        "1,0,0.5,0,dark red\n",
        "{0 1\t2 0.5\t3 0}\n",
        "{0\t1, 2\t0.5, 3\t0}\n",
    ],
)
def test_tabs_and_spaces_separate_values_too(tmp_path, rows):
    data = read(write(tmp_path / "a.arff", HEADER.replace("-C", "-c") + rows))
    assert [*data.y.iloc[0], *data.X.iloc[0]] == [1, 0, 0.5, 0, "dark red"]


def test_the_xml_file_overrules_a_stale_label_count(tmp_path):
    body = "".join(f"@attribute {name} numeric\n" for name in "abcd") + "@data\n1,0,1,0\n"
    path = write(tmp_path / "set-train.arff", "@relation 'r: -C 2'\n" + body)
    write(tmp_path / "set.xml", '<labels><label name="c"/><label name="d"/></labels>')
    data = read(path)
    assert (list(data.y), data.feature_names) == (["c", "d"], ("a", "b"))
    assert "although @relation says -C 2" in data.notices[0]
    write(tmp_path / "set.xml", '<labels><label name="other"/></labels>')
    data = read(path)
    assert (list(data.y), "That file is ignored" in data.notices[0]) == (["a", "b"], True)


def test_a_declared_level_is_never_missing(tmp_path):
    text = "@relation r\n@attribute x real\n@attribute y {NA,EU}\n@data\n1,NA\n2,EU\n3,?\n"
    data = read(write(tmp_path / "a.arff", text), target="y")
    assert data.y.fillna("-").tolist() == ["NA", "EU", "-"]


def test_an_option_of_a_filter_is_no_count_of_labels_and_a_quoted_mark_is_a_level(tmp_path):
    header = "@relation 'r-weka.filters.F -C 1'\n@attribute a real\n@attribute c {'?',u}\n@data\n"
    data = read(write(tmp_path / "a.arff", header + "1,'?'\n2,?\n5,u\n"))
    assert (data.y, data.X["c"].isna().tolist()) == (None, [False, True, False])


def test_text_and_numeric_levels_in_sparse_rows(tmp_path):
    header = "@relation r\n@attribute s string\n@attribute k {-1,5}\n@attribute b {0,1}\n@data\n"
    data = read(write(tmp_path / "a.arff", header + "{0 'p, q',1 5.0}\n{2 1.0}\n{0 r,1 ?}\n"))
    rows = data.X[[*"skb"]].to_csv(index=False).splitlines()
    assert rows[1:] == ['"p, q",5.0,0.0', ",-1.0,1.0", "r,,0.0"]
