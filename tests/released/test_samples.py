"""A model that a release saved opens whole, and does what it did."""

import json
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from support.leaks import numbers_in
from support.saved import predictions
from support.uses import read_table, uses

import polytask
from polytask._state import RECORDS
from polytask.io.saving._classes import declared_state, name_of
from polytask.io.saving._model_file import VERSION

SAMPLES = sorted((Path(__file__).parents[1] / "io" / "samples").glob("*/*.polytask"))
every_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda p: f"{p.parent.name}-{p.stem}")


def assert_as_recorded(actual, path):
    for use, values in json.loads((path.parent / "outputs.json").read_text())[path.stem].items():
        if use.endswith("effects") and path.parent.name == "format-2":
            # They were shrunk then, as the coefficients still are.
            estimates = np.ravel(actual[use.replace("effects", "coefficients")])
            np.testing.assert_allclose(estimates, np.array(values)[:, 0], atol=1e-6)
        elif np.asarray(values).dtype.kind == "f":  # Another machine may round otherwise.
            np.testing.assert_allclose(actual[use], values, rtol=1e-7, atol=1e-6, err_msg=use)
        else:
            assert actual[use] == values, use


@every_sample
def test_every_use_gives_what_it_gave_also_once_saved_anew(path, tmp_path):
    assert_as_recorded(uses(path), path)
    if path.parent.name == f"format-{VERSION}":
        return  # Nothing was converted, and test_model_file saves today's models.
    shutil.copy(path.parent / "table.csv", tmp_path)
    polytask.save(polytask.load(path), tmp_path / path.name, keep_data=True)
    assert_as_recorded(uses(tmp_path / path.name), path)


@every_sample
def test_every_public_parameter_and_attribute_is_there(path):
    with zipfile.ZipFile(path) as archive:
        saved = json.loads(archive.read("model.json"))["model"]
    names = [name for name in saved.get("fitted", ()) if name.endswith("_")]
    names += saved["parameters"] if names else []
    model = polytask.load(path)
    # That parameter is gone, and what it did is in the fitted state.
    assert {name for name in names if not hasattr(model, name)} <= {"sort_classes"}


def keys_by_class(node, found):
    """Adds the keys of every object in a saved tree to `found`."""
    if isinstance(node, dict) and node.get("type") == "object":
        found[node["class"]] |= {*node.get("parameters", ()), *node.get("fitted", ())}
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            keys_by_class(child, found)


@pytest.mark.parametrize(
    "path",
    [p for p in SAMPLES if p.parent.name != f"format-{VERSION}" and "summary" not in p.name],
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_saving_an_old_file_again_cleans_it_and_keeps_its_predictions(path, tmp_path):
    old, table = polytask.load(path), read_table(path.parent)
    polytask.save(old, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        keys_by_class(json.loads(archive.read("model.json")), found := defaultdict(set))
    assert "HierarchicalRoots" not in found
    assert not any(len(table) in array.shape for array in numbers_in(tmp_path / "model").values())
    if hasattr(old, "predict") and not path.stem.startswith("command"):
        before, after = (
            predictions(own, table) for own in (old, polytask.load(tmp_path / "model"))
        )
        assert before | {"predict_interval": None} == after | {"predict_interval": None}


def test_the_newest_samples_hold_every_class_and_every_required_key():
    found = defaultdict(set)
    for path in SAMPLES:
        if path.parent.name == f"format-{VERSION}":
            with zipfile.ZipFile(path) as archive:
                keys_by_class(json.loads(archive.read("model.json")), found)
    packages = (polytask, polytask.penalties, polytask.preprocessing, polytask.model_selection)
    public = [getattr(package, name) for package in packages for name in package.__all__]
    savable = {name_of(cls) for cls in public if isinstance(cls, type)} - {None}
    assert (savable | RECORDS.keys()) - found.keys() <= {"FileEncoder"}  # Only older files have it.
    for name, keys in found.items():
        state = declared_state(name)
        assert state.attributes.keys() - state.optional <= keys, name
