import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from support.cases import make_case
from support.judge import LOSSES
from support.multitask import judge
from support.penalties import EXAMPLES, KINDS

from polytask import AGILERegressor, MultiTaskClassifier, MultiTaskRegressor, penalties
from polytask.penalties import L21, ElasticNet, Fused, Graph, Ridge, RobustFeatures

pytestmark = pytest.mark.usefixtures("reference_strengths")


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", EXAMPLES)
def test_matches_cvxpy(name, loss, layout):
    # Intercepts, and weights with unknown labels, take turns: each penalty meets all four ways.
    turn = list(EXAMPLES).index(name) + list(LOSSES).index(loss) + (layout == "long")
    classify = loss != "squared"
    case = make_case(layout, intercept=turn % 2 == 0, awkward=turn % 4 < 2, classify=classify)
    kind = MultiTaskClassifier if classify else MultiTaskRegressor
    judge(case, kind(penalty=EXAMPLES[name], loss=loss))


@pytest.mark.parametrize("d", [6, 80], ids=["tall", "more features than rows"])
@pytest.mark.parametrize(
    ("penalty", "peer"),
    [
        (L21(alpha=0.8), linear_model.MultiTaskLasso(0.8)),
        (L21(alpha=0.8, l1_ratio=0.6), linear_model.MultiTaskElasticNet(0.8, l1_ratio=0.6)),
        (ElasticNet(alpha=0.5), linear_model.ElasticNet(0.5)),
    ],
    ids=str,
)
def test_is_scikit_learns(penalty, peer, d):
    case = make_case(d=d)
    model = case.fit(MultiTaskRegressor(penalty=penalty, tol=1e-13))
    peer = clone(peer).set_params(tol=1e-13, max_iter=100_000).fit(case.X, case.y)
    assert model.coef_ == pytest.approx(peer.coef_, abs=1e-5)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-5)
    assert np.array_equal(model.coef_ == 0, peer.coef_ == 0)


@pytest.mark.parametrize("intercept", [False, True])
def test_hinge_ridge_is_an_svm(intercept):
    case, alpha = make_case(intercept=intercept, classify=True), 0.1
    model = case.fit(MultiTaskClassifier(penalty=Ridge(alpha=alpha), loss="hinge", tol=1e-10))
    C = 1 / (len(case.X) * alpha)
    peer = svm.LinearSVC(loss="hinge", C=C, fit_intercept=False, tol=1e-9, max_iter=10**6)
    if intercept:
        peer = svm.SVC(kernel="linear", C=C, tol=1e-9)
    for t, y in enumerate(case.y.T):
        scores = peer.fit(case.X, y).decision_function(case.X)
        assert model.decision_function(case.X)[:, t] == pytest.approx(scores, abs=1e-3)


def test_robust_features_is_agile_with_one_view():
    case, strengths = make_case("long"), {"alpha": 0.3, "gamma": 0.35}
    model = case.fit(MultiTaskRegressor(penalty=RobustFeatures(**strengths), tol=1e-12))
    tasks = case.X[:, 0].astype(int)
    case.weight = 1 / np.bincount(tasks)[tasks]
    agile = case.fit(AGILERegressor(**strengths, beta=0.0, tol=1e-12))
    assert model.shared_features_.any()
    assert model.outliers_.any()
    assert model.objective_ == pytest.approx(agile.objective_, rel=1e-10)
    assert model.shared_coef_ == pytest.approx(agile.shared_coef_, abs=1e-4)
    assert model.outlier_coef_ == pytest.approx(agile.outlier_coef_, abs=1e-4)
    assert np.array_equal(model.outliers_, agile.outliers_)


