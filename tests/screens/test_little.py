import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.validity import size
from tests.support import cohort, notice


def test_little_with_one_incomplete_column_is_a_two_sample_comparison():
    data = cohort()[["age", "bmi"]]
    between = data.groupby(data["bmi"].isna())["age"].transform("mean").var(ddof=0)
    test = pb.mcar_test(data)
    assert test.statistic == approx(len(data) * between / data["age"].var(ddof=0))
    assert test.df == 1
    assert test.tidy()["contribution"].sum() == approx(test.statistic)


def test_little_holds_its_level_under_mcar():
    random = np.random.default_rng(1)
    draws = (
        pd.DataFrame(random.normal(size=(200, 3)).cumsum(axis=1)).mask(
            random.random((200, 3)) < 0.2
        )
        for _ in range(400)
    )
    assert 0.025 < np.mean([pb.mcar_test(data).p_value < 0.05 for data in draws]) < 0.08


def test_pairs_never_observed_together():
    data = cohort(holes=False)[["age", "bmi", "sbp"]]
    data.loc[:199, "bmi"], data.loc[200:, "sbp"] = np.nan, np.nan
    test = pb.mcar_test(data)
    assert test.statistic == approx(pb.mcar_test(data[["age", "bmi"]]).statistic)
    assert notice(test, "never_observed_together").columns == ("bmi", "sbp")
    assert np.isnan(pb.em(data).covariance.loc["bmi", "sbp"])


def test_em_that_slides_towards_singularity_is_refused():
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(24, 10))).mask(random.random((24, 10)) < 0.35)
    with pytest.raises(pb.PybridgeError, match="normal model cannot be fitted"):
        pb.mcar_test(data)


def test_littles_test_keeps_its_size_where_chi_square_does_not():
    """A quick run of benchmarks/validity.py."""
    usual, ours = size("Log-normal, some small patterns", 80, workers=1)
    assert usual > 0.15
    assert ours <= 0.11
    assert np.ptp(size("Normal, few patterns", 40, workers=1)) == 0
