"""Damaged files give a result or our own error, and never another exception."""

import random
import re

import numpy as np
import pytest
from scipy import sparse
from support.files import TABLE, cell, delimited, write

from polytask import InputError
from polytask.io import read, read_like
from polytask.io.readers import _delimited, _mat

ARFF = """@relation 'r: -C 1'
@attribute y {0,1}
@attribute 'a b' real % note
@attribute c {'p q',r}
@data
"""
ROLES = {"target": "score", "task": "site"}
SAMPLES = {
    "commas.csv": (delimited(TABLE), ROLES),
    "semicolons.csv": (delimited(TABLE, ";").replace(".", ","), {}),
    "spaces.txt": ('"a" "b"\n"1" 0.5 "u"\n"2" 1.5 "v"\n"3" 2 "u"\n', {}),
    "numbers.csv": ("1,2.5,3\n2,0.5,4\n1,1.5,2\n2,3.5,1\n", {"target": "3"}),
    "turned.csv": ("gene,p,q,r\ng,1,2,3\nh,4,5,6\ny,u,v,u\n", {"target": "y"}),
    "joined.csv": ("id,x,y\n1,0.5,u\n2,1.5,v\n3,2,u\n", {"target": "y", "id": "id"}),
    "dates.csv": (
        "#a\nd,e,x\nu,u,kg\n13/01/24,3 Jan 2024,.\n01/02/24,2024-01-05 10:30+01:00,9\n!end\n",
        {"skip_rows": 1, "missing": "x=9"},
    ),
    "dense.arff": (ARFF + "1,0.5,'p q'\n0,?,r\n", {}),
    "sparse.arff": (ARFF + "{0 1,1 0.5}\n{}\n{2 r}\n", {}),
    "labels.svm": ("0,2 1:0.5 3:2\n 2:1\n2 1:3 # note\n", {}),
    "counts.svm": ("3 4 3\n0,2 0:1\n\n2 1:3\n", {}),
}
JUNK = [
    *"{}'\",;%#\\@?-+:.| \t\n\r\0é²٣\ufeff",
    *["", "0", "9" * 25, "1e999", "NA", "nan", "inf", "true", "Total", "qid:1", "\n\n", '""'],
]
N_CASES = 120


def damaged(text, rng):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces) + 1)
        new = [rng.choice(rng.choice([JUNK, pieces or JUNK])) for _ in range(rng.randint(0, 2))]
        pieces[start : start + rng.choice([0, 1, 1, 2, 10, 99])] = new
    content = "".join(pieces).encode(rng.choice(["utf-8"] * 8 + ["utf-16"]))
    return content[: -1 if rng.random() < 0.1 else None]


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_data_or_our_error(tmp_path, name):
    text, roles = SAMPLES[name]
    rng, paths = random.Random(0), [write(tmp_path / name, text)]
    turned = {"transpose": paths[:1]} if name == "turned.csv" else {}
    paths += [write(tmp_path / "other.csv", "id,z\n3,1\n1,2\n")] if "id" in roles else []
    layout, n_read = read(paths, **roles, **turned).layout, 0
    for case in range(N_CASES):
        write(paths[0], damaged(text, rng))
        try:
            if case % 3:
                data = read(paths, **roles, **turned)
            else:
                data = read_like(paths, layout, with_targets=True, **turned)
        except InputError:
            continue
        n_read += 1
        assert data.X.shape[1] == len(data.feature_names) + (data.task_column is not None)
        assert data.y is None or len(data.y) == data.X.shape[0]
    assert 0 < n_read < N_CASES


def test_the_quick_reading_of_a_table_equals_that_row_by_row(tmp_path, monkeypatch):
    def outcome(path):
        try:
            data = read(path, **ROLES)
        except InputError as error:
            return str(error)
        return data.X.to_csv(), data.y.to_csv(), data.notices

    rng, paths = random.Random(0), []
    for case in range(N_CASES):
        text = delimited(TABLE + TABLE[1:], rng.choice(",;\t"), rng.choice(["\n", "\r\n"]))
        cut = text.index("Bern")
        rest = damaged(text[cut:], rng).decode(errors="ignore")
        paths.append(write(tmp_path / f"{case}.csv", text[:cut] + rest))
    quick = [*map(outcome, paths)]
    monkeypatch.setattr(_delimited, "_plain", lambda *_: None)
    assert quick == [*map(outcome, paths)]
    assert 0 < sum(isinstance(result, str) for result in quick) < N_CASES


def test_any_matlab_variables_give_data_or_our_error(tmp_path, monkeypatch):
    rng, path, n_read = random.Random(0), write(tmp_path / "a.mat", ""), 0

    def variable(depth):
        shape = rng.choices([0, 1, 2, 3], [1, 8, 4, 12], k=2)
        if depth < 2 and all(shape) and rng.random() < 0.4:
            entries = [variable(depth + 1), variable(depth + 1)]
            return cell([rng.choices(entries, [4, 1], k=shape[1]) for _ in range(shape[0])])
        kinds = [np.asarray] * 5 + [sparse.csc_array, np.isnan, lambda _: np.array(["u"])]
        return rng.choice(kinds)(np.full(shape, rng.choice([0.5, 1, 1, np.nan, np.inf])))

    def variables(*_):
        return {name: variable(0) for name in rng.choice(["Xy", "Xy", "X", "ab", "Xab"])}

    monkeypatch.setattr(_mat, "load_isolated", variables)
    for _ in range(3 * N_CASES):
        try:
            data = read(path, cells=rng.choice([None, "views", "tasks"]))
        except InputError:
            continue
        n_read += 1
        assert data.y is None or len(data.y) == data.X.shape[0]
    assert 0 < n_read < 3 * N_CASES
