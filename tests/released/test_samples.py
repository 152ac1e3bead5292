"""A model that a release saved opens whole, and does what it did."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.uses import uses

import polytask
from polytask.io._model_file import VERSION

SAMPLES = sorted((Path(__file__).parents[1] / "io" / "samples").glob("*/*.polytask"))
every_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda p: f"{p.parent.name}-{p.stem}")


def assert_as_recorded(actual, path):
    for use, values in json.loads((path.parent / "outputs.json").read_text())[path.stem].items():
        if np.asarray(values).dtype.kind == "f":  # Another machine may round otherwise.
            np.testing.assert_allclose(actual[use], values, rtol=1e-7, atol=1e-6, err_msg=use)
        else:
            assert actual[use] == values, use


@every_sample
def test_every_use_gives_what_it_gave_also_once_saved_anew(path, tmp_path):
    assert_as_recorded(uses(path), path)
    if path.parent.name == f"format-{VERSION}":
        return  # Nothing was converted, and test_model_file saves today's models.
    shutil.copy(path.parent / "table.csv", tmp_path)
    polytask.save(polytask.load(path), tmp_path / path.name)
    assert_as_recorded(uses(tmp_path / path.name), path)


@every_sample
def test_every_public_parameter_and_attribute_is_there(path):
    with zipfile.ZipFile(path) as archive:
        saved = json.loads(archive.read("model.json"))["model"]
    names = [name for name in saved.get("fitted", ()) if name.endswith("_")]
    names += saved["parameters"] if names else []
    model = polytask.load(path)
    assert [name for name in names if not hasattr(model, name)] == []
