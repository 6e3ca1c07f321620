"""Shapes of real data on which a regression, taken at its word, imputes wild values."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import expit, lacked, nodes_and_deaths, table

QUICK = {"seed": 1, "workers": 1}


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


@pytest.mark.parametrize("formula", [None, "y ~ height + weight + bmi"])
def test_height_does_not_drift_with_its_own_bmi(formula):
    random = np.random.default_rng(0)
    age = random.uniform(0, 20, 700)
    height = (50 + 29 * np.sqrt(age)) * np.exp(0.04 * random.normal(size=700))
    bmi = (15 + 0.015 * age**2) * np.exp(0.1 * random.normal(size=700))
    data = pd.DataFrame({"age": age, "height": height, "weight": bmi * height**2 / 1e4, "bmi": bmi})
    data["y"] = 0.1 * bmi + random.normal(size=700)
    gone = random.random(700) < 0.5 * (age < 3)
    data.loc[gone, ["height", "bmi"]] = np.nan
    imputed = pb.impute(data, formula=formula, m=5, iterations=30, **QUICK)
    assert "bmi" in imputed.plan.steps[0].left_out
    assert np.abs(np.log(imputed.cells["height"] / height[gone])).mean() < 0.08
    assert formula is None or not lacked(pb.fit(formula, imputed))


def test_an_echo_still_predicts_where_it_is_observed():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 1000))
    data = pd.DataFrame({"x": x, "z": z, "echo": x + 3 * z + 0.1 * random.normal(size=1000)})
    data.loc[:299, "x"] = data.loc[15:329, "echo"] = np.nan
    assert pb.impute(data, m=2, **QUICK).cells["x"][0, :15] == approx(x[:15], abs=0.6)


def test_an_outlying_predictor_gives_no_outlying_imputation():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=299), 500)
    y = pd.Series(x + random.normal(size=300)).mask((x > 100) | (random.random(300) < expit(x - 2)))
    data = pb.declare(pd.DataFrame({"x": x, "y": y}), real={"x": [500]})
    assert pb.impute(data, m=5, **QUICK).cells["y"].max() < 2.5 * y.max()


def test_a_small_delta_leaves_censored_values_below_their_limit():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    conc = pd.Series(np.exp(x + random.normal(size=300)))
    data, formula = pd.DataFrame({"x": x, "conc": conc.mask(conc < 0.7)}), "log(conc) ~ x"
    imputed = pb.impute(data, formula=formula, bounds={"conc": (None, 0.7)}, m=5, **QUICK)
    curve = table(pb.sensitivity(formula, imputed, delta={"conc": [-1e-3, 0, 1e-3]}))
    assert np.ptp(curve.loc["x", "estimate"]) < 0.01
    assert imputed.cells["conc"].min() > 0
