import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.coverage import coverage
from tests.support import (
    case,
    cohort,
    expit,
    notice,
)

FORMULA = "score ~ arm * factor(visit)"
DEMO = pb.demo_trial()


def test_a_weighted_gee_has_differences_and_no_independent_rows():
    fit = pb.ipw(FORMULA, DEMO, model=pb.GEE("id", "visit"))
    assert fit.differences("arm").estimates[0, 0] == approx(fit.coefficients["arm[placebo]"])
    with pytest.raises(pb.PybridgeError, match="independent rows"):
        fit.checks()


def test_saturated_weights_give_the_stratified_mean_and_its_variance():
    data = cohort(4000, holes=False)
    data["sbp"] = data["sbp"].mask(
        np.random.default_rng(1).random(4000) < np.where(data["smoker"], 0.6, 0.1)
    )
    strata = data.groupby("smoker")["sbp"].agg(["size", "count", "mean", "var"])
    share = strata["size"] / 4000
    mean = share @ strata["mean"]
    variance = (share**2 * strata["var"] / strata["count"]).sum() + share @ (
        strata["mean"] - mean
    ) ** 2 / 4000
    fit = pb.ipw("sbp ~ 1", data, missing_model="~ smoker")
    assert fit.estimates[0, 0] == approx(mean)
    assert fit.covariances[0, 0, 0] == approx(variance, rel=0.003)
    assert fit.balance["weighted"][0] == approx(0, abs=1e-8)
    assert fit.balance["unweighted"][0] < -0.2
    weights = (strata["size"] / strata["count"]).repeat(strata["count"])
    assert fit.figures["effective_n"] == approx(weights.sum() ** 2 / (weights**2).sum())


def test_trimming_caps_the_weights():
    plain, trimmed = (pb.ipw("sbp ~ age + bmi", cohort(), trim=trim) for trim in (None, 0.75))
    assert trimmed.figures["weight_max"] == approx(plain.figures["weight_p75"])


def test_refusals():
    with pytest.raises(
        pb.PybridgeError, match=r"Positivity fails: none of the \d+ rows with clinic = remote"
    ):
        pb.ipw("sbp ~ age + clinic", case("level-only-where-outcome-missing"))
    with pytest.raises(pb.PybridgeError, match="'bmi' in the missingness model has missing values"):
        pb.ipw("sbp ~ age", cohort(), missing_model="~ bmi")


def test_weighting_repairs_gee_under_mar_dropout():
    """A quick run of benchmarks/coverage.py."""
    plain, weighted = (
        coverage(f"dropout, {kind} GEE", 100, workers=1) for kind in ("plain", "weighted")
    )
    assert plain.loc["visit", "bias / SE"] < -2
    assert (weighted["coverage"] >= 0.89).all()
    assert (weighted["bias / SE"].abs() < 0.35).all()


def test_those_lost_before_the_first_visit_are_weighted_for():
    random = np.random.default_rng(1)
    arm, base = np.arange(4000) % 2, random.normal(size=4000)
    wide = pd.DataFrame(2 * base[:, None] + random.normal(size=(4000, 2)), columns=["a", "b"])
    wide[random.random(4000) < expit(base * arm - 1)] = np.nan
    data = pb.to_long(wide.assign(arm=arm, base=base), {"y": ["a", "b"]})
    model = pb.GEE("id", "visit")
    assert pb.fit("y ~ arm", data, model=model).coefficients["arm"] < -0.4
    assert pb.ipw("y ~ arm", data, model=model, missing_model="~ arm * base").coefficients[
        "arm"
    ] == approx(0, abs=0.15)
    assert (
        pb.mechanism("y ~ arm * base", data, id="id", time="visit").suggests
        == "covariate-dependent MCAR"
    )


def test_a_stray_hole_does_not_keep_the_outcome_out_of_the_weights():
    data = cohort(2000, holes=False)
    data["bmi"] = data["bmi"].mask(
        np.random.default_rng(1).random(2000) < expit((data["sbp"] - 140) / 20)
    )
    holed = data.assign(
        sbp=data["sbp"].mask(data.index == (row := data["bmi"].first_valid_index()))
    )
    fit = pb.ipw("sbp ~ bmi", holed)
    assert fit.estimates == approx(pb.ipw("sbp ~ bmi", data.drop(row)).estimates)
    assert notice(fit, "set_aside").columns == ("sbp",)
