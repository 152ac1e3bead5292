"""The sizes past which a hierarchical fit would take over a quarter of an hour, or 8 GB."""

from polytask._errors import InputError
from polytask._latent.families import Family
from polytask._parameters import counted

# Rows times features: the model works on dense copies, up to ten of them where features are many.
MAX_CELLS = 100_000_000
# Rows times features times the smaller of the two, to which a step's time is proportional.
MAX_WORK, MAX_LAPLACE_WORK = 2e11, 5e10
# Varying features under covariance="full" or "diagonal", which have no prior to steady them.
MAX_VARYING = {"full": 50, "diagonal": 500}
# The effects of all groupings but the largest, which share one dense factorisation.
MAX_SHARED_EFFECTS = 6000


class TooLargeError(InputError):
    """The data are past the hierarchical model's limits."""


def require_size(n_rows: int, n_features: int, family: Family, n_models: int = 1) -> None:
    cells, most = n_rows * n_features, MAX_WORK if family.has_scale else MAX_LAPLACE_WORK
    if cells > MAX_CELLS:
        limit = f"rows × features may be at most {MAX_CELLS:.2g}"
    elif n_models * cells * min(n_rows, n_features) > most:
        classes = "classes × " if n_models > 1 else ""
        limit = f"{classes}rows × features × the smaller of the two may be at most {most:.2g}"
    else:
        return
    raise TooLargeError(
        f"The hierarchical model cannot fit {n_rows:,} labelled rows with {n_features:,} "
        f"features: {limit}. Use fewer features or, unless y holds counts, cASO or L21, which "
        "have no such limit."
    )


def require_few_effects(n_effects: int) -> None:
    if n_effects > MAX_SHARED_EFFECTS:
        raise TooLargeError(
            f"Apart from the largest, the groupings may have {MAX_SHARED_EFFECTS:,} random effects "
            f"in all, but they have {n_effects:,}: one for each level and each intercept or slope. "
            "Name fewer features in `varying`, or leave out a grouping or a text column."
        )


def require_few_varying(n_varying: int, covariance: str) -> None:
    if n_varying > MAX_VARYING.get(covariance, n_varying):
        raise TooLargeError(
            f"covariance={covariance!r} serves at most {MAX_VARYING[covariance]} varying "
            f"features, but there are {counted(n_varying, 'feature')} that vary. Name fewer in "
            "varying, or use covariance='auto'."
        )
