import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.coverage import coverage
from benchmarks.make_trial import trial
from tests.support import case, cohort, expit, notice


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


def test_stage_two_can_weight(tmp_path):
    study = pb.analyze(
        cohort(1500),
        "sbp",
        candidates=["age", "bmi", "smoker"],
        weighting=True,
        m=3,
        seed=1,
        bootstrap=0,
    )
    assert study.decision.headline == "weighted"
    assert set(study.final.selected) == {
        "age",
        "bmi",
        "smoker",
    }
    direct = pb.ipw(f"sbp ~ {'+'.join(study.final.selected)}", cohort(1500), missing_model="~ age")
    assert study.final.fit.covariances == approx(direct.covariances)
    assert "effective N" in pb.report(study, tmp_path / "r.html").read_text()
    fallback = pb.analyze(
        case("level-only-where-outcome-missing"), "sbp", weighting=True, m=3, seed=1, bootstrap=0
    )
    assert fallback.stage_two.fit.pooled
    assert "imputes instead" in notice(fallback, "positivity").remedy


def test_comparing_methods_on_cross_sectional_data():
    data, formula = cohort(), "died ~ age + site"
    comparison = pb.compare(formula, data, m=4, seed=1)
    assert list(comparison.fits) == [
        "Complete cases",
        "Missing category",
        "Mean or mode",
        "Median or mode",
        "Single regression imputation",
        "Multiple imputation",
        "Inverse probability weighting",
    ]
    imputed = pb.impute(data, m=4, columns=[], formula=formula, seed=1)
    for method, fit in [
        ("Complete cases", pb.fit(formula, data)),
        ("Multiple imputation", pb.fit(formula, imputed)),
        ("Inverse probability weighting", pb.ipw(formula, data)),
    ]:
        assert comparison.fits[method].estimates == approx(fit.estimates)


FORMULA, LONG = "score ~ arm * visit", ["--id", "id", "--time", "visit"]


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        (
            ["fit", FORMULA, "--correlation", "ar1"],
            lambda d: pb.fit(FORMULA, d, model=pb.GEE("id", "visit", correlation="ar1")),
        ),
        (
            ["fit", FORMULA, "--model", "mmrm", "--ml"],
            lambda d: pb.fit(FORMULA, d, model=pb.MMRM("id", "visit", reml=False)),
        ),
        (["fit", "high ~ arm"], lambda d: pb.fit("high ~ arm", d, model=pb.Mixed("id", "visit"))),
        (
            ["isni", FORMULA, "--missing-model", "~ yp"],
            lambda d: pb.isni(FORMULA, d, model=pb.Mixed("id", "visit"), missing_model="~ yp"),
        ),
        (
            ["ipw", FORMULA, "--trim", 0.99],
            lambda d: pb.ipw(
                FORMULA, d, model=pb.GEE("id", "visit", correlation="independence"), trim=0.99
            ),
        ),
        (
            ["compare", FORMULA, "--m", 3, "--seed", 1, "--arm", "arm"],
            lambda d: pb.compare(FORMULA, d, model=pb.GEE("id", "visit"), m=3, seed=1, arm="arm"),
        ),
        (["dropout", "--outcome", "high"], lambda d: pb.dropout(d, "high", id="id", time="visit")),
        (["mechanism", FORMULA], lambda d: pb.mechanism(FORMULA, d, id="id", time="visit")),
        (
            ["impute", "--m", 2, "--seed", 1],
            lambda d: pb.impute(d, m=2, seed=1, id="id", time="visit"),
        ),
    ],
)
def test_each_command_equals_its_function(command, arguments, call):
    trial(150, gaps=0.05).to_csv("t.csv", index=False)
    run = command(
        arguments[0], "t.csv", *arguments[1:], *LONG, "--json", "-o", "r.html", "-o", "r.csv"
    )
    result = call(pb.read("t.csv"))
    assert json.loads(run.stdout) == result.to_dict()
    assert "nan" not in repr(result).split()
    assert ">nan" not in Path("r.html").read_text()


def test_wide_data_on_the_command_line(command):
    data = trial(100)
    data.pivot(index=["id", "arm"], columns="visit", values="score").add_prefix("s").to_csv("w.csv")
    run = command("fit", "w.csv", FORMULA, "--wide", "score=s0,s1,s2,s3", "--model", "mmrm")
    assert run.stdout.strip() == pb.fit(FORMULA, data, model=pb.MMRM("id", "visit")).text()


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


@pytest.mark.parametrize(
    ("formula", "family"),
    [("high ~ visit", None), ("count ~ visit", "poisson"), ("log(level) ~ visit", None)],
)
def test_comparing_methods_imputes_any_repeated_outcome(formula, family):
    data = trial().assign(
        count=lambda d: d["score"] // 3 - 2, level=lambda d: np.exp(d["score"] / 3)
    )
    comparison = pb.compare(formula, data, model=pb.GEE("id", "visit"), family=family, m=2, seed=1)
    assert comparison.fits["Multiple imputation"].n == len(data)
