"""A program written against a release keeps working, or the changelog says what it must do."""

import inspect
import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from support.interface import flags, signature

RELEASES = sorted(Path(__file__).parent.glob("*.json"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
UPGRADE_STEPS = CHANGELOG.partition("## What you must do")[2].partition("\n## ")[0]


def is_announced(name):
    """Whether an upgrade step has the name in code."""
    spans = " ".join(UPGRADE_STEPS.split("`")[1::2])
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", spans))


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
    assert is_announced("sort_classes")
    assert not is_announced("sort")


def changes(path, old):
    """What has become of a released name: sentences that begin with the name to announce."""
    owner, _, member = path.rpartition(".")
    name = re.split("[:.]", path)[-1]
    try:
        if old is not None:
            found = breaks(old, signature(resolve_name(path)))
            return [f"{name}: {fault}" if fault == "positions moved" else fault for fault in found]
        if "." in path.partition(":")[2]:
            cls = resolve_name(owner)
            remains = member in dir(cls) or member in inspect.signature(cls).parameters
            return [] if remains else [f"{name} is gone"]
        resolve_name(path)
    except AttributeError:
        top = path.partition(":")[2].partition(".")[0]
        return [f"{name if hasattr(resolve_name(path.partition(':')[0]), top) else top} is gone"]
    return []


@every_release
def test_each_changed_name_or_default_has_an_upgrade_step(release):
    silent = {
        (path, change)
        for path, old in json.loads(release.read_text())["names"].items()
        for change in changes(path, old)
        if not is_announced(re.match(r"\w+", change)[0])
    }
    assert silent == set()


@every_release
def test_each_removed_flag_has_an_upgrade_step(release):
    for command, old in json.loads(release.read_text())["flags"].items():
        assert [f for f in set(old) - set(flags(command)) if not is_announced(f)] == [], command
