import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import (
    DATA,
    cohort,
    notice,
    table,
)

MMRM = pb.MMRM("id", "visit")
WEEKS = pb.MMRM("id", "week")
DEMO = pb.demo_trial()
FORMULA = "score ~ arm * factor(visit)"
COHORT = cohort(holes=False).assign(w=np.arange(400) % 3 + 1.0, years=np.arange(400) % 5 + 1.0)


@pytest.mark.parametrize("absent", [False, True])
def test_a_difference_averages_over_everyone(absent):
    data = pb.demo_trial(subjects=2000, complete=True)
    data["score"] += (data["arm"] == "placebo") * (data["age"] - 60) / 12 * data["visit"]
    gone = (data["age"] > 60) & (data["id"] % 4 > 0) & (data["visit"] == 3)
    observed = data[~gone] if absent else data.assign(score=data["score"].mask(gone))
    full, found = (
        pb.fit("score ~ arm * age * factor(visit)", rows, model=MMRM).differences("arm").tidy()
        for rows in (data, observed)
    )
    assert found["estimate"].iloc[-1] == approx(full["estimate"].iloc[-1], abs=0.2)
    last = smf.ols("score ~ arm * age", data[data["visit"] == 3]).fit().params
    expected = last["arm[T.placebo]"] + last["arm[T.placebo]:age"] * data["age"].mean()
    assert full["estimate"].iloc[-1] == approx(expected)


def test_differences_are_from_the_reference_arm(command):
    path, formula = DATA / "models" / "three-arms-against-placebo.csv", "y ~ arm * factor(week)"
    options = {"arm": "arm", "reference": "placebo", "method": "mar", "m": 20, "seed": 1}
    imputed = pb.reference_based(formula, pb.read(path), model=WEEKS, **options)
    relevelled = formula.replace("arm", "relevel(arm, 'placebo')")
    for found in (
        imputed.differences("arm"),
        imputed.additions[0],
        pb.fit(formula, pb.read(path), model=WEEKS).differences("arm", reference="placebo"),
        pb.fit(relevelled, pb.read(path), model=WEEKS).differences("arm"),
    ):
        last = table(found).filter(regex="vs placebo at week 12$", axis=0)
        assert sorted(last["estimate"]) == approx([-7.56, -3.67], abs=0.3)
    arguments = "--id", "id", "--time", "week", "--arm", "arm", "--reference", "placebo"
    assert "vs placebo at week 12" in command("fit", path, formula, *arguments).stdout


def test_a_numeric_arm_has_one_slope():
    data = DEMO.assign(dose=DEMO["id"] % 3 * 10)
    fit = pb.fit("score ~ dose * factor(visit)", data, model=MMRM)
    found = fit.differences("dose")
    assert found.terms == tuple(f"dose per unit at visit {j}" for j in range(4))
    assert found.estimates[0, 0] == approx(fit.coefficients["dose"])
    assert notice(found, "arm_is_numeric").columns == ("dose",)
    assert "factor(dose)" in notice(found, "arm_is_numeric").remedy
    as_factor = pb.fit("score ~ factor(dose) * factor(visit)", data, model=MMRM)
    assert len(as_factor.differences("dose").terms) == 8


def test_the_differences_of_a_linear_trend_are_tested_on_two_df():
    fit = pb.fit("score ~ arm * visit", DEMO, model=pb.GEE("id", "visit"))
    differences = fit.differences("arm")
    joint, own = differences.test(differences.terms), fit.test(["arm", "arm:visit"])
    assert (joint.k, joint.statistic) == (2, approx(own.statistic))


def test_a_difference_at_a_visit_that_one_arm_never_reached_is_not_estimable():
    data = trial()
    data.loc[(data["arm"] == "drug") & (data["visit"] == 3), "score"] = np.nan
    differences = pb.fit(FORMULA, data, model=MMRM).differences("arm").estimates[0]
    assert np.isnan(differences).tolist() == [False, False, False, True]


def test_contrasts_predictions_and_marginal_effects_against_statsmodels():
    theirs = smf.logit("died ~ site + age + smoker", COHORT).fit(disp=False)
    fit = pb.fit("died ~ site + age + smoker", COHORT)
    contrast, expected = (
        fit.contrast({"site[north]": 1, "site[west]": -1}).tidy(),
        theirs.t_test([0, 1, -1, 0, 0]),
    )
    assert contrast.loc[0, ["estimate", "std_error"]].tolist() == approx(
        [expected.effect[0], expected.sd[0, 0]]
    )
    new = COHORT.query("site == 'west'").head(3)
    assert np.allclose(fit.predict(new), theirs.get_prediction(new).summary_frame())
    margins = theirs.get_margeff(dummy=True).summary_frame().iloc[:, :2]
    for name in ("age", "smoker"):
        assert np.allclose(fit.effects(name).tidy()[["estimate", "std_error"]], margins.loc[name])
    risks = [theirs.predict(COHORT.assign(smoker=value)).mean() for value in (0, 1)]
    assert fit.effects("smoker", scale="ratio").tidy(exponentiate=True)["estimate"][0] == approx(
        risks[1] / risks[0]
    )
    smaller = smf.logit("died ~ age + smoker", COHORT).fit(disp=False)
    assert 2 * fit.test("site", method="D3").statistic == approx(2 * (theirs.llf - smaller.llf))
    assert fit.predict(new.assign(age=[60, 61, 99], smoker=0))["estimate"].is_monotonic_increasing
    with pytest.raises(pb.PybridgeError, match="changes in steps"):
        pb.fit("died ~ I(age > 60)", COHORT).effects("age")
    with pytest.raises(pb.PybridgeError, match="never saw: 'south'"):
        fit.predict(new.assign(site="south"))
