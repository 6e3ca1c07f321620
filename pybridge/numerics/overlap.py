"""The chance that two groups have so few members in common."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from pybridge.numerics.linalg import Array


def log_overlap(shared: float, one: float, other: float, total: float) -> float:
    """log P(at most `shared` in both), for groups of these sizes drawn at random from `total`.

    As R's phyper(shared, one, total - one, other, log.p = TRUE).
    """
    counts = np.arange(max(0, one + other - total), shared + 1)
    ways = _log_choose(one, counts) + _log_choose(total - one, other - counts)
    return float(np.logaddexp.reduce(ways) - _log_choose(total, other))


def _log_choose(n: float, k: Array | float) -> Array:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
