import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from support.cases import SETTINGS, make_case
from support.multitask import judge

from polytask import MultiTaskClassifier, MultiTaskRegressor
from polytask._penalized import working_set
from polytask.penalties import L21, ElasticNet

SMOOTH = ["squared", "squared_hinge", "logistic"]


@pytest.fixture(scope="module", autouse=True)
def never_from_moments():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("polytask._data.problem.RowProblem.is_tall", False)
        yield


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_squared_loss_matches_cvxpy(container, setting):
    case = make_case(*setting, n=22)
    case.X = container(case.X)
    judge(case, MultiTaskRegressor(penalty=L21(alpha=0.5)))


@given(
    seed=st.integers(0, 1000),
    setting=st.sampled_from(SETTINGS),
    loss=st.sampled_from(SMOOTH),
    kind=st.sampled_from([L21, ElasticNet]),
    l1_ratio=st.sampled_from([0.5, 1.0]),
    n_tasks=st.sampled_from([2, 8, 11]),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_agrees_with_splitting(seed, setting, loss, kind, l1_ratio, n_tasks, container):
    """With more features than the first working set takes."""
    case = make_case(*setting, classify=True, d=260, n_tasks=n_tasks, seed=seed)
    case.X = container(case.X)
    model = MultiTaskClassifier(penalty=kind(alpha=0.08, l1_ratio=l1_ratio), loss=loss)
    fast = case.fit(clone(model), tol=1e-8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(working_set, "suits", lambda *_: False)
        plain = case.fit(model, tol=1e-3)
    assert plain.objective_ - plain.dual_gap_ <= fast.objective_ * (1 + 1e-12)
    assert fast.objective_ - fast.dual_gap_ <= plain.objective_ * (1 + 1e-12)
    assert (np.diff(fast.history_["objective"]) <= 1e-12).all()


def test_shared_sample_weights_equal_repeated_rows():
    case, counts = make_case(d=30, n_tasks=10), np.arange(24) % 3
    model = MultiTaskRegressor(penalty=L21(alpha=1.0), tol=1e-12)
    weighted = clone(model).fit(case.X, case.y, sample_weight=counts)
    repeated = model.fit(case.X.repeat(counts, axis=0), case.y.repeat(counts, axis=0))
    assert weighted.coef_ == pytest.approx(repeated.coef_, abs=1e-8)


def test_only_the_gradient_visits_all_features(monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    X = rng.normal(size=(80, 5000))
    y = X[:, :3] @ rng.normal(size=(3, 6))

    class Watched(working_set.QuadraticModel):
        def __init__(self, design, *args):
            sizes.append(design.n_features)
            super().__init__(design, *args)

    monkeypatch.setattr(working_set, "QuadraticModel", Watched)
    model = MultiTaskRegressor(penalty=L21(alpha=0.3)).fit(X, y)
    assert np.flatnonzero(model.selected_features_).tolist() == [0, 1, 2]
    assert max(sizes) < 250
    assert model.n_iter_ <= 5


@pytest.mark.parametrize("loss", SMOOTH)
def test_warm_starts_reach_the_cold_result(loss):
    case = make_case(classify=True, d=40)
    warm = case.fit(MultiTaskClassifier(loss=loss, warm_start=True, tol=1e-9))
    assert case.fit(warm).n_iter_ == 0
    other = make_case(classify=True, d=40, seed=1, intercept=False)
    other.X *= 1000  # The old model's scores are now huge, and wrong.
    for data, alpha in [(case, 0.1), (case, 100.0), (case, 0.02), (other, 50.0)]:
        data.fit(warm, penalty__alpha=alpha)
        cold = data.fit(clone(warm))
        assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-8)
        assert np.array_equal(warm.selected_features_, cold.selected_features_)


@pytest.mark.parametrize("penalty", [L21(), ElasticNet(l1_ratio=1)], ids=repr)
@pytest.mark.parametrize("loss", SMOOTH)
def test_constant_empty_and_repeated_features(loss, penalty):
    case = make_case("long", awkward=True, classify=True)
    first_task = case.X[:, :1] == 0
    extra = [np.full((len(case.X), 1), 7.0), 0 * first_task, case.X[:, 1:2], case.X[:, 2:3]]
    extra[-1] = np.where(first_task, 3.0, extra[-1])
    case.X = np.hstack([case.X, *extra])
    model = case.fit(MultiTaskClassifier(penalty=penalty, loss=loss, tol=1e-8))
    assert not model.coef_[:, 6:8].any()
    assert model.coef_[0, -1] == 0


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_separable_classes_at_a_tiny_strength(loss):
    case = make_case(classify=True, d=40)
    model = case.fit(MultiTaskClassifier(penalty=L21(alpha=1e-4), loss=loss))
    assert model.score(case.X, case.y) == 1
