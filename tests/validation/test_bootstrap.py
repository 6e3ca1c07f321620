import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from pybridge.validation.bootstrap import resampled_rows
from tests.support import cohort, measures, noticed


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
