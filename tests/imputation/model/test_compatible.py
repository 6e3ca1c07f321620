import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.designs import DESIGNS
from benchmarks.imputation import interval
from tests.support import (
    QUICK,
    cohort,
    expit,
    lacked,
    nodes_and_deaths,
    notice,
    noticed,
    table,
)


@pytest.mark.parametrize(
    ("name", "within"),
    [
        ("cox_strong_predictor", 0.05),
        ("skewed_predictor", 0.03),
        ("predictor_of_counts", 0.025),
        ("useful_auxiliary", 0.07),
        ("curved_covariates", 0.035),
        ("skewed_errors", 0.05),
        ("weight_on_baseline_weight", 0.002),
    ],
)
def test_a_large_sample_gives_the_full_datas_coefficient(name, within):
    case = DESIGNS[name](np.random.default_rng(1), 20_000)
    imputed = pb.impute(case.observed, formula=case.formula, family=case.family, m=10, **QUICK)
    ours, full = (pb.fit(case.formula, d, family=case.family) for d in (imputed, case.complete))
    assert interval(ours, case.term)[0] == approx(interval(full, case.term)[0], abs=within)


def test_the_event_reaches_the_imputation():
    case = DESIGNS["cox_strong_predictor"](np.random.default_rng(0), 2000)
    worded = case.observed.assign(d=np.where(case.observed["d"], "died", "survived"))
    options = {"keep": ["x", "z"], "m": 10, "bootstrap": 0} | QUICK
    one, other = (
        interval(pb.analyze(data, "Surv(t, d)", **event, **options).stage_two.fit, "x")[0]
        for data, event in ((case.observed, {}), (worded, {"event": "died"}))
    )
    assert one == approx(other, abs=0.02)
    assert one == approx(1, abs=0.1)


def test_the_family_reaches_the_imputation():
    data = DESIGNS["predictor_of_counts"](np.random.default_rng(0)).observed
    options = {"family": "poisson", "m": 2} | QUICK
    study = pb.analyze(data, "y", bootstrap=0, **options)
    shifted = pb.sensitivity("y ~ x + z", data, **options)
    assert study.imputations.plan.model == shifted.imputations.plan.model == "count"
    linear = pb.impute(data, formula="y ~ x + z", m=2, **QUICK)
    fit = pb.fit("y ~ x + z", linear, family="poisson")
    assert 'family="poisson"' in notice(fit, "imputation_of_other_family").remedy


def test_a_method_that_cannot_respect_a_term_says_so():
    case = DESIGNS["interaction"](np.random.default_rng(0))
    for method, expected in (("pmm", [True]), (None, [])):
        imputed = pb.impute(case.observed, formula=case.formula, method=method, m=2, **QUICK)
        found = noticed(pb.fit(case.formula, imputed), "imputation_lacked_term")
        assert ["x:z" in one.fact for one in found] == expected


@pytest.mark.parametrize("formula", ["d ~ x + z", "Surv(t, d) ~ x + z"])
def test_a_group_with_no_events_is_imputed_directly(formula):
    data = DESIGNS["cox_strong_predictor"](np.random.default_rng(0)).observed
    data["arm"] = 1 * (data["d"].eq(0) & (data.index % 2 == 0))
    assert np.isfinite(pb.impute(data, formula=formula, by="arm", m=2, **QUICK).cells["x"]).all()


def test_survival_with_no_censoring_is_compatible_too():
    data = DESIGNS["cox_strong_predictor"](np.random.default_rng(0)).observed.assign(d=1)
    assert pb.impute(data, formula="Surv(t, d) ~ x + z", m=2, **QUICK).plan.model == "Cox"


@pytest.fixture(scope="module")
def crossing():
    """The slope of x is +1 in one arm and -1 in the other."""
    random = np.random.default_rng(2)
    arm, x, noise = np.arange(3000) % 2, *random.normal(size=(2, 3000))
    data = pd.DataFrame(
        {"arm": arm, "x": x, "y": x * (1 - 2 * arm) + noise, "square": x**2 + noise}
    )
    data["event"] = (random.random(3000) < expit(x * (1 - 2 * arm))).astype(int)
    return data.assign(x=data["x"].mask(random.random(3000) < 0.4))


