"""Proportional-odds regression, for ordered levels."""

from __future__ import annotations

import numpy as np

from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import Method
from pybridge.imputation.methods.posterior import (
    draw_levels,
    draw_near_mode,
    level_counts,
    of_codes,
)
from pybridge.numerics.categorical import Ordinal
from pybridge.numerics.linalg import Array


def polr(visit: Visit) -> Array:
    """Unlike mice's polr this draws the thresholds and slopes, so intervals are not too narrow."""
    counts = level_counts(visit)
    cuts = len(counts) - 1
    below = counts.cumsum()[:-1]
    start = np.zeros(cuts + len(visit.step.terms) - 1)
    start[:cuts] = np.log(below / (counts.sum() - below))
    prior = np.zeros((len(start), len(start)))
    prior[cuts:, cuts:] = visit.prior()[1:, 1:]
    weights = visit.step.weights
    model = of_codes(visit, lambda x, codes: Ordinal(x[:, 1:], codes, len(counts), weights))
    theta = draw_near_mode(visit, model, prior, start)
    return draw_levels(visit, Ordinal.probabilities(theta, visit.x_missing[:, 1:]))


POLR = Method(
    "polr",
    polr,
    "proportional-odds regression",
    ("binary", "ordinal"),
    compatible=True,
    in_r="polr",
    in_mice=True,
)
