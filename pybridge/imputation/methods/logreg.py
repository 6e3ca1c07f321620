"""Logistic regression, for a column with two values."""

from __future__ import annotations

from functools import partial

import numpy as np

from pybridge.imputation.methods.posterior import draw_near_mode, level_counts
from pybridge.imputation.visit import Visit
from pybridge.numerics.families import BINOMIAL, logistic
from pybridge.numerics.glm import GLM
from pybridge.numerics.linalg import Array, combine


def logreg(visit: Visit) -> Array:
    """Bernoulli draws under drawn coefficients."""
    chance = logistic(combine(draw_logistic(visit), visit.x_missing))[0]
    low, high = visit.step.support
    return np.where(visit.random.uniform(chance.shape[1]) < chance, high, low)


def draw_logistic(visit: Visit) -> Array:
    counts, start = level_counts(visit), np.zeros(len(visit.step.terms))
    start[0] = np.log(counts[1] / counts[0])
    model = partial(GLM, family=BINOMIAL, weights=visit.step.weights)
    return draw_near_mode(visit, model, visit.prior(), start)
