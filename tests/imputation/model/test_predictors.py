import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.designs import DESIGNS
from tests.support import QUICK, cohort, lacked

RANDOM = np.random.default_rng(0)


def test_a_very_strong_predictor_is_kept():
    data = cohort(holes=False)
    truth = data["bmi"].copy()
    data["again"] = truth + RANDOM.normal(0, 0.01, len(data))
    data.loc[:99, "bmi"] = np.nan
    assert (
        pb.impute(data, m=2, method="norm", seed=1).complete(0)["bmi"] - truth
    ).abs().max() < 0.05


def test_near_copies_that_are_missing_together_still_mix():
    data = cohort(2000, holes=False)[["sbp", "bmi"]]
    data["rounded"] = (data["bmi"] * 2.2).round(1)
    slope = pb.fit("sbp ~ bmi", data).coefficients["bmi"]
    data.loc[:999, ["bmi", "rounded"]] = np.nan
    assert pb.fit("sbp ~ bmi", pb.impute(data, seed=1)).coefficients["bmi"] == pytest.approx(
        slope, rel=0.12
    )


def test_of_many_auxiliaries_the_useful_ones_stay():
    case = DESIGNS["fifty_auxiliaries"](np.random.default_rng(0), 400)
    random = np.random.default_rng(1)
    data = case.observed.assign(
        proxy=case.complete["x"] + random.normal(size=400),
        reason=case.observed["x"].isna() + random.normal(size=400),
    )
    (step,) = pb.impute(data, formula=case.formula, m=1, **QUICK).plan.steps
    assert {"y", "z", "proxy", "reason"} <= set(step.predictors)
    assert len(step.predictors) < 10


def test_the_plan_gives_a_reason_for_everything_left_out():
    data = cohort(2000).assign(noise=np.random.default_rng(1).normal(size=2000), id=range(2000))
    plan = pb.impute(
        data, m=2, iterations=1, predictors={"sbp": "auto", "bmi": ["age"]}, seed=1
    ).plan
    steps = {step.column: step for step in plan.steps}
    assert steps["sbp"].left_out["noise"] == "correlation below 0.1"
    assert "age" in steps["sbp"].predictors
    assert steps["bmi"].predictors == ("age",)
    assert steps["bmi"].left_out["sbp"] == "not in your list"
    assert "id: not used (an identifier)" in repr(plan)


@pytest.mark.parametrize("formula", [None, "y ~ height + weight + bmi"])
def test_height_does_not_drift_with_its_own_bmi(formula):
    random = np.random.default_rng(0)
    age = random.uniform(0, 20, 700)
    height = (50 + 29 * np.sqrt(age)) * np.exp(0.04 * random.normal(size=700))
    bmi = (15 + 0.015 * age**2) * np.exp(0.1 * random.normal(size=700))
    data = pd.DataFrame({"age": age, "height": height, "weight": bmi * height**2 / 1e4, "bmi": bmi})
    data["y"] = 0.1 * bmi + random.normal(size=700)
    gone = random.random(700) < 0.5 * (age < 3)
    data.loc[gone, ["height", "bmi"]] = np.nan
    imputed = pb.impute(data, formula=formula, m=5, iterations=30, **QUICK)
    assert "bmi" in imputed.plan.steps[0].left_out
    assert np.abs(np.log(imputed.cells["height"] / height[gone])).mean() < 0.08
    assert formula is None or not lacked(pb.fit(formula, imputed))


def test_an_echo_still_predicts_where_it_is_observed():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 1000))
    data = pd.DataFrame({"x": x, "z": z, "echo": x + 3 * z + 0.1 * random.normal(size=1000)})
    data.loc[:299, "x"] = data.loc[15:329, "echo"] = np.nan
    assert pb.impute(data, m=2, **QUICK).cells["x"][0, :15] == approx(x[:15], abs=0.6)