@pytest.mark.parametrize(
    ("formula", "term", "truth"),
    [
        ("y ~ x * arm", "x:arm", -2),
        ("event ~ x * arm", "x:arm", -2),
        ("square ~ x + I(x^2)", "I(x^2)", 1),
        ("square ~ ns(x, 3)", "ns(x, 3)3", None),
    ],
)
def test_nonlinear_terms_are_not_attenuated(crossing, formula, term, truth):
    data = crossing[["arm", "x", formula.split()[0]]]
    truth = truth or pb.fit(formula, data).coefficients[term]
    plain, compatible = (
        pb.fit(formula, pb.impute(data, m=5, formula=given, method="norm", seed=1)).coefficients[
            term
        ]
        for given in (None, formula)
    )
    assert compatible == approx(truth, rel=0.12)
    assert abs(plain) < 0.75 * abs(truth)


def test_imputing_within_groups(crossing):
    fit = pb.fit("y ~ x * arm", pb.impute(crossing[["arm", "x", "y"]], m=5, by="arm", seed=1))
    assert fit.coefficients["x:arm"] == approx(-2, abs=0.12)
    assert not lacked(fit)


@pytest.mark.parametrize("way", ["auxiliary", "derived"])
def test_an_interaction_survives_an_auxiliary_of_the_outcome_or_a_derived_column(way):
    random = np.random.default_rng(1)
    x, z, noise, error = random.normal(size=(4, 4000))
    y = x + z + x * z + noise
    data = pd.DataFrame({"y": y, "x": x, "z": z, "later": y + 0.5 * error})
    data[["x", "y"]] = data[["x", "y"]].mask(random.random((4000, 2)) < [0.4, 0.2])
    formula, derived = (
        ("y ~ x * z", None) if way == "auxiliary" else ("y ~ x + z + xz", {"xz": "x * z"})
    )
    fit = pb.fit(formula, pb.impute(data, m=5, formula=formula, derived=derived, seed=1))
    assert fit.estimates.mean(axis=0)[1:] == approx(1, abs=0.07)
    assert not lacked(fit)
    assert lacked(pb.fit(formula, pb.impute(data, m=2, iterations=1, derived=derived, seed=1)))


def test_a_count_outcome_stays_a_count_under_a_formula():
    imputed = pb.impute(cohort(), m=2, formula="visits ~ bmi * age", seed=1)
    assert set(imputed.cells["visits"].ravel()) <= set(range(30))


def test_a_rate_is_imputed_with_its_exposure():
    random = np.random.default_rng(0)
    arm, years = random.integers(0, 2, 20_000), random.uniform(0.2, 8, 20_000)
    lost = random.random(20_000) < 0.05 + 0.7 * ((years > 4) == arm)
    events = np.where(lost, np.nan, random.poisson(years * np.exp(0.5 * arm - 0.5)))
    data, formula = (
        pd.DataFrame({"k": events, "arm": arm, "years": years}),
        "k ~ arm + offset(log(years))",
    )
    fit = pb.fit(formula, pb.impute(data, formula=formula, m=5, seed=1), family="poisson")
    assert fit.coefficients["arm"] == approx(0.5, abs=0.025)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("Surv(years, died) ~ nodes + therapy", None),
        ("died ~ nodes + therapy + offset(log(years))", "poisson"),
    ],
)
def test_a_count_with_many_zeros_keeps_its_coefficient(formula, family):
    full, data = nodes_and_deaths()
    imputed = pb.impute(data, formula=formula, family=family, m=10, **QUICK)
    ours, truth = (pb.fit(formula, source, family=family) for source in (imputed, full))
    estimate, error = table(truth).loc["nodes", ["estimate", "std_error"]]
    assert table(ours).loc["nodes", "estimate"] == approx(estimate, abs=1.5 * error)
    assert imputed.plan.model == "Cox"
    assert not lacked(ours)
    assert imputed.tidy()["outside"].max() < 0.005
