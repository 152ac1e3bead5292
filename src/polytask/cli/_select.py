"""`polytask select`."""

from pathlib import Path

import pandas as pd

import polytask
from polytask import InputError
from polytask._parameters import counted, listed
from polytask.cli import _output
from polytask.cli._messages import tell
from polytask.cli._models import model_name, new_models, read_settings
from polytask.cli._options import SELECTING, FileOptions, Roles
from polytask.cli._training import count_levels, read_training


def select(
    data: tuple[Path, ...],
    roles: Roles,
    files: FileOptions,
    out: Path | None,
    model: str | None,
    settings: tuple[str, ...],
    n_features: int | None,
    threshold: float,
    subsamples: int,
    jobs: int,
) -> None:
    _output.check_outputs([out], data)
    name, given = model_name(model or "l21"), read_settings(settings)
    if name not in SELECTING:
        raise InputError(f"{name} selects no features. Use one of {', '.join(SELECTING)}.")
    if model is None:  # It is far quicker than the logistic loss, and only the features matter.
        given.setdefault("loss", "squared")
    training = read_training(data, roles, files)
    selection = polytask.StabilitySelection(
        new_models([name], training, given)[name],
        n_features=n_features,
        threshold=threshold,
        n_subsamples=subsamples,
        n_jobs=jobs,
        verbose=1,
    )
    read = training.data
    selection.fit(read.X, read.y, sample_weight=training.weights, groups=read.groups)

    selected = selection.selected_features_
    view_of = {name: view for view, names in training.data.layout.views.items() for name in names}
    for name in count_levels(training.data).keys() & view_of.keys():
        view_of |= {f"{name}={level}": view_of[name] for level in training.data.X[name].unique()}
    table = pd.DataFrame(
        {
            "feature": selection.feature_names_,
            "view": [view_of.get(name, "") for name in selection.feature_names_],
            "frequency": selection.frequencies_,
            "selected": selected,
        }
    )
    table = table.sort_values("frequency", ascending=False, kind="stable")
    _output.write_table(out, table)
    names = f": {listed(table.feature[table.selected].tolist())}" if selected.any() else ""
    tell(
        [
            f"Selected {selected.sum():,} of {counted(len(selected), 'feature')}{names}. These are "
            f"the ones that at least {threshold:.0%} of the fits kept. The expected number of "
            f"irrelevant features among them is at most {selection.false_selections_:.2g}."
        ]
    )
