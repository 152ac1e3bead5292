"""The reference lists every public name, and `help` describes every parameter."""

import inspect
import re
from pathlib import Path

import pytest

import polytask

EXPORTS = {name: getattr(polytask, name) for name in (*polytask.__all__, "plot", "report")}
PUBLIC = {
    name: getattr(module, name)
    for module in (polytask, *filter(inspect.ismodule, EXPORTS.values()))
    for name in module.__all__
    if not inspect.ismodule(EXPORTS.get(name))
}
# In a method, these mean what they mean throughout scikit-learn.
USUAL = {"self", "X", "y", "sample_weight", "groups", "input_features", "deep", "params"}


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("polytask")


def undescribed(thing):
    text = inspect.getdoc(thing)
    assert text, f"{thing.__name__} has no docstring."
    assert not re.search(r"\w\.md\b", text), "The manual's pages are not installed."
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return set()
    if inspect.isclass(thing) and issubclass(thing, polytask.Dataset):
        text += "\n" + inspect.getdoc(polytask.Dataset)
    entries = re.findall(r"^([\w*, ]+?)(?: :.*)?$", text, re.M)
    names = {name for name in inspect.signature(thing).parameters if not name.startswith("_")}
    return names.difference(*(re.findall(r"\w+", entry) for entry in entries))


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "reference.rst").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^   (\w+)$", page, re.M)) == sorted(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_help_describes_every_parameter(name):
    assert undescribed(PUBLIC[name]) == set()
    for label, method in inspect.getmembers(PUBLIC[name], inspect.isroutine):
        if callable(method) and is_ours(method) and not label.startswith("_"):
            assert undescribed(method) - USUAL == set(), label
