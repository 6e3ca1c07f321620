import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import cohort, expit, survival

TRIAL = trial().drop(columns="high")
MMRM = pb.MMRM("id", "visit")


@pytest.mark.parametrize("grid", [None, [0, 40]])
def test_at_the_tipping_point_p_is_five_percent(grid):
    options = {"model": MMRM, "arm": "arm"}
    formula, imputed = (
        "score ~ arm * factor(visit)",
        pb.impute(TRIAL, id="id", time="visit", m=5, seed=1),
    )
    found = pb.sensitivity(formula, imputed, delta={"score": {"drug": grid}}, **options)
    point = found.tipping_points.iloc[0]
    assert point["term"] == "placebo vs drug at visit 3"
    assert "higher" in point["sentence"]
    again = pb.sensitivity(
        formula, imputed, delta={"score": {"drug": [point["significance"]]}}, **options
    )
    assert again.tidy()["p_value"].iloc[-1] == approx(0.05, abs=0.006)


def test_the_tipping_points_monte_carlo_error_is_its_spread_over_seeds():
    data = cohort(250)[["age", "sbp"]]
    runs = (pb.sensitivity("sbp ~ age", data, delta=range(-40, 1), m=10, seed=s) for s in range(40))
    points = pd.concat(run.tipping_points for run in runs)
    assert points["significance"].std() == approx(points["mc_error"].mean(), rel=0.35)


def test_analyze_says_what_would_overturn_each_risk_factor(tmp_path):
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, 800))
    y = np.where(random.random(800) < expit(2 * x), np.nan, 0.5 * x + z + random.normal(size=800))
    study = pb.analyze(pd.DataFrame({"y": y, "x": x, "z": z}), "y", m=5, seed=1, bootstrap=0)
    points = study.sensitivity.tipping_points.set_index("term")
    assert study.decision.robust is False
    assert set(points.index) == set(study.final.selected)
    assert -2 < points.loc["x", "sign"] < points.loc["x", "significance"] < 0
    assert points.loc["x", "sentence"] in pb.report(study, tmp_path / "r.html").read_text()
    cox = pb.analyze(survival(), "Surv(time, status)", keep=["bmi"], m=5, seed=1, bootstrap=0)
    assert [curve.column for curve in cox.sensitivity.curves] == ["bmi"]


def test_an_effect_that_tips_both_ways_says_so():
    data = cohort(200, holes=False)[["sbp", "bmi"]]
    data.loc[::3, "bmi"] = np.nan
    result = pb.sensitivity("sbp ~ bmi", data, delta={"bmi": range(-40, 41, 4)}, m=3, seed=1)
    point = result.tipping_points.iloc[0]
    assert point["significance"] * point["opposite"] < 0
    assert ", or about" in point["sentence"]
