"""Cox's partial likelihood with Efron's treatment of ties, and the Nelson-Aalen hazard."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

import numpy as np

from pybridge.numerics.linalg import Array, apply, combine, gram
from pybridge.numerics.newton import Point, Sets

_ROUNDING = np.sqrt(np.finfo(float).eps)


class Cox:
    """x is (B, p, n); time, event and weights are (n,), shared by the data sets.

    The l-th of d tied events faces the risk set less l/d of each tied row.
    """

    def __init__(
        self, x: Array, time: Array, event: Array, weights: Array, offset: Array | None
    ) -> None:
        order = np.lexsort((event, -time))  # latest first, so risk sets are prefixes
        self.order, time = order, time[order]
        self.x, self.weights = x.take(order, axis=-1), weights[order]
        self.offset = 0.0 if offset is None else offset[:, order]
        self.events = np.flatnonzero(event[order])
        self.observed = self.weights * event[order]
        _, self.first, self.tie, size = np.unique(
            -time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.fraction = (np.arange(len(self.events)) - self.first[self.tie]) / size[self.tie]
        self.event_weight = (self._tied(self.weights[self.events]) / size)[self.tie]
        # Rows fall into segments, each ending with one set of tied events.
        ends = self.events[self.first + size - 1] + 1
        self.starts, self.stop = np.r_[0, ends[:-1]], ends[-1]
        self.segment = np.searchsorted(ends, np.arange(len(time)), side="right")

    def __call__(self, theta: Array) -> Point:
        eta, risk, total = self._risks(theta)
        expected = risk * self._to_rows(self.event_weight / total)

        def information(sets: Sets) -> Array:
            means = self._to_events(self.x[sets] * risk[sets, None]) / total[sets, None]
            return gram(self.x[sets], expected[sets]) - gram(means, self.event_weight[None])

        value = eta @ self.observed - np.log(total) @ self.event_weight
        return Point(value, apply(self.x, self.observed - expected), information)

    def of_sets(self, sets: slice) -> Cox:
        part = copy(self)
        part.x = self.x[sets]
        return part

    def log_baseline(self, theta: Array, steps: Array) -> Array:
        """The log cumulative hazard at each row's time, where the linear predictor is zero.

        Each event adds its step (B, events) over the risk set's total. Steps of 1 are Efron's.
        """
        total = self._risks(theta)[2]
        shift = (combine(theta, self.x) + self.offset).max(axis=-1, keepdims=True)
        found = np.empty((len(theta), len(self.order)))
        with np.errstate(all="ignore"):
            found[:, self.order] = np.log(self._to_rows(steps / total).clip(0)) - shift
        return found

    def log_det_derivatives(
        self, theta: Array, covariance: Array
    ) -> tuple[Array, Callable[[], float]]:
        """d log|information| / dθ = Σ_events E[(x - m) (x - m)'V(x - m)].

        m is the risk set's mean. The curvature is left out, which only slows convergence.
        """
        _, risk, total = self._risks(theta)
        share = self.event_weight / total
        means = self._to_events(self.x * risk[:, None]) / total[:, None]
        whitened = covariance @ self.x
        norm = (whitened * self.x).sum(axis=1)
        cross = (whitened * self._to_rows(means * share[:, None])).sum(axis=1)
        mean_norm = ((covariance @ means) * means).sum(axis=1)
        by_event = 2 * self.event_weight * mean_norm - share * self._to_events(risk * norm)
        by_row = risk * (norm * self._to_rows(share) - 2 * cross)
        return apply(self.x, by_row) + apply(means, by_event), lambda: 0.0

    def residuals(self, theta: Array) -> tuple[Array, Array]:
        """Weighted martingale (B, n) and score (B, p, n) residuals, in the rows' given order."""
        _, risk, total = self._risks(theta)
        share = self.event_weight / total
        means = self._to_events(self.x * risk[:, None]) / total[:, None]
        martingale = self.observed - risk * self._to_rows(share)
        score = self.x * martingale[:, None] + risk[:, None] * self._to_rows(means * share[:, None])
        at_tie = (self._tied(means) / np.bincount(self.tie)).take(self.tie, axis=-1)
        score[..., self.events] -= self.observed[self.events] * at_tie
        back = np.argsort(self.order)
        return martingale[..., back], score[..., back]

    def _risks(self, theta: Array) -> tuple[Array, Array, Array]:
        eta = combine(theta, self.x) + self.offset
        eta -= eta.max(axis=-1, keepdims=True)
        risk = self.weights * np.exp(eta)
        return eta, risk, self._to_events(risk)

    def _tied(self, by_event: Array) -> Array:
        return np.add.reduceat(by_event, self.first, axis=-1)

    def _to_events(self, by_row: Array) -> Array:
        """The sum over each event's risk set."""
        sums = np.add.reduceat(by_row[..., : self.stop], self.starts, axis=-1).cumsum(axis=-1)
        tied = self._tied(by_row.take(self.events, axis=-1))
        return sums.take(self.tie, axis=-1) - self.fraction * tied.take(self.tie, axis=-1)

    def _to_rows(self, by_event: Array) -> Array:
        """The sum over the events for which each row is at risk: `_to_events` transposed."""
        later = self._tied(by_event)[..., ::-1].cumsum(axis=-1)[..., ::-1]
        padded = np.concatenate([later, np.zeros_like(later[..., :1])], axis=-1)
        sums = padded.take(self.segment, axis=-1)
        sums[..., self.events] -= self._tied(by_event * self.fraction).take(self.tie, axis=-1)
        return sums


def tied(time: Array) -> Array:
    """Times that differ by rounding alone become the earliest of them, as in survival::aeqSurv."""
    distinct = np.unique(time[np.isfinite(time)])
    if len(distinct) < 2:
        return time
    tolerance = _ROUNDING * max(1.0, np.abs(distinct).mean())
    kept = distinct[np.append(True, np.diff(distinct) > tolerance)]
    earliest = kept[np.searchsorted(kept, time, side="right") - 1]
    return np.where(np.isfinite(time), earliest, time)


def nelson_aalen(time: Array, event: Array) -> Array:
    """The cumulative hazard at each row's own time; NaN where its time or event is missing."""
    known = ~np.isnan(time + event)
    _, position, leaving = np.unique(tied(time[known]), return_inverse=True, return_counts=True)
    at_risk = leaving[::-1].cumsum()[::-1]
    hazard = np.full(len(time), np.nan)
    hazard[known] = (np.bincount(position, event[known]) / at_risk).cumsum()[position]
    return hazard
