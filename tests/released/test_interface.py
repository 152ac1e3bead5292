"""A program written against a release keeps working."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
from support.interface import flags, signature

RELEASES = sorted(Path(__file__).parent.glob("*.json"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)


def breaks(old, new):
    """The ways in which a call that suited the old signature may fail or differ with the new."""
    positional = [[p[0] for p in side if p[1].startswith("POSITIONAL")] for side in (old, new)]
    faults = [] if positional[1][: len(positional[0])] == positional[0] else ["positions moved"]
    before, now = ({name: default for name, _, default in side} for side in (old, new))
    faults += [f"{name} is gone" for name in before if name not in now]
    faults += [
        f"{name} has another default"
        for name, default in before.items()
        if default is not None and now.get(name, default) != default
    ]
    return faults + [
        f"{name} is new and required"
        for name, kind, default in new
        if name not in before and default is None and not kind.startswith("VAR")
    ]


def test_a_break_is_noticed():
    old = signature(lambda a, b=1, *, c=2: None)
    assert breaks(old, signature(lambda a, b=1, d=0, *, c=2, e=3: None)) == []
    assert breaks(old, signature(lambda a, *, b=0, e: None)) == [
        "positions moved",
        "c is gone",
        "b has another default",
        "e is new and required",
    ]


@every_release
def test_names_and_arguments_remain(release):
    faults = {}
    for path, old in json.loads(release.read_text())["names"].items():
        if old is not None:
            faults[path] = breaks(old, signature(resolve_name(path)))
        elif "." in path.partition(":")[2]:
            owner, _, member = path.rpartition(".")
            cls = resolve_name(owner)
            remains = member in dir(cls) or member in inspect.signature(cls).parameters
            faults[path] = [] if remains else ["it is gone"]
        else:
            resolve_name(path)
    assert {path: found for path, found in faults.items() if found} == {}


@every_release
def test_flags_remain(release):
    for command, old in json.loads(release.read_text())["flags"].items():
        assert set(old) - set(flags(command)) == set(), command
