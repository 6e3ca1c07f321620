"""A trial's estimands: which arms, over whom, at which visits, from what baseline."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.stats.anova import anova_lm

import pybridge as pb
from pybridge.mnar.reference import _draw_parameters
from pybridge.models.estimators.standardised import Standardised
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from tests.support import DATA, cohort, notice, real, table

MMRM, WEEKS = pb.MMRM("id", "visit"), pb.MMRM("id", "week")
FORMULA = "score ~ arm * factor(visit)"
TRIAL = pb.demo_trial()
QUICK = {"seed": 1, "workers": 1}
DEPRESSION = {"model": pb.MMRM("PATIENT", "VISIT"), "arm": "THERAPY"}
CHANGE = "CHANGE ~ BASVAL * VISIT + THERAPY * VISIT"


def depression():
    return pb.read(real("antidepressant.csv"), types={"VISIT": ["4", "5", "6", "7"]})


def follow_ups():
    """No row for the baseline, nor for a missed visit."""
    base = TRIAL["score"].groupby(TRIAL["id"]).transform("first")
    data = TRIAL.assign(base=base, change=TRIAL["score"] - base)
    return data[data["visit"] > 0].dropna()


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
    data = TRIAL.assign(dose=TRIAL["id"] % 3 * 10)
    fit = pb.fit("score ~ dose * factor(visit)", data, model=MMRM)
    found = fit.differences("dose")
    assert found.terms == tuple(f"dose per unit at visit {j}" for j in range(4))
    assert found.estimates[0, 0] == approx(fit.coefficients["dose"])
    assert notice(found, "arm_is_numeric").columns == ("dose",)
    assert "factor(dose)" in notice(found, "arm_is_numeric").remedy
    as_factor = pb.fit("score ~ factor(dose) * factor(visit)", data, model=MMRM)
    assert len(as_factor.differences("dose").terms) == 8


def test_a_weighted_gee_has_differences_and_no_independent_rows():
    fit = pb.ipw(FORMULA, TRIAL, model=pb.GEE("id", "visit"))
    assert fit.differences("arm").estimates[0, 0] == approx(fit.coefficients["arm[placebo]"])
    with pytest.raises(pb.PybridgeError, match="independent rows"):
        fit.checks()


def test_an_arm_is_tested_over_all_visits():
    """emmeans::joint_tests gives p = 0.048; at the first visit alone it is 0.89."""
    fit = pb.fit(CHANGE, depression(), model=DEPRESSION["model"])
    test = fit.test("THERAPY")
    assert [test.p_value, test.df] == approx([0.0481, 167.4], rel=1e-3)
    assert "averaged over VISIT (Type III)" in test.heading()
    assert fit.test(["THERAPY", "VISIT:THERAPY"]).k == 4
    assert fit.test("THERAPY[PLACEBO]").p_value == approx(0.893, abs=1e-3)


@pytest.mark.parametrize("method", ["D1", "D3"])
@pytest.mark.parametrize("term", ["site", "age", "grade", "site:age"])
def test_type_iii_tests_against_statsmodels(term, method):
    data = cohort(holes=False)
    coded = "sbp ~ C(site, Sum) * center(age) * C(grade, Sum)"
    names = {"site": "C(site, Sum)", "age": "center(age)", "grade": "C(grade, Sum)"}
    row = ":".join(names[name] for name in term.split(":"))
    expected = anova_lm(smf.ols(coded, data).fit(), typ=3).loc[row, "F"]
    found = pb.fit("sbp ~ site * age * grade", data).test(term, method=method)
    assert found.statistic == approx(expected)


def test_a_column_is_tested_with_its_curves():
    fit = pb.fit("sbp ~ age + I(age^2)", cohort())
    assert (fit.test("age").k, fit.test("I(age^2)").k) == (2, 1)


@pytest.mark.parametrize("method", ["norm", "lrd"])
def test_a_responder_outcome_moves_smoothly_with_delta(method):
    """With norm, R gives log odds ratios of 0.69, 0.60 and 0.52. lrd imputes whole scores."""
    found = pb.sensitivity(
        "I(HAMDTL17 <= BASVAL / 2) ~ BASVAL + THERAPY * VISIT",
        depression(),
        model=pb.GEE("PATIENT", "VISIT"),
        arm="THERAPY",
        delta={"HAMDTL17": {"DRUG": [0, 0.01, 2, 4]}},
        method=method,
        m=40,
        **QUICK,
    )
    last = -table(found).loc["PLACEBO vs DRUG at VISIT 7", "estimate"].to_numpy()
    assert method == "lrd" or last == approx([0.69, 0.69, 0.60, 0.52], abs=0.06)
    assert last[2:] - last[0] == approx([-0.09, -0.17], abs=0.04)
    assert last[1] == approx(last[0], abs=0.01)


def test_a_baseline_that_nobody_lacks_is_neither_imputed_nor_shifted():
    data = follow_ups()
    found = pb.sensitivity("I(score - base) ~ arm * factor(visit)", data, model=MMRM, m=3, **QUICK)
    assert [curve.column for curve in found.curves] == list(found.imputations.cells) == ["score"]


def test_a_grid_keeps_the_df_of_its_fits():
    options = {"model": MMRM, "arm": "arm", "m": 4, **QUICK}
    fine, alone = (
        pb.sensitivity(FORMULA, TRIAL, delta={"score": {"drug": grid}}, **options).tidy()
        for grid in (np.arange(11.0), [7])
    )
    imputed = pb.sensitivity(FORMULA, TRIAL, delta=[0], **options).imputations
    shift = 7 * (imputed.table.frame["arm"] == "drug") * imputed.table["score"].missing
    fits = [pb.fit(FORMULA, d.assign(score=d["score"] + shift), model=MMRM) for d in imputed]
    expected = pb.pool(fit.differences("arm") for fit in fits).tidy()["df"].iloc[-1]
    assert [t.query("delta == 7")["df"].iloc[-1] for t in (fine, alone)] == approx([expected] * 2)


def test_a_column_with_a_longer_name_is_not_taken_for_the_shifted_one():
    data = cohort().rename(columns={"sbp": "pain", "age": "pain0"})
    imputed = pb.impute(data, derived={"high": "pain0 + bmi"}, m=2, iterations=1, seed=1)
    assert pb.sensitivity("pain ~ high", imputed).curves[0].column == "pain"
    with pytest.raises(pb.PybridgeError, match="derived from it"):
        pb.sensitivity("pain ~ high + bmi", imputed, delta=["bmi"])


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


def test_a_visit_at_which_nobody_has_the_outcome_is_left_out():
    data = pb.read(DATA / "models" / "change-is-blank-at-baseline.csv")
    formula, options = "chg ~ base + arm * factor(week)", {"model": WEEKS, "arm": "arm"}
    fit = pb.fit(formula, data, model=WEEKS)
    assert fit.differences("arm").estimates[0, -1] == approx(3.7075, abs=1e-4)
    assert "'chg' at week 0" in notice(fit, "visit_without_outcome").fact
    for run in (
        lambda rows: pb.sensitivity(formula, rows, delta=[0], m=2, **options, **QUICK).fit,
        lambda rows: pb.reference_based(formula, rows, reference="placebo", m=2, seed=1, **options),
    ):
        assert run(data).estimates == approx(run(data[data["week"] > 0]).estimates)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_visit_with_one_observation_is_refused(unit):
    data = pb.read(DATA / "models" / "mmrm-last-visit-has-one-observation.csv")
    with pytest.raises(pb.PybridgeError, match="visit 12, which has 1 observed value"):
        pb.fit("y ~ arm + factor(week)", data.assign(y=data["y"] * unit), model=WEEKS)


def test_reference_based_draws_are_as_wide_as_the_information_says():
    """With seven observed at the last visit, some direction has an information under 1."""
    data = pb.demo_trial(subjects=60, complete=True)
    last = data["visit"] == 3
    noise = np.random.default_rng(2).normal(0, 100, len(data))
    data["score"] = (data["score"] + noise * last).mask(last & (data["id"] > 7))
    regression = Regression.of(FORMULA, data, model=MMRM)
    sample = Sample.of(regression.table, regression)
    scaled = Standardised(sample)
    theta = scaled.normal.fit(reml=True)
    covariance = np.linalg.inv(scaled.normal.information(theta, reml=True))
    assert np.linalg.eigvalsh(covariance).max() > 2
    precision = _draw_parameters(scaled, theta, 2000, np.random.default_rng(1))[1]
    root = np.linalg.cholesky(np.linalg.inv(precision)) / scaled.scale
    assert root[:, 3, :3].var(axis=0) == approx(np.diagonal(covariance)[-3:], rel=0.1)


def test_the_origin_of_a_score_does_not_choose_its_method():
    data = TRIAL.assign(score=(TRIAL["score"] - TRIAL["score"].min()).round())
    first, second = (
        pb.impute(data.assign(score=data["score"] + k), id="id", time="visit", m=2, **QUICK)
        for k in (0, 2)
    )
    assert first.cells["score"] + 2 == approx(second.cells["score"], abs=1e-3)


def test_the_differences_of_a_linear_trend_are_tested_on_two_df():
    fit = pb.fit("score ~ arm * visit", TRIAL, model=pb.GEE("id", "visit"))
    differences = fit.differences("arm")
    joint, own = differences.test(differences.terms), fit.test(["arm", "arm:visit"])
    assert (joint.k, joint.statistic) == (2, approx(own.statistic))
