"""The one sandwich behind robust, clustered and weighted standard errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pybridge.numerics.linalg import Array, gram

ROBUST = ("HC0", "HC1", "HC3")


@dataclass(frozen=True)
class Sandwich:
    kind: str = "HC0"
    totals: Callable[[Array], Array] | None = None
    """From the rows' scores (p, n) to those of independent units (p, G). By default, the rows."""
    most_leverage: float = 1 - 1e-8
    mean_weight: float = 1.0
    """Of weights whose scale means nothing, which the floor under separation must not count."""

    @staticmethod
    def clustered(cluster: Array) -> Sandwich:
        return Sandwich(totals=partial(totals_by, cluster))

    def covariance(
        self, bread: Array, scores: Array, leverage: Callable[[], Array] | None = None
    ) -> Array:
        """From the inverse information and the scores (B, p, n). G units bring G/(G - 1)."""
        terms, rows = scores.shape[1:]
        factor = rows / max(1, rows - terms) if self.kind == "HC1" else 1.0
        if self.kind == "HC3" and leverage:
            scores = scores / (1 - np.minimum(leverage(), self.most_leverage))[:, None]
        if self.totals:
            scores = np.array([self.totals(one) for one in scores])
            factor *= scores.shape[-1] / (scores.shape[-1] - 1)
        return factor * bread @ gram(scores) @ bread


def totals_by(group: Array, values: Array, groups: int = 0) -> Array:
    """Each row of values (k, n), summed within groups."""
    return np.array([np.bincount(group, row, groups) for row in values])
