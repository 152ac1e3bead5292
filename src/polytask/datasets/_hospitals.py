"""A generated table of patients in many hospitals, with text columns, as a user would bring it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from polytask._parameters import check_count
from polytask.datasets._generated import GeneratedDataset

# The constant, then each feature: the typical effect in days, and its spread over hospitals.
_EFFECTS = {
    "intercept": (6.0, 1.2),
    "age": (0.04, 0.0),
    "severity": (1.2, 0.6),
    "emergency": (2.0, 1.2),
    "early_mobility": (-0.8, 0.0),
    "weight": (0.0, 0.0),
}
_NOISE = 1.5


def make_hospital_stays(
    *, n_hospitals: int = 60, n_patients: int = 12, n_test: int = 10, random_state: Any = 0
) -> GeneratedDataset:
    """The length of stay of generated patients, in hospitals that are alike but not the same.

    A stay grows by 0.04 days a year of `age`, by 1.2 days a point of `severity`, and by 2 days
    if the `admission` is an emergency. The treatment `early_mobility` shortens it by 0.8 days, and
    `weight` has no effect. Hospitals differ in their overall level and in the effects of severity
    and of an emergency, with standard deviations of 1.2, 0.6 and 1.2 days. The noise has one of
    1.5 days.

    Parameters
    ----------
    n_hospitals : int, default=60
        The number of hospitals. Each is a task.
    n_patients : int, default=12
        The mean number of training rows of a hospital. Sizes vary widely, from 2 rows up.
    n_test : int, default=10
        Held-out rows a hospital.
    random_state : int, RandomState or None, default=0
        Draws all the data. The same number gives the same data.

    Returns
    -------
    Dataset
        `X` is a frame with the task column `hospital` and the text column `admission`, and `y` is
        the stay in days. `X_test` and `y_test` are held-out rows. `coef` (one row a hospital, in
        the order of the features) and `intercept` are the true model.
    """
    check_count("n_hospitals", n_hospitals)
    check_count("n_patients", n_patients)
    check_count("n_test", n_test, least=0)
    random = check_random_state(random_state)
    typical, spread = np.transpose(list(_EFFECTS.values()))
    effects = typical + spread * random.normal(size=(n_hospitals, len(typical)))
    names = np.array([f"H{h + 1:0{len(str(n_hospitals))}}" for h in range(n_hospitals)])

    def draw(sizes: Any) -> tuple[pd.DataFrame, pd.Series]:
        hospital = np.repeat(np.arange(n_hospitals), sizes)
        n = len(hospital)
        age, weight = random.randint(25, 91, n), random.normal(78, 12, n).round(1)
        severity, emergency = random.randint(0, 7, n), random.uniform(size=n) < 0.35
        treated = random.randint(0, 2, n)
        features = np.column_stack([np.ones(n), age, severity, emergency, treated, weight])
        stay = (features * effects[hospital]).sum(axis=1) + random.normal(0.0, _NOISE, n)
        columns = {
            "hospital": names[hospital],
            "age": age,
            "severity": severity,
            "admission": np.where(emergency, "emergency", "planned"),
            "early_mobility": treated,
            "weight": weight,
        }
        return pd.DataFrame(columns), pd.Series(stay.round(1), name="stay")

    sizes = np.maximum(np.round(n_patients * random.gamma(2.0, 0.5, n_hospitals)), 2).astype(int)
    (X, y), (X_test, y_test) = draw(sizes), draw(n_test)
    return GeneratedDataset(
        X,
        y,
        task_column="hospital",
        X_test=X_test,
        y_test=y_test,
        coef=effects[:, 1:],
        intercept=effects[:, 0],
    )