@pytest.mark.parametrize(
    ("limit", "simpler"),
    [
        (RobustFeatures(alpha=0.3, gamma=np.inf), L21(alpha=0.3)),
        (penalties.RobustLowRank(alpha=0.3, gamma=np.inf), penalties.TraceNorm(alpha=0.3)),
        (penalties.Dirty(alpha=np.inf, gamma=0.3), ElasticNet(alpha=0.3, l1_ratio=1)),
        (Fused(alpha=0, beta=0, gamma=0.3), L21(alpha=0.3)),
        (Fused(alpha=0.3, beta=0, gamma=0), ElasticNet(alpha=0.3, l1_ratio=1)),
        (L21(alpha=0.3, l1_ratio=0), Ridge(alpha=0.3)),
        (Graph(alpha=0, beta=0.3), Ridge(alpha=0.3)),
        (Graph(alpha=5, beta=0.3, edges=[]), Ridge(alpha=0.3)),
        (
            Graph(alpha=1e30, beta=0.3, edges=[(0, 1)]),
            Graph(alpha=np.inf, beta=0.3, edges=[(0, 1)]),
        ),
    ],
    ids=str,
)
def test_limits_are_simpler_penalties(limit, simpler):
    first, second = (
        make_case().fit(MultiTaskRegressor(penalty=p, tol=1e-12)) for p in (limit, simpler)
    )
    assert first.coef_ == pytest.approx(second.coef_, abs=1e-5)


