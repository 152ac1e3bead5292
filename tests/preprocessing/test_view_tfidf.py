import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.estimator_checks import check_estimator

from polytask.preprocessing import ViewTfidf

COUNTS = np.random.default_rng(0).poisson(0.7, (12, 7)).astype(float)
EXPECTED = np.hstack(
    [TfidfTransformer().fit(v[:8]).transform(v).toarray() for v in np.split(COUNTS, [3], axis=1)]
)


def test_each_view_gets_scikit_learns_weights():
    counts = sparse.csr_array(COUNTS)
    weighed = ViewTfidf(views=[3, 4]).fit(counts[:8]).transform(counts)
    np.testing.assert_allclose(weighed.toarray(), EXPECTED)
    np.testing.assert_array_equal(counts.toarray(), COUNTS)


def test_the_task_column_and_a_missing_view_pass_through():
    frame = pd.DataFrame(COUNTS, columns=list("abcdefg"))
    frame.insert(2, "site", ["x", "y"] * 6)
    frame.loc[10, list("abc")] = np.nan
    step = ViewTfidf(views={"one": list("abc"), "two": list("defg")}, task_column="site")
    weighed = step.fit(frame[:8]).transform(frame)
    assert list(weighed) == list(frame)
    assert weighed.pop("site").tolist() == frame.site.tolist()
    np.testing.assert_allclose(
        weighed, np.where(frame.drop(columns="site").isna(), np.nan, EXPECTED)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(ViewTfidf())


def test_infinity_is_no_count():
    with pytest.raises(ValueError, match="infinity"):
        ViewTfidf().fit(np.array([[np.inf, 1.0]]))
