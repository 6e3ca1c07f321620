import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import cohort, hers, notice

HERS_FORMULA = "sbp ~ nvisit + bmi + baseline_dm"


def test_on_hers_imputation_repairs_gee_and_weighting_says_that_it_cannot():
    data, model = hers("miss_mar"), pb.GEE("pptid", "nvisit")
    comparison = pb.compare(HERS_FORMULA, data, model=model, m=100, seed=1)
    visit = comparison.tidy().query("term == 'nvisit'").set_index("method")
    assert visit.loc["GEE on the observed visits", "estimate"] == approx(-1.3208, abs=1e-4)
    assert visit.loc["Multiple imputation", "estimate"] == approx(0.28, abs=2 * 0.34)
    assert np.isnan(visit.loc["Inverse probability weighting", "estimate"])
    assert comparison.mechanism.suggests == "MAR"
    with pytest.raises(
        pb.PybridgeError, match=r"Positivity fails: none of the \d+ .* previous sbp above 1[56]\d"
    ):
        pb.ipw(HERS_FORMULA, data, model=model)
    forced = pb.ipw(HERS_FORMULA, data, model=model, ignore_positivity=True)
    assert "do not report" in notice(forced, "positivity").remedy


def test_comparing_methods_on_cross_sectional_data():
    data, formula = cohort(), "died ~ age + site"
    comparison = pb.compare(formula, data, m=4, seed=1)
    assert list(comparison.fits) == [
        "Complete cases",
        "Missing category",
        "Mean or mode",
        "Median or mode",
        "Single regression imputation",
        "Multiple imputation",
        "Inverse probability weighting",
    ]
    imputed = pb.impute(data, m=4, columns=[], formula=formula, seed=1)
    for method, fit in [
        ("Complete cases", pb.fit(formula, data)),
        ("Multiple imputation", pb.fit(formula, imputed)),
        ("Inverse probability weighting", pb.ipw(formula, data)),
    ]:
        assert comparison.fits[method].estimates == approx(fit.estimates)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("high ~ visit", None), ("count ~ visit", "poisson"), ("log(level) ~ visit", None)],
)
def test_comparing_methods_imputes_any_repeated_outcome(formula, family):
    data = trial().assign(
        count=lambda d: d["score"] // 3 - 2, level=lambda d: np.exp(d["score"] / 3)
    )
    comparison = pb.compare(formula, data, model=pb.GEE("id", "visit"), family=family, m=2, seed=1)
    assert comparison.fits["Multiple imputation"].n == len(data)
