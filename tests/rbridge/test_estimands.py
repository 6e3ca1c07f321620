"""check_r on what is asked of a fit, and on a trial's analyses."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.rbridge.runtime.location import find_runtime
from tests.support import agreeing, cohort, survival

COHORT = cohort().assign(w=np.random.default_rng(1).uniform(1, 9, 400))
IMPUTED = pb.impute(COHORT, m=6, iterations=3, seed=1)
TRIAL = trial(150, gaps=0.1).sample(frac=1, random_state=1).drop(columns="high")
WORDED = TRIAL.assign(
    visit=TRIAL["visit"].map({0: "Week 0", 1: "Week 2", 2: "Week 10", 3: "Week 24"})
)
MMRM, FORMULA = pb.MMRM("id", "visit"), "score ~ arm * factor(visit)"
LARGE = "died ~ age * site * smoker + grade"

ASKED = {
    "ratio": lambda d: pb.fit("died ~ age * site", d).effects("site", scale="ratio"),
    "slope": lambda d: pb.fit("died ~ ns(age, 2) * site", d, weights="w").effects("age"),
    "contrast": lambda d: pb.fit(LARGE, d).contrast({"site[north]": 1, "site[west]": -1}),
    "D1": lambda d: pb.fit(LARGE, d).test(["site", "grade"]),
    "D2": lambda d: pb.fit(LARGE, d).test("site[west]", method="D2"),
    "D3": lambda d: pb.fit(LARGE, d).test("site", method="D3"),
    "test of effects": lambda d: pb.fit("sbp ~ site", d).effects("site").test("site: west vs east"),
    "subgroup": lambda d: pb.fit("sbp ~ poly(bmi, 2) + scale(age)", d, weights="bmi > 27"),
}


@pytest.mark.parametrize("name", ASKED)
def test_anything_asked_of_a_fit(name):
    assert agreeing(ASKED[name](COHORT))
    assert agreeing(ASKED[name](IMPUTED))


def test_effects_against_marginaleffects_alone(r):
    code = """
    fit <- glm(died ~ age * site, binomial, data, epsilon = 1e-13)
    found <- marginaleffects::avg_comparisons(fit, variables = "site", comparison = "lnratioavg")
    list(estimate = found$estimate, error = found$std.error)
    """
    expected = r(code, data=cohort(holes=False)[["died", "age", "site"]])
    found = ASKED["ratio"](cohort(holes=False)).combined
    assert found.estimate == approx(expected["estimate"], rel=1e-6)
    assert found.std_error == approx(expected["error"], rel=1e-4)


def test_type_iii_against_emmeans_alone(r):
    code = """
    data[c("id", "visit", "arm")] <- lapply(data[c("id", "visit", "arm")], factor)
    found <- emmeans::joint_tests(mmrm::mmrm(score ~ arm * visit + us(visit | id), data))
    list(f = found$F.ratio)
    """
    fit = pb.fit(FORMULA, TRIAL, model=MMRM)
    found = [fit.test(term).statistic for term in ("arm", "visit", "arm:factor(visit)")]
    assert found == approx(r(code, data=TRIAL)["f"], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "data", "model", "package"),
    [
        (FORMULA, TRIAL, MMRM, "emmeans"),
        ("score ~ arm * visit", TRIAL, pb.Mixed("id", "visit", random="~ visit"), "emmeans"),
        (f"{FORMULA} * ns(age, 2) + offset(age / 10)", TRIAL, MMRM, "mmrm"),
        ("score ~ arm * visit", WORDED, pb.MMRM("id", "visit", covariance="ar1"), "mmrm"),
        (FORMULA, TRIAL.assign(arm=TRIAL["id"] % 3), pb.GEE("id", "visit"), "geepack"),
    ],
)
def test_differences_between_arms(formula, data, model, package):
    rows = pb.check_r(pb.fit(formula, data, model=model).differences("arm")).tidy()
    assert set(rows["verdict"]) == {"agree"}
    assert set(rows.query("headline")["reference"]) == {package}


def test_a_tipping_point_by_arm_and_visit():
    options = {"visits": {"Week 10": 0.5, "Week 24": 1}, "cumulative": True, "m": 4, "seed": 1}
    result = pb.sensitivity("score ~ arm * visit", WORDED, model=MMRM, arm="arm", **options)
    rows = pb.check_r(result).tidy()
    assert set(rows["verdict"]) == {"agree"}
    assert rows.loc[rows["quantity"].str.contains("tipping point"), "r"].notna().any()


@pytest.mark.parametrize("method", ["jump_to_reference", "copy_reference", "copy_increments"])
def test_each_reference_based_rule(method):
    options = {"arm": "arm", "reference": "placebo", "method": method, "m": 10, "seed": 1}
    assert agreeing(pb.reference_based(FORMULA, TRIAL, model=MMRM, **options)) == {"mmrm"}


def test_every_simple_method():
    assert agreeing(pb.compare("sbp ~ age + site + smoker + bmi", COHORT, m=3, seed=1))


def test_a_logistic_mixed_model_with_a_large_variance():
    random = np.random.default_rng(0)
    subject, x = np.repeat(np.arange(150), 4), random.normal(size=600)
    latent = x + 4.5 * random.normal(size=150)[subject] + random.logistic(size=600)
    data = pd.DataFrame({"id": subject, "x": x, "y": 1 * (latent > 0)})
    assert agreeing(pb.fit("y ~ x", data, model=pb.Mixed("id"))) == {"lme4"}


def test_imputations_that_hardly_differ():
    """Their df are astronomical, and mean no more than "infinite" does."""
    nearly = pb.pool(1 + 1e-15 * np.arange(5), [0.04] * 5)
    assert nearly.combined.df[0] > 1e50
    assert agreeing(nearly)


def test_a_fit_on_which_r_does_not_converge_is_not_run(monkeypatch):
    monkeypatch.setattr("pybridge.rbridge.model_code._COX_CONTROL", {"iter.max": 2})
    (row,) = pb.check_r(pb.fit("Surv(time, status) ~ age + bmi", survival())).rows
    assert (row.verdict, "did not converge" in row.note) == ("not_run", True)


def test_names_and_levels_stay_text_and_the_script_has_them(tmp_path):
    """Each would make a file, if it were ever run as code."""
    marker = tmp_path / "ran"
    names = {"arm": f"file.create('{marker}')", "score": "score (é) `x` \\", "age": "if"}
    levels = {"drug": f'"); file.create("{marker}"); ("', "placebo": "a\nb"}
    data = TRIAL.replace(levels).rename(columns=names)
    quoted = {k: "`" + v.replace("\\", "\\\\").replace("`", "\\`") + "`" for k, v in names.items()}
    formula = "{score} ~ {arm} * factor(visit) + log({age})".format(**quoted)
    result = pb.sensitivity(formula, data, model=MMRM, arm=names["arm"], delta=[1], m=3, seed=1)
    check = pb.check_r(result)
    assert set(check.tidy()["verdict"]) == {"agree"}
    check.export(folder := tmp_path / "check")
    assert f"formula <- {formula}" in (folder / "check.R").read_text(encoding="utf-8")
    environment = find_runtime().environment | {"LC_CTYPE": "C.UTF-8"}
    subprocess.run(
        ["Rscript", "check.R"], cwd=folder, env=environment, check=True, capture_output=True
    )
    again = pd.read_csv(folder / "results.csv")["r"].to_numpy()
    assert again == approx(check.tidy()["r"].to_numpy(), rel=1e-6, nan_ok=True)
    assert not marker.exists()
