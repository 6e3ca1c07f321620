"""Multinomial logistic regression, for unordered levels."""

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
from pybridge.numerics.categorical import Multinomial
from pybridge.numerics.linalg import Array


def polyreg(visit: Visit) -> Array:
    """Unlike mice's polyreg this draws the coefficients, so intervals are not too narrow."""
    counts = level_counts(visit)
    others = len(counts) - 1
    start = np.zeros((others, len(visit.step.terms)))
    start[:, 0] = np.log(counts[1:] / counts[0])
    # The prior is on each level's departure from the mean level, so the reference does not matter.
    if "joint prior" not in visit.memory:
        visit.memory["joint prior"] = np.kron(2 * (np.eye(others) - 1 / len(counts)), visit.prior())
    model = partial(Multinomial, levels=len(counts), weights=visit.step.weights)
    theta = draw_near_mode(
        visit, of_codes(visit, model), visit.memory["joint prior"], start.ravel()
    )
    return draw_levels(visit, Multinomial.evaluate(theta, visit.x_missing)[0])


POLYREG = Method(
    "polyreg",
    polyreg,
    "multinomial regression",
    ("binary", "nominal", "ordinal"),
    compatible=True,
    in_r="polyreg",
    in_mice=True,
)
