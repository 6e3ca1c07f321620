from itertools import combinations_with_replacement

import numpy as np
import pytest
from pytest import approx
from scipy.special import log_expit
from scipy.stats import multivariate_normal

import pybridge as pb
from benchmarks.make_trial import trial
from benchmarks.not_at_random import shared_effects
from pybridge.numerics.descent import derivatives
from tests.support import noticed, table

SLOPES = pb.Mixed("id", "visit", random="~ visit")
TREND = "score ~ arm * visit"
INTERCEPT = pb.Mixed("id", "visit")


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


def summed_over_a_grid(data):
    """The demo trial's log-likelihood in its own units, summed over both random effects."""
    scores = data["score"].to_numpy().reshape(-1, 4)
    arms, attended = (data["arm"] == "placebo").to_numpy()[::4], np.isfinite(scores).sum(axis=1)
    levels, slopes = np.linspace(-16, 16, 241), np.linspace(-3, 3, 241)
    level, slope = np.meshgrid(levels, slopes, indexing="ij")
    cell = (levels[1] - levels[0]) * (slopes[1] - slopes[0])

    def log_likelihood(theta):
        beta, (sd0, sd1, cor, sigma), alpha, (by_arm, by_level, by_slope) = np.split(
            theta, [4, 8, 11]
        )
        covariance = [[sd0**2, cor * sd0 * sd1], [cor * sd0 * sd1, sd1**2]]
        prior = multivariate_normal(cov=covariance).logpdf(np.dstack([level, slope]))
        total = 0.0
        for arm in (0, 1):
            mean = beta[0] + beta[1] * arm + (beta[2] + beta[3] * arm) * np.arange(4)
            odds = by_arm * arm + by_level * level + by_slope * slope
            so_far = prior
            for visit in range(4):
                so_far = so_far - (level + slope * visit) ** 2 / (2 * sigma**2)
                leaves = alpha[visit] + odds if visit < 3 else np.inf
                r = (scores - mean)[(arms == arm) & (attended == visit + 1), : visit + 1]
                # The cross terms of (r - level - slope * visit)² factor by random effect.
                first = np.exp(np.outer(r.sum(axis=1), levels) / sigma**2)
                second = np.exp(np.outer(r @ np.arange(visit + 1), slopes) / sigma**2)
                sums = (first @ np.exp(so_far + log_expit(leaves)) * second).sum(axis=1)
                total += np.log(sums * cell).sum() - (r**2).sum() / (2 * sigma**2)
                so_far = so_far + log_expit(-leaves)
        return total - attended.sum() * np.log(2 * np.pi * sigma**2) / 2

    return log_likelihood


def score_and_covariance(function, theta):
    """By central differences, with each step a small part of that parameter's own scale."""
    peak = function(theta)
    drops = [2 * peak - function(theta + h) - function(theta - h) for h in 1e-3 * np.eye(14)]
    sizes = 2e-6 / np.sqrt(drops)
    steps, information = np.diag(sizes), np.zeros((14, 14))
    for i, j in combinations_with_replacement(range(14), 2):
        corners = (
            a * b * function(theta + a * steps[i] + b * steps[j]) for a in (-1, 1) for b in (-1, 1)
        )
        information[i, j] = information[j, i] = -sum(corners) / (4 * sizes[i] * sizes[j])
    score = [function(theta + h) - function(theta - h) for h in steps] / (2 * sizes)
    return score, np.linalg.inv(information)


def test_a_strong_link_gives_the_maximum_of_the_exact_likelihood():
    data = pb.demo_trial(4)
    fit, exact = pb.joint_model(TREND, data, model=SLOPES), summed_over_a_grid(data)
    theta = np.r_[fit.estimates[0], list(fit.components.values()), fit.hazard.estimates[0]]
    score, covariance = score_and_covariance(exact, theta)
    assert fit.figures["log_likelihood"] == approx(exact(theta), abs=1e-6)
    assert (np.linalg.eigvalsh(covariance) > 0).all()
    assert score @ covariance @ score < 1e-6
    assert fit.combined.std_error == approx(np.sqrt(np.diagonal(covariance))[:4], rel=1e-3)
    assert exact(theta) == approx(-2421.386577, abs=1e-6)
    assert table(fit).loc["visit", "std_error"] == approx(0.10667, abs=1e-5)


@pytest.mark.parametrize(
    ("seed", "in_r"), [(2, -2471.273040), (16, -2397.243141), (17, -2394.727150)]
)
def test_a_flat_maximum_is_found_and_doubted(seed, in_r):
    """The log-likelihoods are from r_scripts/joint.R."""
    fit = pb.joint_model(TREND, pb.demo_trial(seed), model=SLOPES)
    assert fit.figures["log_likelihood"] == approx(in_r, abs=1e-5)
    assert noticed(fit, "vague_link")


@pytest.mark.parametrize("seed", [10, 18])
def test_a_runaway_link_is_named_and_the_remedy_works(seed):
    data = pb.demo_trial(seed)
    with pytest.raises(pb.PybridgeError, match=r"link to dropout is infinite.*intercept alone"):
        pb.joint_model(TREND, data, model=SLOPES)
    assert not noticed(pb.joint_model(TREND, data, model=INTERCEPT), "vague_link")


def test_a_variance_of_zero_is_named():
    data = pb.demo_trial(1)
    data["score"] -= data.groupby("id")["score"].transform("mean")
    with pytest.raises(pb.PybridgeError, match=r"no variance of its own.*\. Use delta"):
        pb.joint_model("score ~ 1", data, model=INTERCEPT)
