import io
import re
import sys
import threading
import warnings

import numpy as np
import pytest

import polytask
from polytask import penalties
from polytask._numerics import loop
from polytask.cli import _messages, _output, _scores, _training
from polytask.cli._options import PENALTIES
from polytask.metrics._formulas import METRICS
from polytask.model_selection import _progress

FIT = "fit a.csv --target y --task site --id name --model ridge --set alpha=1 --out m"


@pytest.mark.parametrize(
    "fault",
    [
        lambda *_: np.ones(2) + np.ones(3),
        lambda *_: {}["key"],
        lambda *_: _output.print_facts({}),  # A ValueError of Python's, in the midst of our code.
    ],
)
def test_a_bug_looks_like_a_bug(run, table, monkeypatch, fault):
    monkeypatch.setattr(polytask, "save", fault)
    said = run(FIT, 1).err
    assert "polytask has a bug" in said
    assert "Traceback" not in said
    for line in (f"{FIT} --debug", f"--debug {FIT}"):
        assert "Traceback" in run(line, 1).err


def test_so_does_one_in_another_thread(run, table, monkeypatch):
    monkeypatch.setattr(loop, "raise_if_cancelled", lambda *_: np.ones(2) + np.ones(3))
    assert "polytask has a bug" in run(f"{FIT} --jobs 2", 1).err


def test_debug_also_shows_where_a_mistake_was_found(run, table):
    assert "Traceback" in run(f"{FIT} --drop nothing --debug", 2).err


def test_only_our_own_warnings_are_notices(run, table, monkeypatch):
    def prepare(*arguments):
        warnings.warn("'oneOf' deprecated", UserWarning, stacklevel=2)  # It blames our code.
        return original(*arguments)

    original = _training.prepare
    monkeypatch.setattr(_training, "prepare", prepare)
    table.assign(y=(table.u > 0) | (table.site == "007")).to_csv("a.csv", index=False)
    said = run(f"{FIT} --set pool_intercepts=false").err
    assert said.count("Note: Task '007' has one class") == 1
    assert "oneOf" not in said
    assert "UserWarning: 'oneOf' deprecated" in run(f"{FIT} --debug").err


@pytest.mark.parametrize(
    ("library", "command"),
    [
        ("Name it with `id` or `drop`.", "Name it with --id or --drop."),
        ('Give `features="*"`.', 'Give --features "*".'),
        ("`stack=True`, `header=False`, `header=True`", "--stack, --no-header, --header"),
        ('`decimal=","`, `views`, `transpose=["a.csv"]`', "--decimal ,, --view, --transpose a.csv"),
        ('Give `unseen="mean"` or `task_column`.', "Give --set unseen=mean or --task."),
        ("Raise `max_iter`.", "Raise max_iter."),
        ("The column '`drop`' is odd.", "The column '`drop`' is odd."),
    ],
)
def test_messages_name_the_commands_flags(library, command):
    assert _messages.with_flags(library) == command


def test_a_notice_is_told_once_but_one_that_only_ends_alike_is_told_too():
    messages, texts = _messages.Messages(), ["rna.csv lacks a row.", "mirna.csv lacks a row."]
    for text in (*texts, texts[0], f"study: {texts[1]}"):
        messages.tell(text)
    assert messages.notices == texts


def test_an_output_that_lacks_a_sign_gets_a_plain_one(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    with _messages.Messages().showing():
        print("−0.5 in Zürich, 東", flush=True)
    assert stream.buffer.getvalue().decode("cp1252").strip() == r"-0.5 in Zürich, \u6771"


def test_long_work_leaves_lines_in_a_log(monkeypatch):
    lines, enough = [], threading.Event()

    class Log(io.StringIO):
        def write(self, text):
            lines.extend(text.split("\n")[:1] if text.strip() else [])
            if len(lines) > 1:
                enough.set()

    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(sys, "stderr", Log())
    with _progress.shown_progress("Reading"):
        assert enough.wait(30)
    assert all(re.fullmatch(r"Reading: \d+ s so far\.", line) for line in lines)


def test_every_metric_has_its_words():
    assert _scores.MEANINGS.keys() == METRICS.keys()


def test_no_name_steers_a_terminal(run, table):
    code = "\x1b]0;title\x07\x9b2J"
    table = table.assign(site=code + table.site, y=np.where(table.u > 0, f"{code}a", "b"))
    table.rename(columns={"u": f"u{code}"}).to_parquet("a.parquet")
    fit = FIT.replace("a.csv", "a.parquet")
    for line in (
        f"{fit} --positive {code}a",
        "evaluate m a.parquet",
        "predict m a.parquet",
        "explain m",
    ):
        result = run(line)
        assert r"\x1b]0;title" in result.out
        assert (result.out + result.err).replace("\n", "").isprintable()


def test_every_penalty_has_a_name():
    classes = {name.title().replace("_", "") for name in PENALTIES}
    assert {*classes, "Penalty"} == set(penalties.__all__)
