"""Fit checks, the bootstrap and external validation."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.stats import chi2
from statsmodels.stats.outliers_influence import variance_inflation_factor

import pybridge as pb
from pybridge.numerics.concordance import auc, harrell
from pybridge.validation.bootstrap import resampled_rows
from tests.support import cohort, expit, notice, noticed, survival


def measures(result):
    return result.tidy().set_index("measure")


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair(seed):
    random = np.random.default_rng(seed)
    eta, time, event = (random.integers(0, top, 120) * 1.0 for top in (9, 12, 2))
    wins, weights = (1 + np.sign(eta[:, None] - eta)) / 2, random.random(120)
    outlived = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    assert harrell(eta, time, event) == approx(wins[outlived & (event[:, None] == 1)].mean())
    pairs = np.outer(weights * event, weights * (1 - event))
    assert auc(eta, event, weights) == approx((wins * pairs).sum() / pairs.sum())


def test_linear_checks_equal_statsmodels():
    data = cohort().dropna(subset=["sbp", "bmi", "smoker"])
    checks, theirs = (f("sbp ~ age + bmi + smoker", data) for f in (pb.fit, smf.ols))
    checks, exog, theirs = checks.checks(), theirs.exog, theirs.fit()
    influence = theirs.get_influence()
    expected = [
        influence.resid_studentized_internal,
        influence.hat_matrix_diag,
        influence.cooks_distance[0],
    ]
    assert approx(np.array(expected)) == checks.rows.to_numpy().T
    assert checks.rows.index.equals(data.index)
    assert list(checks.inflation["vif"]) == approx(
        [variance_inflation_factor(exog, j) for j in (1, 2, 3)]
    )
    found = measures(checks)["mean"]
    assert (found["r_squared"], found["dispersion"]) == approx((theirs.rsquared, theirs.scale))


def test_hosmer_lemeshow_by_hand_and_over_imputations():
    imputed = pb.impute(cohort(), m=4, seed=1)
    checks, expected = pb.fit("died ~ age + bmi", imputed).checks(), []
    for data in imputed:
        risk = smf.logit("died ~ age + bmi", data).fit(disp=False).predict()
        groups = data.assign(risk=risk).groupby(pd.qcut(risk, 10))[["died", "risk"]].sum()
        expected.append(
            (
                (groups["died"] - groups["risk"]) ** 2
                / (groups["risk"] * (1 - groups["risk"] / 40))
            ).sum()
        )
    assert list(checks.each["hosmer_lemeshow_p"]) == approx(chi2.sf(expected, 8))
    assert checks.calibration["rows"].sum() == 400


def test_cox_influence_is_the_change_on_leaving_a_row_out():
    data, formula = survival().dropna().reset_index(drop=True), "Surv(time, status) ~ age + bmi"
    fit = pb.fit(formula, data)
    distance = fit.checks().rows["cooks_distance"]
    row = distance.sort_values().index[-20]
    change = pb.fit(formula, data.drop(row)).estimates[0] - fit.estimates[0]
    assert distance[row] == approx(
        change @ np.linalg.solve(fit.covariances[0], change) / 2, rel=0.15
    )


@pytest.mark.parametrize("limits", [{"mcar": 1}, {"missing": 1}])
def test_pure_noise_is_corrected_to_chance(limits):
    def figures(seed):
        random = np.random.default_rng(seed)
        data = pd.DataFrame(random.normal(size=(200, 15))).add_prefix("x")
        data = data.assign(y=random.integers(0, 2, 200), x0=data["x0"].mask(data["x1"] > 0.8))
        options = {"thresholds": limits | {"selection": 0.2}, "m": 3, "bootstrap_m": 3}
        study = pb.analyze(data, "y", **options, bootstrap=15, seed=seed, workers=1)
        return measures(study.validation).loc["auc", ["apparent", "corrected"]]

    apparent, corrected = np.mean([figures(seed) for seed in range(6)], axis=0)
    assert apparent > 0.6
    assert corrected == approx(0.5, abs=0.045)


def test_the_bootstrap_finds_the_selection_bias_and_does_not_depend_on_workers():
    random = np.random.default_rng(3)
    data = pd.DataFrame(np.linalg.qr(random.normal(size=(300, 4)))[0] * 300**0.5)
    data.columns = ["strong", "weak", "noise", "y"]
    data["y"] += 0.5 * data["strong"] + 0.125 * data["weak"]  # t = 2.15
    found = pb.analyze(data, "y", seed=1, workers=1).validation
    share, bias = (
        found.selection.set_index("candidate")["share"],
        found.coefficients.set_index("term")["bias"],
    )
    assert found.resamples == 200
    assert list(found.tidy()) == [
        "measure",
        "apparent",
        "optimism",
        "corrected",
    ]
    assert share["strong"] == 1
    assert 0.25 < share["weak"] < 0.75
    assert share["noise"] < 0.12
    assert abs(bias["strong"]) < 0.015
    assert bias["weak"] > 0.025
    assert found.to_dict() == pb.analyze(data, "y", seed=1, workers=2).validation.to_dict()


def test_subjects_are_resampled_whole():
    subject = np.array([2, 0, 1, 2, 0, 2, 3])
    rows, owner = resampled_rows(7, subject, np.random.default_rng(0))
    for number in range(4):
        own = rows[owner == number]
        assert list(own) == list(np.flatnonzero(subject == subject[own[0]]))
    once = cohort(80, holes=False)[["age", "bmi", "sbp"]].rename_axis("patient_id").reset_index()
    options = {"keep": ["age", "bmi"], "seed": 1, "workers": 1, "bootstrap": 100}
    single, repeated = (
        pb.analyze(pd.concat([once] * k), "sbp", id="patient_id", **options).validation
        for k in (1, 4)
    )
    assert repeated.unit == "subjects (patient_id)"
    assert repeated.measures["optimism"][0] == approx(single.measures["optimism"][0])


def test_failed_resamples_are_counted_and_shown(tmp_path):
    data = pd.DataFrame({"y": 1 * (np.arange(40) % 20 == 7), "x": np.cos(np.arange(40))})
    study = pb.analyze(data, "y", keep=["x"], bootstrap=60, seed=1, workers=1)
    assert 0 < study.validation.failed < 20
    assert noticed(study, "resamples_failed")
    assert "Failed resamples" in pb.report(study, tmp_path / "r.html").read_text()


def test_ctrl_c_during_the_bootstrap_still_writes_the_report(tmp_path):
    pb.demo_cohort().to_csv(tmp_path / "d.csv", index=False)
    line = [
        "analyze",
        "d.csv",
        "--outcome",
        "delirium",
        "--bootstrap",
        "100000",
        "--workers",
        "2",
        "-o",
        "r.html",
    ]
    run = subprocess.Popen(
        [sys.executable, "-m", "pybridge", *line],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert any("left" in text for text in run.stderr)
    time.sleep(0.3)
    os.killpg(run.pid, signal.SIGINT)
    assert "Traceback" not in run.communicate(timeout=120)[1]
    assert run.returncode == 1
    assert "the model is not validated" in (tmp_path / "r.html").read_text()


def test_external_validation_sees_a_known_miscalibration_through_missing_values():
    def rows(seed, intercept, slope):
        random = np.random.default_rng(seed)
        x, z = random.normal(size=(2, 6000))
        y = random.random(6000) < expit(intercept + slope * (x + z))
        return pd.DataFrame({"y": 1 * y, "x": x, "z": z})

    fit, other = pb.fit("y ~ x + z", rows(0, 0, 1)), rows(1, 0.5, 0.5)
    whole = measures(pb.validate(fit, other, seed=1))
    holed = other.assign(
        x=other["x"].mask((other["y"] == 1) & (other["z"] > 0) & (other.index % 2 == 0))
    )
    found = measures(pb.validate(fit, holed, m=5, seed=1))
    assert (
        whole.loc["calibration_slope", "conf_low"]
        < 0.5
        < whole.loc["calibration_slope", "conf_high"]
    )
    assert whole.loc["auc", "external"] == approx(
        auc(fit.predict(other)["estimate"].to_numpy(), other["y"], 1)
    )
    assert found["external"].to_numpy() == approx(whole["external"].to_numpy(), abs=0.025)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop(columns="age"), "lack 'age'"),
        (lambda d: d.assign(age=np.nan), "empty"),
        (lambda d: d.assign(died=d["died"] + 1), "Code them alike"),
        (lambda d: d.replace({"west": "south"}), "never saw"),
        (lambda d: d.assign(died=0), "only one outcome"),
    ],
)
def test_external_data_must_be_coded_alike(change, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.validate(pb.fit("died ~ age + site", cohort()), change(cohort(seed=1)))


def test_external_data_and_predictions_on_the_command_line(command):
    cohort().to_csv("d.csv", index=False)
    other = cohort(seed=1).assign(site=lambda d: d["site"].replace({"east": "north"}))
    other.assign(bmi=other["bmi"].fillna(-99)).to_csv("e.csv", index=False)
    run = command(
        *[
            "analyze",
            "d.csv",
            "--outcome",
            "died",
            "--candidates",
            "age,bmi,site",
            "--keep",
            "bmi",
            "--m",
            "3",
            "--seed",
            "1",
        ],
        *[
            "--missing",
            "bmi=-99",
            "--bootstrap",
            "0",
            "--external",
            "e.csv",
            "--predict",
            "e.csv",
            "p.csv",
        ],
    )
    study = pb.analyze(
        cohort(),
        "died",
        candidates=["age", "bmi", "site"],
        keep=["bmi"],
        m=3,
        seed=1,
        bootstrap=0,
        external=other,
    )
    assert study.external.text() in run.stdout
    expected = study.predict(other)["estimate"].to_numpy()
    assert pd.read_csv("p.csv")["predicted_estimate"].to_numpy() == approx(expected, nan_ok=True)
    assert (
        "input file"
        in command(
            "analyze", "d.csv", "--outcome", "died", "--external", "e.csv", "-o", "e.csv", code=1
        ).stderr
    )


def test_a_level_that_the_model_could_not_estimate_is_not_scored():
    data = cohort(holes=False)
    fit = pb.fit("sbp ~ age + site", data.assign(sbp=data["sbp"].mask(data["site"] == "west")))
    with pytest.raises(pb.PybridgeError, match=r"no estimate for 'site\[west\]'"):
        pb.validate(fit, data)


def test_a_tiny_external_study_gets_a_warning_and_a_possible_interval():
    found = pb.validate(pb.fit("died ~ age + bmi", cohort()), cohort(14, 2, holes=False), seed=1)
    assert "14 observed" in notice(found, "few_outcomes").fact
    assert measures(found).loc["auc", "conf_high"] <= 1
