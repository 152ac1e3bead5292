"""The sizes past which a hierarchical fit would take over a quarter of an hour, or 8 GB."""

from polytask._parameters import counted

# Rows times features: the model works on dense copies, up to ten of them where features are many.
MAX_CELLS = 100_000_000
# Rows times features times the smaller of the two, to which a step's time is proportional.
MAX_WORK = {"squared": 2e11, "logistic": 5e10, "poisson": 5e10}
# Varying features under covariance="full" or "diagonal", which have no prior to steady them.
MAX_VARYING = {"full": 50, "diagonal": 500}


class TooLargeError(ValueError):
    """The data are past the hierarchical model's limits."""


def is_within_limits(n_rows: int, n_features: int, loss: str, n_models: int = 1) -> bool:
    cells = n_rows * n_features
    return cells <= MAX_CELLS and n_models * cells * min(n_rows, n_features) <= MAX_WORK[loss]


def require_size(n_rows: int, n_features: int, loss: str, n_models: int = 1) -> None:
    if is_within_limits(n_rows, n_features, loss, n_models):
        return
    limit = f"rows × features may be at most {MAX_CELLS:.2g}"
    if n_rows * n_features <= MAX_CELLS:
        classes = "classes × " if n_models > 1 else ""
        product = f"{classes}rows × features × the smaller of the two"
        limit = f"{product} may be at most {MAX_WORK[loss]:.2g}"
    kind = "Classifier" if loss == "logistic" else "Regressor"
    remedy = f"Use CASO{kind} or MultiTask{kind}, which have no such limit, or fewer features."
    if loss == "poisson":
        remedy = "Use scikit-learn's PoissonRegressor, or fewer features."
    raise TooLargeError(
        f"The hierarchical model cannot fit {n_rows:,} labelled rows with {n_features:,} "
        f"features: {limit}. {remedy}"
    )


def require_few_varying(n_varying: int, covariance: str) -> None:
    if n_varying > MAX_VARYING.get(covariance, n_varying):
        raise TooLargeError(
            f"covariance={covariance!r} serves at most {MAX_VARYING[covariance]} varying "
            f"features, but there are {counted(n_varying, 'feature')} that vary. Name fewer in "
            "varying, or use covariance='auto'."
        )
