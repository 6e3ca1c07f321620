from pytest import approx

import pybridge as pb
from tests.support import QUICK, depression, follow_ups

MMRM = pb.MMRM("id", "visit")
DEPRESSION = {"model": pb.MMRM("PATIENT", "VISIT"), "arm": "THERAPY"}
CHANGE = "CHANGE ~ BASVAL * VISIT + THERAPY * VISIT"


def carried_forward(formula, data, **options):
    found = pb.compare(formula, data, model=MMRM, arm="arm", m=2, **options, **QUICK)
    approach = next(one for one in found.approaches if one.key == "bocf")
    return approach.method, approach.fit.additions[0].estimates[0, -1]


def test_the_baseline_carried_forward_is_the_baseline():
    data = follow_ups()
    last = data.groupby("id").last()
    by_arm = (last["change"] * (last["visit"] == 3)).groupby(last["arm"]).mean()
    right = "Baseline carried forward", approx(by_arm["placebo"] - by_arm["drug"])
    visits = "arm * factor(visit)"
    assert carried_forward(f"change ~ {visits}", data) == right
    assert carried_forward(f"I(score - base) ~ {visits}", data) == right
    bare = data.drop(columns="score")
    assert carried_forward(f"change ~ {visits}", bare, baseline=0) == right
    assert carried_forward(f"change ~ {visits}", bare)[0] == "First visit carried forward"
    adjusted = [f"{y} ~ {visits} + base * factor(visit)" for y in ("change", "score")]
    assert carried_forward(adjusted[1], data)[1] == approx(carried_forward(adjusted[0], data)[1])


def test_on_the_depression_trial_that_is_2_187():
    found = pb.compare(CHANGE, depression(), m=2, **DEPRESSION, **QUICK)
    bocf = found.fits["Baseline carried forward"].additions[0]
    assert bocf.estimates[0, -1] == approx(2.187, abs=1e-3)
