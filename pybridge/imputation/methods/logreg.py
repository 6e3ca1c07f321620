"""Logistic regression, for a column with two values."""

from __future__ import annotations

from functools import partial

import numpy as np

from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import Method
from pybridge.imputation.methods.posterior import (
    draw_levels,
    draw_near_mode,
    level_counts,
    of_codes,
)
from pybridge.numerics.families import BINOMIAL, logistic
from pybridge.numerics.glm import GLM
from pybridge.numerics.linalg import Array, combine


def logreg(visit: Visit) -> Array:
    """Bernoulli draws under drawn coefficients."""
    chance = logistic(combine(draw_logistic(visit), visit.x_missing))[0]
    return draw_levels(visit, np.stack([1 - chance, chance], axis=1))


def draw_logistic(visit: Visit) -> Array:
    counts = level_counts(visit)
    start = np.zeros(len(visit.step.terms))
    start[0] = np.log(counts[1] / counts[0])
    model = partial(GLM, family=BINOMIAL, weights=visit.step.weights)
    return draw_near_mode(visit, of_codes(visit, model), visit.prior(), start)


LOGREG = Method(
    "logreg",
    logreg,
    "logistic regression",
    ("binary",),
    compatible=True,
    in_r="logreg",
    in_mice=True,
)
