import numpy as np
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from pybridge.mnar.reference import _draw_parameters
from pybridge.models.estimators.standardised import Standardised
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from tests.support import (
    real,
    table,
)

MMRM = pb.MMRM("id", "visit")
FORMULA = "score ~ arm * factor(visit)"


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
