"""Local residual draws (Schenker and Taylor, 1996), the default for numeric columns."""

from __future__ import annotations

import numpy as np

from pybridge.imputation.methods.posterior import draw_linear
from pybridge.imputation.visit import Visit
from pybridge.numerics.donors import Classes, pick
from pybridge.numerics.linalg import Array

_SMALLEST_CLASS = 4
_NOISE = 0.15  # the share of a class's variance that smoothing makes normal
_WIDE = 2 / 3
_NARROW = 1.0


def lrd(visit: Visit) -> Array:
    """The recipient's prediction plus the residual of a donor with a similar one.

    So imputations follow the regression beyond the donors, as a normal model's do, and keep the
    local shape of the distribution, as matching does. A donor at a spike gives its value as it is.
    """
    step, random, possible = visit.step, visit.random, visit.step.possible
    predicted = visit.chains.predict(draw_linear(visit, visit.response()).drawn)
    fitted, wanted = predicted.take(step.rows, axis=1), predicted.take(step.wanted_rows, axis=1)
    known, scaled = visit.known
    residual, n = scaled - fitted, len(step.rows)
    size = n**_WIDE if visit.likelihood else _NARROW * np.sqrt(n)
    classes = Classes(fitted, max(1, int(n / max(size, _SMALLEST_CLASS))))
    if visit.likelihood:
        residual = _smoothed(visit, classes, residual)
    own = classes.of(wanted, random.uniform(wanted.shape[1]))
    donors = classes.donors(own, random.uniform(n), visit.uniform())
    values = visit.from_scale(wanted[:, None] + pick(residual, donors))
    values = possible.nearest(values, visit.uniform() if possible.is_rounded else 0.0)
    if possible.spikes.size:
        given = pick(known, donors)
        values = np.where(possible.is_spike(given), given, values)
    return visit.choose(values)


def _smoothed(visit: Visit, classes: Classes, residual: Array) -> Array:
    """With normal noise that keeps each class's mean and variance.

    An outcome can call for a value in the tail of its covariate, further out than any donor.
    """
    possible = visit.step.possible
    if possible.only is not None:
        return residual
    mean, variance = classes.moments(residual, ~possible.is_spike(visit.known[0]))
    noise = np.sqrt(_NOISE * variance) * visit.random.normal(residual.shape[1])
    return mean + np.sqrt(1 - _NOISE) * (residual - mean) + noise