@pytest.mark.parametrize(
    ("edges", "groups"), [(None, [[0, 1, 2, 3]]), ([(0, 3), (3, 1, 0.1)], [[0, 1, 3], [2]])]
)
def test_infinite_coupling_pools_connected_tasks(edges, groups):
    case = make_case("long")
    model = MultiTaskRegressor(penalty=Graph(alpha=np.inf, beta=0.1, edges=edges), tol=1e-13)
    case.fit(model)
    for group in groups:
        covariance = np.mean(
            [np.cov(case.tasks[t].X.T, case.tasks[t].y, bias=True) for t in group], axis=0
        )
        pooled = np.linalg.solve(covariance[:-1, :-1] + 0.1 * np.eye(6), covariance[:-1, -1])
        assert (model.coef_[group] == model.coef_[group[0]]).all()
        assert model.coef_[group[0]] == pytest.approx(pooled, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_follow_the_scale_and_can_be_given_back(kind):
    case = make_case("long")
    model = case.fit(MultiTaskRegressor(penalty=kind(), tol=1e-10))
    assert model.score(case.X, case.y) > 0.7
    assert model.penalty.get_params() == kind().get_params()
    used = {name: getattr(model, name.removeprefix("penalty__") + "_") for name in model._grid()}
    again = case.fit(clone(model), **used)
    assert np.array_equal(again.coef_, model.coef_)
    assert again._grid() == {}
    if kind is not ElasticNet:  # Its two terms have different units.
        case.X[:, 1:] *= 1e3
        case.y *= 1e-4
        assert case.fit(clone(model)).coef_ * 1e7 == pytest.approx(model.coef_, abs=1e-3)


@pytest.mark.parametrize("kind", [L21, penalties.TraceNorm, RobustFeatures, penalties.Dirty])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_default_is_a_fiftieth_of_the_largest_useful_strength(kind, loss):
    case = make_case(classify=True)
    model = case.fit(MultiTaskClassifier(penalty=kind(), loss=loss, tol=1e-9))
    largest = 50 * model.alpha_
    assert not case.fit(model, penalty__alpha=1.001 * largest).coef_.any()
    assert case.fit(model, penalty__alpha=0.99 * largest).coef_.any()


def test_strengths_are_reachable_without_a_penalty():
    case = make_case()
    search = GridSearchCV(MultiTaskRegressor(), {"penalty__alpha": [100.0, 0.1]}, cv=3)
    best = search.fit(case.X, case.y).best_estimator_
    assert isinstance(best.penalty, L21)
    assert best.alpha_ == best.get_params()["penalty__alpha"] == 0.1
    assert search.estimator.penalty is None


def test_a_refit_drops_the_attributes_of_another_penalty():
    model = make_case().fit(MultiTaskRegressor(penalty=RobustFeatures()))
    make_case().fit(model, penalty=Ridge())
    assert not hasattr(model, "gamma_")
    assert not hasattr(model, "outlier_coef_")


def named(case, names):
    return pd.DataFrame(case.y, columns=names)


def test_edges_and_order_go_by_id():
    case, names = make_case(), ["z", "b", "m", "a"]
    for by_position, by_name in [
        (Graph(edges=[(0, 2, 3.0), (1, 3)]), Graph(edges=[("m", "z", 3.0), ("b", "a")])),
        (Fused(order=[2, 0, 3, 1]), Fused(order=["m", "z", "a", "b"])),
    ]:
        expected = MultiTaskRegressor(penalty=by_position).fit(case.X, case.y).coef_
        model = MultiTaskRegressor(penalty=by_name).fit(case.X, named(case, names))
        assert model.coef_ == pytest.approx(expected)
    model = MultiTaskRegressor(penalty=Fused()).fit(case.X, named(case, [12, 36, 6, 24]))
    assert model.coef_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("with_it", "without"),
    [
        (Graph(edges=[(0, 1), (1, 2), (2, 3, 2.0)]), Graph(edges=[(1, 2, 2.0)])),
        (Fused(order=[2, 1, 0, 3]), Fused(order=[1, 0, 2])),
        (RobustFeatures(), RobustFeatures()),
    ],
    ids=str,
)
def test_a_task_with_one_class_is_left_out(with_it, without):
    case = make_case(classify=True)
    expected = MultiTaskClassifier(penalty=without).fit(case.X, case.y[:, [0, 2, 3]])
    case.y[:, 1] = -1
    with pytest.warns(UserWarning, match="Task 1 has one class"):
        model = MultiTaskClassifier(penalty=with_it).fit(case.X, case.y)
    assert model.coef_ == pytest.approx(np.insert(expected.coef_, 1, 0, axis=0))
    with pytest.warns(UserWarning, match="Tasks 0, 1, 2 and 3 have one class"):
        assert not model.fit(case.X, np.tile([1, -1, 1, 1], (24, 1))).coef_.any()


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        ("l21", "object from polytask.penalties"),
        (L21, "object from polytask.penalties"),
        (L21(alpha=0), "alpha must be a finite number above 0"),
        (ElasticNet(l1_ratio=2), "l1_ratio must be"),
        (RobustFeatures(gamma=-1), "gamma must be"),
        (Graph(beta=0), "beta must be a finite number above 0"),
        (Graph(edges=("a", "b")), "Each edge must be"),
        (Graph(edges={("a", "b"): 2.0}), "edges must be a list"),
        (Graph(edges=[("a", "b", -1)]), "weight of the edge"),
        (Graph(edges=[(0, 1)]), "edges has task ids unseen in the training data: 0, 1"),
        (Fused(), "needs `order`"),
        (Fused(alpha=0, gamma=0), "alpha or gamma above 0"),
        (Fused(order="abcd"), "order must be a list"),
        (Fused(order=["a", "b", "c"]), "lacks 'd'"),
        (Fused(order=["a", "b", "c", "d", "a"]), "repeats 'a'"),
    ],
    ids=str,
)
def test_faulty_penalties_are_refused(penalty, message):
    case = make_case()
    with pytest.raises(ValueError, match=message):
        MultiTaskRegressor(penalty=penalty).fit(case.X, named(case, list("abcd")))


def sites_of_one_class():
    X = np.c_[np.arange(40) % 8, np.random.default_rng(0).normal(size=(40, 3))]
    return X, X[:, 0] % 2 == 0


@pytest.mark.filterwarnings("ignore:Tasks .* have one class only")
@pytest.mark.parametrize("pool", [False, True])
def test_groups_may_leave_out_covariates_where_every_task_has_one_class(pool):
    groups = penalties.FeatureGroups(features={"both": [1, 2]})
    model = MultiTaskClassifier(penalty=groups, covariates=[3], task_column=0, pool_intercepts=pool)
    assert model.fit(*sites_of_one_class()).converged_


def test_pooled_tasks_of_one_class_get_a_default_in_the_units_of_the_features():
    X, y = sites_of_one_class()
    model = MultiTaskClassifier(task_column=0, pool_intercepts=1.0)
    plain = model.fit(X, y).alpha_
    assert model.fit(X * [1, 100, 100, 100], y).alpha_ == pytest.approx(100 * plain)
