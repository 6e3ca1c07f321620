from pytest import approx

import pybridge as pb
from tests.support import cohort


def test_the_model_for_comparison_keeps_firths_penalty():
    from pybridge.reporting.background import complete_cases

    fit = pb.fit("died ~ bmi", pb.impute(cohort(), m=2, iterations=1, seed=1), firth=True)
    expected = pb.fit("died ~ bmi", cohort(), firth=True).estimates
    assert complete_cases(fit).estimates == approx(expected)
