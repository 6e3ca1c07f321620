"""Predictive mean matching (Little, 1988), with type 1 matching and five donors."""

from __future__ import annotations

import numpy as np

from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import Method
from pybridge.imputation.methods.posterior import draw_linear
from pybridge.numerics.linalg import Array, combine

DONORS = 5
_CHANCE_TIES = 0.01  # up to this share of donors tie by coincidence, in pairs, which is harmless


def pmm(visit: Visit) -> Array:
    """The observed value of a donor whose prediction is among the nearest to the drawn one."""
    from pybridge.numerics.matching import among_ties, nearest

    draw = draw_linear(visit)
    rows = visit.step.rows
    y = visit.y
    if visit.step.bounds.given:
        allowed = (visit.bounds[0] <= y) & (y <= visit.bounds[1])
        rows = rows[allowed]
        y = y[allowed]
    predicted = visit.chains.predict(draw.estimate)
    wanted = combine(draw.drawn, visit.at_wanted).astype(np.float32)
    k = min(DONORS, len(rows))
    order, tied, first = nearest(predicted, rows, wanted, k)
    chosen = first + visit.random.integers(k, first.shape[1])
    if np.count_nonzero(tied) > _CHANCE_TIES * len(tied):
        # Tied donors stay tied whatever coefficients are drawn, so a Bayesian bootstrap of them is
        # the only way that uncertainty about their distribution reaches the imputations.
        draws = visit.random.exponential(len(rows)), visit.random.uniform(first.shape[1])
        chosen = among_ties(chosen.ravel(), tied, *map(np.ravel, draws)).reshape(first.shape)
    return y.take(order.take(chosen))


PMM = Method(
    "pmm",
    pmm,
    "predictive mean matching with five donors",
    ("continuous", "binary", "ordinal"),
    from_donors=True,
    in_r="pmm",
    in_mice=True,
)
