"""Local residual draws (Schenker and Taylor, 1996), the default for numeric columns."""

from __future__ import annotations

import numpy as np

from pybridge.imputation.engine.visit import Visit
from pybridge.imputation.methods.method import CONTINUOUS, Method
from pybridge.imputation.methods.posterior import draw_linear
from pybridge.numerics.donors import Classes, pick
from pybridge.numerics.linalg import Array

_CLASS_POWER, _COMPATIBLE_CLASS_POWER = 0.5, 0.8  # of the number of donors
_GAP = 10  # SDs of the predictions


def lrd(visit: Visit) -> Array:
    """The recipient's prediction plus the residual of a donor with a similar one.

    So imputations follow the regression beyond the donors, as a normal model's do, and keep the
    local shape of the distribution, as matching does. A donor at a spike gives its value as it is.
    """
    step, random, possible = visit.step, visit.random, visit.step.possible
    predicted = visit.chains.predict(draw_linear(visit, visit.response()).drawn)
    fitted, wanted = predicted.take(step.rows, axis=1), predicted.take(step.wanted_rows, axis=1)
    known, scaled = visit.known
    # An outcome can call for a value in the tail of its covariate, which a small class lacks.
    n = len(step.rows)
    power = _COMPATIBLE_CLASS_POWER if step.compatible else _CLASS_POWER
    among, like = _with_groups_apart(visit, predicted) if step.within else (fitted, wanted)
    donors = Classes(among, n**power).donors(like, random.words(n), visit.uniform())
    if possible.spikes.size and possible.only is None:
        share = _slope_off_the_spikes(visit, fitted, scaled, ~possible.is_spike(known))
        fitted, wanted = share * fitted, share * wanted
    residual = pick(scaled, donors).astype(np.float32) - pick(fitted, donors)
    values = visit.from_scale((wanted[:, None] + residual).astype(float))
    values = possible.nearest(values, visit.uniform() if possible.is_rounded else 0.0)
    if possible.spikes.size:
        given = pick(known, donors)
        values = np.where(possible.is_spike(given), given, values)
    return visit.choose(values)


def _with_groups_apart(visit: Visit, predicted: Array) -> tuple[Array, Array]:
    """The donors' and the recipients' predictions, with one group's moved clear of the other's."""
    step, layout = visit.step, visit.chains.layout
    group = visit.chains.select(np.array([layout.spans[str(step.within)].start]))[:, 0]
    keys = predicted + _GAP * predicted.std(axis=1, keepdims=True) * group
    return keys.take(step.rows, axis=1), keys.take(step.wanted_rows, axis=1)


def _slope_off_the_spikes(visit: Visit, fitted: Array, scaled: Array, free: Array) -> Array:
    """Drawn, for the other values on their predictions: (chains, 1).

    Much of a prediction may only tell who is at a spike, and must not move those who are not.
    """
    rows = np.maximum(free.sum(axis=1, keepdims=True), 3)
    x, y = (
        v * free - free * (v * free).sum(axis=1, keepdims=True) / rows for v in (fitted, scaled)
    )
    square, cross, total = (np.vecdot(*pair)[:, None] for pair in ((x, x), (x, y), (y, y)))
    variance = np.maximum(total - cross**2 / (square + 1e-9), 0) / (rows - 2) + 1e-12
    precision = square + variance  # as if from a prior with SD 1, where predictions hardly vary
    return cross / precision + np.sqrt(variance / precision) * visit.random.normal(1)


LRD = Method(
    "lrd",
    lrd,
    "regression with local residual draws",
    CONTINUOUS,
    compatible=True,
    shaped=True,
    in_r="lrd",
)
