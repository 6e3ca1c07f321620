"""Predictive mean matching (Little, 1988), with type 1 matching and five donors."""

from __future__ import annotations

import numpy as np

from pybridge.imputation.chains import Streams
from pybridge.imputation.methods.posterior import draw_linear
from pybridge.imputation.visit import Visit
from pybridge.numerics.linalg import Array, combine

DONORS = 5
_CHANCE_TIES = 0.01  # up to this share of donors tie by coincidence, in pairs, which is harmless


def pmm(visit: Visit) -> Array:
    """The observed value of a donor whose prediction is among the nearest to the drawn one."""
    from pybridge.numerics.matching import nearest

    draw, rows, y = draw_linear(visit), visit.step.rows, visit.y
    if visit.bounds != (-np.inf, np.inf):
        allowed = (visit.bounds[0] <= y) & (y <= visit.bounds[1])
        rows, y = rows[allowed], y[allowed]
    predicted = visit.chains.predict(draw.estimate)
    wanted, k = combine(draw.drawn, visit.at_wanted).astype(np.float32), min(DONORS, len(rows))
    order, tied, first = nearest(predicted, rows, wanted, k)
    chosen = first + visit.random.integers(k, first.shape[1])
    if np.count_nonzero(tied) > _CHANCE_TIES * len(tied):
        chosen = _among_ties(chosen, tied, len(rows), visit.random)
    return y.take(order.take(chosen))


def _among_ties(chosen: Array, tied: Array, n: int, random: Streams) -> Array:
    """Any donor tied with the chosen one, by Bayesian bootstrap.

    Tied donors stay tied whatever coefficients are drawn, so these weights are the only way that
    uncertainty about their distribution reaches the imputations.
    """
    fresh = np.append(~tied, True)
    edges, run = np.flatnonzero(fresh), (fresh.cumsum() - 1)[chosen]
    first, stop = edges[run], edges[run + 1]
    weight = np.concatenate([[0.0], random.exponential(n).cumsum()])
    point = weight[first] + random.uniform(chosen.shape[1]) * (weight[stop] - weight[first])
    return (np.searchsorted(weight, point, side="right") - 1).clip(first, stop - 1)
