"""cASO against independent and pooled ridge where each task has rows of its own."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from benchmarks import data
from benchmarks.papers.command import Options, load, main, run, show
from benchmarks.speed.timing import print_table
from polytask import CASORegressor, Dataset, MultiTaskRegressor, MultiTaskSearchCV, metrics
from polytask.penalties import Ridge

LOADERS = {"School": data.school, "Survey": data.computer_survey}
TRAIN_SIZES = {"School": 0.2, "Survey": 0.4}
NEW_PEOPLE, RATINGS = 30, 8


def sharing(options: Options) -> None:
    models = {"cASO": CASORegressor(standardize=True)}
    for name, dataset in load(options, LOADERS).items():
        protocol = {"scoring": "r2_pooled", "train_size": TRAIN_SIZES.get(name, 0.5)}
        show(run(options, models, {name: dataset}, baselines=True, **protocol))


def adaptation(options: Options) -> None:
    survey = data.computer_survey(options.data)
    scores = [adapt_to_new_people(survey, seed) for seed in range(options.repeats)]
    cells = [f"{np.mean(own):.3f} ± {np.std(own, ddof=1):.3f}" for own in np.transpose(scores)]
    print_table(["r2_pooled", "adapt", "ridge"], [["new people", *cells]])


def adapt_to_new_people(survey: Dataset, seed: int) -> tuple[float, float]:
    """The pooled R² of `adapt`, and of ridge, on the ratings that new people have not given."""
    rng, person = np.random.default_rng(seed), survey.X[:, 0]
    people = np.unique(person)
    is_new = np.isin(person, rng.choice(people, NEW_PEOPLE, replace=False))
    given = np.zeros(len(person), dtype=bool)
    for one in people:
        given[rng.choice(np.flatnonzero(person == one), RATINGS, replace=False)] = True
    old, few, rest = (
        replace(survey, X=survey.X[rows], y=survey.y[rows])
        for rows in (~is_new, is_new & given, is_new & ~given)
    )

    # Strengths are chosen on the other people, from as few ratings as the new ones will give.
    split = [(np.flatnonzero(given[~is_new]), np.flatnonzero(~given[~is_new]))]
    common = {"task_column": 0, "standardize": True}
    caso, ridge = (
        MultiTaskSearchCV(model, cv=split, scoring="r2_pooled").fit(old.X, old.y).best_estimator_
        for model in (CASORegressor(**common), MultiTaskRegressor(penalty=Ridge(), **common))
    )
    adapted, alone = (
        metrics.r2_pooled(rest.y, model.predict(rest.X))
        for model in (caso.adapt(few.X, few.y), clone(ridge).fit(few.X, few.y))
    )
    return adapted, alone


if __name__ == "__main__":
    main(__doc__, {"sharing": sharing, "adaptation": adaptation})
