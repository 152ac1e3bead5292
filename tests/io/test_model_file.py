import copy
import errno
import io
import json
import subprocess
import sys
import zipfile
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from support.saved import FEATURES, fitted_models, make_table, predictions

import polytask
from polytask import penalties
from polytask.io.saving._classes import declared_state
from polytask.io.saving._tree import from_tree, to_tree

TABLE = make_table()


@pytest.fixture(scope="module")
def models():
    return fitted_models(TABLE)


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in models.items():
        polytask.save(model, folder / name, keep_data=True)
    return folder


def state(value):
    """Without a warm start, and without what cached properties derive from the rest."""
    derived = {k for k in vars(value) if hasattr(getattr(type(value), k, None), "__get__")}
    return {k: v for k, v in vars(value).items() if k not in {"_state", *derived}}


def assert_same(first, second):
    if isinstance(first, BaseEstimator) or is_dataclass(first):
        assert type(first) is type(second)
        assert_same(*(state(m) for m in (first, second)))
    elif isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, list | tuple):
        assert type(first) is type(second)
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    else:
        assert first == second or repr(first) == repr(second)


def rewritten(source, target, change):
    """A well-formed ZIP file whose members have passed through `change`."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_every_model_comes_back_whole(models, folder):
    for name, model in models.items():
        assert_same(model, polytask.load(folder / name))


def test_a_new_process_predicts_bit_for_bit_the_same(models, folder):
    script = (
        "import gc; gc.disable();"  # It would only slow the imports.
        "import json, pathlib, sys, polytask; from support.saved import make_table, predictions;"
        "files = pathlib.Path(sys.argv[1]).iterdir();"
        "print(json.dumps({f.name: predictions(polytask.load(f), make_table()) for f in files}))"
    )
    tests = Path(__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", script, folder], cwd=tests)
    assert json.loads(printed) == {name: predictions(m, TABLE) for name, m in models.items()}


def test_thresholds_by_task_survive(folder):
    model, X = polytask.load(folder / "CASOClassifier"), TABLE[FEATURES]
    positive = model.predict(X) == "yes"
    np.testing.assert_array_equal(positive, model.decision_function(X) > [2.5, -1.5])
    assert (positive != (model.decision_function(X) > 0)).any()


def test_a_loaded_model_adapts_and_fits_again(models, folder):
    old, new = models["CASORegressor"], polytask.load(folder / "CASORegressor")
    X = TABLE[FEATURES].assign(site="Basel")
    np.testing.assert_array_equal(old.adapt(X, TABLE.z).coef_, new.adapt(X, TABLE.z).coef_)
    np.testing.assert_array_equal(clone(old).fit(X, TABLE.z).coef_, new.fit(X, TABLE.z).coef_)


def test_what_cannot_be_saved_is_refused(tmp_path):
    model = polytask.MultiTaskRegressor()
    with pytest.raises(NotFittedError):
        polytask.save(model, tmp_path / "m")
    scaled = make_pipeline(MinMaxScaler(), model).fit(TABLE[FEATURES], TABLE.y)
    with pytest.raises(TypeError, match="cannot hold a MinMaxScaler"):
        polytask.save(scaled, tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_penalty_of_the_users_own_is_refused_by_name(tmp_path):
    class Mine(penalties.L21):
        pass

    model = polytask.MultiTaskRegressor(penalty=Mine()).fit(TABLE[FEATURES], TABLE.y)
    with pytest.raises(TypeError, match=r"cannot hold a Mine.*pickle or joblib"):
        polytask.save(model, tmp_path / "m")


@pytest.mark.parametrize("name", ["CASOClassifier", "HierarchicalRegressor", "search"])
def test_a_file_that_lacks_any_required_key_is_refused(folder, tmp_path, name):
    with zipfile.ZipFile(folder / name) as archive:
        index = json.loads(archive.read("model.json"))
    state = declared_state(index["model"]["class"])
    for key in state.attributes.keys() - state.optional:
        edited = copy.deepcopy(index)
        del edited["model"]["fitted"][key]
        members = {"model.json": json.dumps(edited)}
        with pytest.raises(ValueError, match=f"lacks '{key}'"):
            polytask.load(rewritten(folder / name, tmp_path / "m", members.get))


def test_what_a_user_adds_to_a_model_is_kept(models, tmp_path):
    model = copy.copy(models["L21"])
    model.study, model.score = {"year": 2020}, 0.9  # The second hides a method, and is left out.
    polytask.save(model, tmp_path / "m")
    assert polytask.load(tmp_path / "m").study == {"year": 2020}


def test_what_a_user_added_in_format_1_may_have_any_name(tmp_path):
    sample = Path(__file__).parent / "samples" / "format-1" / "L21.polytask"
    added = {"feature_names": FEATURES, "columns": "mine", "_note": 1, "made_": 2}
    with zipfile.ZipFile(sample) as archive:
        index = json.loads(archive.read("model.json"))
    index["model"]["fitted"] |= added
    members = {"model.json": json.dumps(index)}
    model = polytask.load(rewritten(sample, tmp_path / "m", members.get))
    assert {key: getattr(model, key) for key in added} == added
    assert predictions(model, TABLE) == predictions(polytask.load(sample), TABLE)


def test_a_search_is_saved_without_its_own_scoring_function(tmp_path):
    X, model = TABLE[FEATURES], polytask.MultiTaskRegressor(penalty=penalties.Ridge())
    search = polytask.MultiTaskSearchCV(model, cv=2, scoring=lambda m, X, y: m.score(X, y))
    with pytest.warns(UserWarning, match="scoring is code"):
        polytask.save(search.fit(X, TABLE.y), tmp_path / "m")
    np.testing.assert_array_equal(polytask.load(tmp_path / "m").predict(X), search.predict(X))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_save_leaves_the_earlier_file(models, tmp_path, monkeypatch, failure):
    def fail(*arguments, **options):
        raise failure

    (tmp_path / "m").write_text("earlier")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        polytask.save(models["L21"], tmp_path / "m")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m": "earlier"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 3', b'"version": 99', "version 99, newer.*Upgrade"),
        (b'"class": "L21"', b'"class": "os.system"', "'os.system', which this release does not"),
        (b'"n_iter_"', b'"predict"', "no attribute 'predict'"),
        (b'"coef_"', b'"other"', "damaged"),
    ],
)
def test_newer_and_foreign_content_is_refused(folder, tmp_path, old, new, message):
    path = rewritten(folder / "L21", tmp_path / "m", lambda _, content: content.replace(old, new))
    with pytest.raises(ValueError, match=message):
        polytask.load(path)


@pytest.mark.parametrize(("shape", "dtype"), [((10**6, 10**6), "<f8"), ((1,), "|O")])
def test_an_array_that_claims_a_huge_size_or_a_pickle(folder, tmp_path, shape, dtype):
    stream = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    forged = stream.getvalue() + bytes(8)
    path = rewritten(folder / "L21", tmp_path / "m", lambda n, c: forged if n == "0.npy" else c)
    with pytest.raises(ValueError, match="does not match its content"):
        polytask.load(path)


def test_a_file_that_inflates_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", bytes(2**25))
    with pytest.raises(ValueError, match="claims to hold"):
        polytask.load(tmp_path / "m")


@settings(max_examples=100)
@given(st.floats(0, 1), st.sampled_from([0, 1, 4, 10**6]), st.binary(max_size=4))
def test_damage_is_refused_or_changes_nothing(models, folder, tmp_path_factory, place, cut, junk):
    content = (folder / "AGILERegressor").read_bytes()
    start = int(place * len(content))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:start] + junk + content[start + cut :])
    try:
        outcome = polytask.load(path)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "is not a polytask model, or is damaged" in outcome
    else:
        assert_same(models["AGILERegressor"], outcome)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(
    st.recursive(
        LEAVES,
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(st.tuples(st.integers()) | st.text(), inner)
        ),
        max_leaves=8,
    )
)
def test_plain_values_come_back(value):
    text = json.dumps(to_tree(value, []), allow_nan=False)
    assert repr(from_tree(json.loads(text), None, 2)) == repr(value)
