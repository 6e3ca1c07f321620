import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import (
    cohort,
    lacked,
    notice,
    noticed,
    survival,
)


def test_imputations_that_ignore_the_subjects_are_refused():
    with pytest.raises(pb.PybridgeError, match="ignore the subjects"):
        flat = pb.impute(pb.declare(trial(50), independent=True), m=2, seed=1)
        pb.fit("score ~ visit", flat, model=pb.Mixed("id"))


def fitted_to_imputations(formula, options):
    return pb.fit(formula, pb.impute(cohort(200), m=2, iterations=2, seed=1, **options))


@pytest.mark.parametrize(
    ("options", "formula", "column"),
    [
        ({"exclude": ["age"]}, "sbp ~ bmi + age", "age"),
        ({"predictors": {"bmi": ["age"]}}, "sbp ~ bmi", "sbp"),
    ],
)
def test_a_column_that_the_imputation_model_lacked_is_noticed(options, formula, column):
    found = notice(fitted_to_imputations(formula, options), "imputation_lacked_column")
    assert found.columns == (column,)
    assert f'formula="{formula}"' in found.remedy


@pytest.mark.parametrize(
    ("formula", "term"), [("sbp ~ bmi + age + bmi:age", "bmi:age"), ("sbp ~ I(bmi^2)", "I(bmi^2)")]
)
def test_a_term_that_the_imputation_model_lacked_is_noticed(formula, term):
    found = notice(fitted_to_imputations(formula, {}), "imputation_lacked_term")
    assert term in found.fact
    assert f'formula="{formula}"' in found.remedy


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"formula": "sbp ~ age * bmi"}, "sbp ~ bmi * age"),
        ({"formula": "sbp ~ bmi", "predictors": {"bmi": ["age"]}}, "sbp ~ bmi"),
        ({}, "sbp ~ factor(smoker) + site"),
    ],
)
def test_suitable_imputations_lack_nothing(options, formula):
    assert not lacked(fitted_to_imputations(formula, options))


def test_a_survival_outcome_enters_through_its_hazard():
    data, formula = survival(3000), "Surv(time, status) ~ age + bmi"
    imputed = pb.impute(data, m=10, formula=formula, seed=1)
    assert {"status", "(cumulative hazard)"} <= set(imputed.plan.steps[0].predictors)
    assert "time" in imputed.plan.steps[0].left_out
    fit = pb.fit(formula, imputed)
    assert fit.estimates.mean(axis=0) == approx([0.04, 0.15], abs=0.018)
    assert not lacked(fit)
    assert "imputation_lacked_hazard" in lacked(pb.fit(formula, pb.impute(data, m=2, seed=1)))


def test_the_event_reaches_the_imputation():
    data, formula = survival(), "Surv(time, status) ~ bmi"
    worded = data.assign(status=np.where(data["status"], "died", "survived"))
    imputed = pb.impute(worded, formula=formula, event="died", m=2, seed=1)
    hazard = "(cumulative hazard)"
    usual = pb.impute(data, formula=formula, m=2, seed=1).modelled[hazard].values
    assert imputed.modelled[hazard].values == approx(usual)
    assert not lacked(pb.fit(formula, imputed, event="died"))
    assert "imputation_lacked_hazard" in lacked(pb.fit(formula, imputed, event="survived"))


def test_a_poisson_model_is_told_that_its_imputations_are_approximate():
    formula = "visits ~ bmi * smoker"
    imputed = pb.impute(cohort(), formula=formula, m=2, iterations=2, seed=1)
    assert noticed(pb.fit(formula, imputed, family="poisson"), "imputation_of_other_family")
