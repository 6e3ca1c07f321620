import numpy as np
from pytest import approx

import pybridge as pb
from tests.support import cohort, table


def test_em_equals_the_closed_form_for_monotone_data():
    data = cohort()[["age", "bmi"]]
    slope, intercept = np.polyfit(*data.dropna().to_numpy().T, 1)
    found = pb.em(data)
    assert table(found).loc["bmi", "mean"] == approx(intercept + slope * data["age"].mean())
    assert found.covariance.loc["age", "bmi"] == approx(slope * data["age"].var(ddof=0))
