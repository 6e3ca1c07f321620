"""Delta adjustment against mice, optimism against rms, and the rest against base R and mmrm."""

from dataclasses import replace

import numpy as np
import pytest

import pybridge as pb
from benchmarks.make_trial import trial
from benchmarks.not_at_random import shared_effects
from tests.support import agreeing, checked, cohort, survival

FEW = cohort(1000)[["age", "bmi", "sbp", "died"]]


@pytest.mark.parametrize(
    ("formula", "delta"),
    [
        ("sbp ~ age + bmi", {"sbp": 10}),
        ("sbp ~ age + bmi", {"bmi": -4}),
        ("died ~ age + bmi", {"died": 2}),
    ],
)
def test_delta_adjustment_agrees_with_rs_own(formula, delta):
    result = pb.sensitivity(formula, FEW, delta=delta, m=20, seed=1)
    rows = checked(result).tidy()
    assert rows["check"].str.contains("shifted").sum() >= 2
    assert set(rows["verdict"]) == {"agree"}


def test_that_check_fails_without_the_shift():
    result = pb.sensitivity("died ~ age + bmi", FEW, delta={"died": 2}, m=20, seed=1)
    (curve,) = result.curves
    unshifted = replace(curve, fits=curve.fits[:1] * len(curve.fits))
    rows = checked(replace(result, curves=(unshifted,))).tidy()
    assert "differ" in set(rows.loc[rows["check"].str.contains("shifted"), "verdict"])


@pytest.mark.parametrize("outcome", ["sbp", "died"])
def test_delta_adjustment_against_mices_own(r, outcome):
    """By `post` for a number, and by mnar.logreg for two values. Only the outcome is missing."""
    code = """
    binary <- all(data$y %in% c(0, 1, NA))
    how <- list(method = c("norm", ""), post = c("imp[[j]][, i] <- imp[[j]][, i] + 2", ""))
    if (binary) how <- list(method = c("mnar.logreg", ""), blots = list(y = list(ums = "2")))
    if (binary) data$y <- factor(data$y)
    imputed <- do.call(mice::mice, c(list(data, 40, maxit = 1, seed = 1, printFlag = FALSE), how))
    fits <- with(imputed, glm(y ~ age, if (binary) binomial else gaussian))
    as.list(mice::pool(fits)$pooled[2, c("estimate", "b")])
    """
    data = FEW[[outcome, "age"]].set_axis(["y", "age"], axis=1)
    expected = r(code, data=data)
    found = pb.sensitivity("y ~ age", data, delta=[2], m=40, seed=1).tidy().iloc[-1]
    noise = np.sqrt(found["mc_error"] ** 2 + expected["b"][0] / 40)
    assert found["estimate"] == pytest.approx(expected["estimate"][0], abs=3.5 * noise)


@pytest.mark.parametrize(
    ("outcome", "family"), [("sbp", None), ("died", None), ("visits", "poisson")]
)
def test_selection_models(outcome, family):
    assert agreeing(pb.selection_model(f"{outcome} ~ age + site", cohort(), family=family)) == {
        "base"
    }


def test_models_of_dropout():
    data, mmrm = trial(150, gaps=0.1).drop(columns="high"), pb.MMRM("id", "visit")
    assert agreeing(pb.pattern_mixture("score ~ arm * visit", data, model=mmrm)) == {"mmrm"}
    data, slopes = (
        shared_effects(np.random.default_rng(1), 200),
        pb.Mixed("id", "visit", random="~ visit"),
    )
    fit = pb.joint_model("score ~ arm * visit", data, model=slopes)
    assert agreeing(fit) == {"lme4", "base"}
    assert not checked(replace(fit, estimates=fit.under_mar.estimates)).ok


def test_a_joint_model_with_a_strong_link():
    slopes = pb.Mixed("id", "visit", random="~ visit")
    fit = pb.joint_model("score ~ arm * visit", pb.demo_trial(4), model=slopes)
    assert agreeing(fit) == {"lme4", "base"}


def test_optimism_agrees_with_rms_validate():
    data = cohort(150, holes=False).drop(columns=["sbp", "visits"])
    study = pb.analyze(
        data, "died", keep=data.columns.drop("died"), bootstrap=500, seed=1, workers=1
    )
    rows = checked(study).tidy().query("reference == 'rms'")
    assert list(rows["verdict"]) == ["agree"] * 3
    assert (rows["tolerance"] < rows["r"].abs() / 3).all()


@pytest.mark.parametrize(
    ("formula", "family"),
    [("died ~ age + site", None), ("visits ~ bmi", "poisson"), ("sbp ~ bmi + site", "gamma")],
)
def test_fit_checks_and_external_validation(formula, family):
    fit = pb.fit(formula, pb.impute(cohort(), m=3, seed=1), family=family)
    assert agreeing(fit.checks())
    assert agreeing(pb.validate(fit, cohort(seed=1), m=3, seed=1))


def test_cox_checks_and_a_simulation():
    assert agreeing(pb.fit("Surv(time, status) ~ age + bmi + site", survival()).checks())
    assert agreeing(
        pb.simulate(replicates=2, methods=["imputation", "stage_one"], m=3, seed=1, workers=1)
    )
