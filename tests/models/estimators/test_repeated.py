"""Weights in repeated measures."""

import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import notice, noticed

TRIAL = trial(150, gaps=0.1).assign(
    person=lambda d: 1 + d.groupby("id").ngroup() % 4, row=lambda d: 1 + d.index % 7
)
FORMULA = "score ~ arm * visit + age"
GEE = pb.GEE("id", "visit")


def test_a_subjects_weights_are_sampling_weights_of_any_scale():
    whole, scaled = (
        pb.fit(FORMULA, TRIAL, model=GEE, weights=w) for w in ("person", "person / 7e5")
    )
    assert whole.weight_kind == scaled.weight_kind == "sampling"
    assert whole.covariances == approx(scaled.covariances)
    assert noticed(whole, "counts_as_sampling_weights")
    assert not noticed(scaled, "counts_as_sampling_weights", "weights_vary")


def test_independence_gives_the_weighted_regressions_estimates():
    model = pb.GEE("id", correlation="independence")
    rows = TRIAL.dropna(subset="score")
    root = np.sqrt(rows["row"].to_numpy())
    expected = np.polyfit(rows["age"], rows["score"], 1, w=root)[::-1]
    fit = pb.fit("score ~ age", TRIAL, model=model, weights="row", robust=True)
    assert fit.estimates[0] == approx(expected)


def test_weights_that_vary_within_subjects():
    with pytest.raises(pb.PybridgeError, match="vary within subjects"):
        pb.fit(FORMULA, TRIAL, model=GEE, weights="row")
    fit = pb.fit(FORMULA, TRIAL, model=GEE, weights="row / 3")
    assert "independence" in notice(fit, "weights_vary").remedy


def test_gee_has_no_frequency_weights():
    with pytest.raises(pb.PybridgeError, match="robust errors only"):
        pb.fit(FORMULA, TRIAL, model=GEE, weights="person", robust=False)


@pytest.mark.parametrize("model", [pb.Mixed("id"), pb.MMRM("id", "visit")])
def test_likelihood_models_name_gee(model):
    with pytest.raises(pb.PybridgeError, match=r"takes no weights.*Use pb\.GEE"):
        pb.fit(FORMULA, TRIAL, model=model, weights="person")


def test_differences_do_not_average_a_covariate_without_weights():
    fit = pb.fit("score ~ arm * (visit + age)", TRIAL, model=GEE, weights="person")
    with pytest.raises(pb.PybridgeError, match="without their weights"):
        fit.differences("arm")


def test_the_command_names_the_weights(command):
    TRIAL.to_csv("d.csv", index=False)
    options = "--model", "gee", "--id", "id", "--weights", "row", "--robust", "HC0"
    assert "sampling weights" in command("fit", "d.csv", FORMULA, *options).stdout
