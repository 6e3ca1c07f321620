"""Reference-based imputation, pattern-mixture models and the joint model."""

import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from benchmarks.not_at_random import shared_effects
from pybridge.numerics.descent import derivatives
from tests.support import lacked, noticed, real, table

MMRM, SLOPES = pb.MMRM("id", "visit"), pb.Mixed("id", "visit", random="~ visit")
FORMULA = "score ~ arm * factor(visit)"


def test_jump_to_reference_on_the_depression_trial():
    """rbmi's vignette: 2.126 by conditional means, and an information-anchored SE of 1.123."""
    fit = pb.reference_based(
        "CHANGE ~ BASVAL * factor(VISIT) + THERAPY * factor(VISIT)",
        pb.read(real("antidepressant.csv")),
        model=pb.MMRM("PATIENT", "VISIT"),
        arm="THERAPY",
        reference="PLACEBO",
        m=400,
        seed=1,
    )
    last = table(fit.additions[0]).loc["DRUG vs PLACEBO at VISIT 7"]
    assert last["estimate"] == approx(-2.126, abs=3 * last["mc_error"])
    assert last["std_error"] == approx(1.123, abs=0.025)


def test_each_method_moves_the_dropouts_as_defined():
    data = trial(600, gaps=0.1).drop(columns="high")
    options = {"model": MMRM, "arm": "arm", "reference": "placebo", "m": 30, "seed": 1}
    imputer = pb.reference_based(FORMULA, data, **options).imputer
    values = {
        method: imputer.impute(method).stack("score", range(30)).mean(axis=0).reshape(600, 4)
        for method in ("mar", "jump_to_reference", "copy_increments", "copy_reference")
    }
    seen, drug = (
        data["score"].notna().to_numpy().reshape(600, 4),
        (data["arm"] == "drug")[::4].to_numpy(),
    )
    last = 3 - seen[:, ::-1].argmax(axis=1)
    gone = (np.arange(4) > last[:, None]) & drug[:, None]
    gap = pb.fit(FORMULA, data, model=MMRM).differences("arm").estimates[0]
    assert values["jump_to_reference"] - values["mar"] == approx(gone * gap, abs=0.2)
    assert values["copy_increments"] - values["mar"] == approx(
        gone * (gap - gap[last, None]), abs=0.2
    )
    moved = values["copy_reference"] - values["mar"]
    assert moved[~gone[:, -1]] == approx(0)
    assert 0 < moved[gone].mean() < (gone * gap)[gone].mean()


def test_a_pattern_mixture_is_the_weighted_mean_with_hedekers_variance():
    data = trial(500)
    left = data.groupby("id")["score"].transform("count")
    data = data[left.isin([2, 4])].assign(left=1 * (left == 2))
    fit = pb.pattern_mixture("score ~ visit", data, model=pb.Mixed("id", "visit"))
    both = pb.fit("score ~ visit * left", data, model=pb.Mixed("id"))
    share, subjects = data["left"].mean(), data["id"].nunique()
    by_hand = table(both.contrast({"visit": 1, "visit:left": share})).iloc[0]
    for_shares = both.coefficients["visit:left"] ** 2 * share * (1 - share) / subjects
    found = table(fit).loc["visit"]
    assert found["estimate"] == approx(by_hand["estimate"])
    assert found["std_error"] == approx(np.sqrt(by_hand["std_error"] ** 2 + for_shares))
    assert list(fit.patterns["share"].unique()) == approx([share, 1 - share])


def test_a_pattern_borrows_what_it_cannot_estimate():
    fit = pb.pattern_mixture("score ~ visit", trial(), model=SLOPES)
    slopes = fit.patterns[fit.patterns["term"] == "visit"].set_index("pattern")["estimate"]
    assert slopes["Last seen at visit 0"] == slopes["Completed"]
    assert noticed(fit, "borrowed_coefficients")


def test_the_joint_model_recovers_its_parameters_where_mar_does_not():
    data = shared_effects(np.random.default_rng(1), 20_000)
    fit = pb.joint_model("score ~ arm * visit", data, model=SLOPES)
    assert (abs(fit.estimates[0] - [20, 0, 1, 0.5]) < 3 * fit.combined.std_error).all()
    assert fit.under_mar.coefficients["visit"] < 1 - 6 * table(fit).loc["visit", "std_error"]
    assert list(fit.components.values()) == approx([2, 0.6, 0, 1.2], abs=0.07)
    assert fit.hazard.estimates[0] == approx([-2.5] * 4 + [0.4, 0.5, 1.5], abs=0.2)
    assert "only through its assumptions" in repr(fit)


def test_the_joint_models_score_is_its_gradient():
    fit = pb.joint_model(
        "score ~ arm * visit", shared_effects(np.random.default_rng(2), 200), model=SLOPES
    )
    theta, deviance = fit.theta + 0.1, fit.likelihood.deviance
    assert deviance(theta)[1] == approx(derivatives(lambda at: deviance(at)[0], theta), rel=1e-5)


def test_a_joint_model_that_is_not_identified_says_so():
    random, data = np.random.default_rng(0), trial(200, strength=0)
    level = np.repeat(random.normal(size=200), 4)
    score = (3 * level + random.normal(0, 0.1, 800)).round(3)
    data["score"] = np.where((level > 0.3) & (data["visit"] > 1), np.nan, score)
    with pytest.raises(pb.PybridgeError, match="link to dropout is infinite"):
        pb.joint_model("score ~ visit", data, model=pb.Mixed("id", "visit"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda d: pb.reference_based(FORMULA, d, model=MMRM, arm="arm", reference="plcebo"),
            "Did you",
        ),
        (
            lambda d: pb.reference_based("high ~ arm", d, model=MMRM, arm="arm", reference="drug"),
            "continuous",
        ),
        (
            lambda d: pb.reference_based(
                FORMULA + " + high", d, model=MMRM, arm="arm", reference="drug"
            ),
            "every planned",
        ),
        (lambda d: pb.pattern_mixture(FORMULA, d.fillna(20), model=MMRM), "0 dropouts"),
        (lambda d: pb.pattern_mixture(FORMULA, d, model=pb.Mixed("id")), "id and time"),
        (lambda d: pb.joint_model(FORMULA, d, model=MMRM), "mixed model"),
        (lambda d: pb.joint_model(FORMULA, d, model=SLOPES, missing_model="~ high"), "not known"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pb.PybridgeError, match=message):
        call(trial())


def test_a_difference_at_a_visit_that_one_arm_never_reached_is_not_estimable():
    data = trial()
    data.loc[(data["arm"] == "drug") & (data["visit"] == 3), "score"] = np.nan
    differences = pb.fit(FORMULA, data, model=MMRM).differences("arm").estimates[0]
    assert np.isnan(differences).tolist() == [False, False, False, True]


def test_long_data_are_imputed_with_numeric_arms_as_a_factor():
    data = trial(600).drop(columns=["high", "arm"]).assign(dose=lambda d: d["id"] % 3)
    data["score"] += 3 * (data["dose"] == 1) * (data["visit"] == 3)
    formula = "score ~ factor(dose) * factor(visit)"
    imputed = pb.impute(data, id="id", time="visit", formula=formula, m=10, seed=1)
    pooled, direct = (pb.fit(formula, source, model=MMRM) for source in (imputed, data))
    assert pooled.coefficients.to_numpy() == approx(direct.estimates[0], abs=0.15)
    assert not lacked(pooled)
