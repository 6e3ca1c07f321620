"""Data missing not at random with known truth, analysed under the true departure.

Each scenario takes a generator, a number of rows and m, and returns a tidy table and the truth.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import pybridge as pb


def _adjusted(formula, data, column, delta, random, m):
    seed = int(random.integers(10**9))
    found = pb.sensitivity(formula, data, delta={column: [delta]}, m=m, seed=seed, workers=1)
    return found.tidy()


def delta_outcome(random, rows, m):
    """The missing are 1.5 higher, and are 45% of one group and 15% of the other."""
    x, z = random.integers(0, 2, rows), random.normal(size=rows)
    lost = random.random(rows) < 0.15 + 0.3 * x
    y = 0.8 * x + 0.5 * z + random.normal(size=rows)
    data = pd.DataFrame({"y": np.where(lost, np.nan, y), "x": x, "z": z})
    return _adjusted("y ~ x + z", data, "y", 1.5, random, m), {"x": 0.8 + 0.3 * 1.5, "z": 0.5}


def delta_predictor(random, rows, m):
    """x is y/2 plus noise, and 1 higher in the 30% where it is missing."""
    y, lost = random.normal(size=rows), random.random(rows) < 0.3
    data = pd.DataFrame({"y": y, "x": np.where(lost, np.nan, y / 2 + random.normal(size=rows))})
    return _adjusted("y ~ x", data, "x", 1.0, random, m), {"x": 0.5 / (1.25 + 0.3 * 0.7)}


def delta_binary(random, rows, m):
    x = random.integers(0, 2, rows)
    lost = random.random(rows) < 0.15 + 0.3 * x
    data = pd.DataFrame(
        {"y": np.where(lost, np.nan, random.random(rows) < expit(0.6 * x - 1)), "x": x}
    )
    share, eta = np.array([0.15, 0.45]), np.array([-1, -0.4])
    first, second = logit((1 - share) * expit(eta) + share * expit(eta + 1.2))
    return _adjusted("y ~ x", data, "y", 1.2, random, m), {
        "(Intercept)": first,
        "x": second - first,
    }


def delta_ordinal(random, rows, m):
    x, cuts = random.integers(0, 2, rows), np.array([-0.5, 1.0])
    lost = random.random(rows) < 0.15 + 0.3 * x
    codes = np.where(lost, -1, np.digitize(0.6 * x + random.logistic(size=rows), cuts))
    data = pd.DataFrame({"y": pd.Categorical.from_codes(codes, list("abc"), ordered=True), "x": x})
    share, eta = np.array([[0.15], [0.45]]), np.array([[0], [0.6]]) - cuts
    means = ((1 - share) * expit(eta) + share * expit(eta + 1.2)).sum(axis=1)
    return _adjusted("as.numeric(y) ~ x", data, "y", 1.2, random, m), {"x": means[1] - means[0]}


def _selected(family, gamma, draw):
    def scenario(random, rows, m):
        x = random.normal(size=rows)
        y = draw(random, 0.3 + 0.5 * x)
        lost = random.random(rows) < expit(0.4 * x + gamma * (y - 1) - 0.6)
        data = pd.DataFrame({"y": np.where(lost, np.nan, y), "x": x})
        found = pb.selection_model("y ~ x", data, family=family, gamma=[gamma], workers=1)
        return found.tidy(), {"(Intercept)": 0.3, "x": 0.5}

    return scenario


def shared_effects(random, subjects, visits=5):
    """The log-odds of dropout rise by 0.5 per unit of a subject's level, and 1.5 of slope."""
    arm, visit = random.integers(0, 2, subjects), np.arange(visits)
    level, slope = random.normal(size=(2, subjects)) * [[2.0], [0.6]]
    score = 20 + level[:, None] + np.outer(1 + 0.5 * arm + slope, visit)
    score += random.normal(0, 1.2, score.shape)
    leaves = (
        random.random(score.shape) < expit(0.5 * level + 1.5 * slope + 0.4 * arm - 2.5)[:, None]
    )
    score[np.logical_or.accumulate(leaves & (visit > 0), axis=1)] = np.nan
    columns = {"id": np.arange(subjects).repeat(visits), "visit": np.tile(visit, subjects)}
    return pd.DataFrame(columns | {"arm": arm.repeat(visits), "score": score.ravel()})


def joint(random, rows, m):
    model = pb.Mixed("id", "visit", random="~ visit")
    fit = pb.joint_model("score ~ arm * visit", shared_effects(random, rows), model=model)
    truth = {"visit": 1.0, "arm:visit": 0.5, "random (Intercept)": 0.5, "random visit": 1.5}
    return pd.concat([fit.tidy(), fit.hazard.tidy()]), truth


def mixture(random, rows, m):
    """Those who leave, 20% of one arm and 50% of the other, decline by 1.5 more at each visit."""
    arm, visit = random.integers(0, 2, rows), np.arange(4)
    leaves = random.random(rows) < 0.2 + 0.3 * arm
    score = random.normal(0, 1, (rows, 1)) + np.outer(1 + 0.5 * arm - 1.5 * leaves, visit)
    score += random.normal(size=score.shape)
    score[leaves[:, None] & (visit > random.integers(1, 3, (rows, 1)))] = np.nan
    columns = {"id": np.arange(rows).repeat(4), "visit": np.tile(visit, rows), "arm": arm.repeat(4)}
    data = pd.DataFrame(columns | {"score": score.ravel()})
    fit = pb.pattern_mixture("score ~ arm * visit", data, model=pb.Mixed("id", "visit"))
    return fit.tidy(), {"visit": 1 - 0.2 * 1.5, "arm:visit": 0.5 - 0.3 * 1.5}


NOT_AT_RANDOM = {
    "delta, outcome": delta_outcome,
    "delta, predictor": delta_predictor,
    "delta, binary": delta_binary,
    "delta, ordinal": delta_ordinal,
    "gamma, gaussian": _selected("gaussian", 1.0, lambda random, eta: random.normal(eta)),
    "gamma, binomial": _selected(
        "binomial", 1.2, lambda random, eta: random.binomial(1, expit(eta))
    ),
    "gamma, poisson": _selected("poisson", 0.5, lambda random, eta: random.poisson(np.exp(eta))),
    "joint model": joint,
    "pattern mixture": mixture,
}
