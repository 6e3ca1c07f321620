"""The values that a numeric column can take, as far as its observed values show."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pybridge.numerics.linalg import Array

_PILE = 3  # equal values at an end, which make it a floor or a ceiling
_FEW, _SOME = 7, 30  # distinct values
_SPIKE_SHARE, _SPIKE_RATIO = 0.05, 5  # of all values; to the count of either neighbour
_ROUND_TOPS = (1.0, 100.0)  # of proportions and percentages
_MAX_DIGITS = 6
_REACH = 1.0  # how far a value may lie beyond an end, in that end's distances from the mean


@dataclass(frozen=True, eq=False)
class Support:
    low: float
    high: float
    spikes: Array
    """Values that have a probability of their own: piles at the ends, and heaps between."""
    only: Array | None
    """The values of a column that has a closed list of them, such as a rating or a dose."""
    least_positive: float
    """The smallest value of a positive column; 0 for other columns."""
    start: float
    step: float
    """Values are `start` plus whole steps; 0 if they are not rounded."""
    digits: int | None

    @staticmethod
    def of(y: Array) -> Support:
        values, counts = np.unique(y, return_counts=True)
        closed = (
            is_short_scale(len(values), len(y))
            or len(values) == 1
            or (len(values) <= _SOME and counts.min() >= _PILE)
        )
        floor, ceiling = closed or counts[0] >= _PILE, closed or counts[-1] >= _PILE
        neighbours = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
        spikes = counts > np.maximum(_SPIKE_SHARE * len(y), _SPIKE_RATIO * neighbours)
        spikes[0] |= floor
        spikes[-1] |= ceiling
        digits = _digits(values)
        least, most = values[0], values[-1]
        lowest, highest = reach_of(y)
        return Support(
            low=least if floor or least == 0 else lowest,
            high=most if ceiling or most == 0 else min(highest, _round_top(values, counts)),
            spikes=values[spikes],
            only=values if closed else None,
            least_positive=max(least, 0),
            start=least,
            step=_step(values) or (0.0 if digits is None else 10.0**-digits),
            digits=digits,
        )

    def within(self, low: float, high: float) -> Support:
        """An end that the user has given replaces the one that was learnt."""
        support = self
        if np.isfinite(low) and low != self.low:
            least = self.least_positive * (low >= 0)
            support = replace(support, low=-np.inf, least_positive=least)
        if np.isfinite(high) and high != self.high:
            support = replace(support, high=np.inf)
        return support

    @property
    def is_rounded(self) -> bool:
        return self.only is not None or self.step > 0

    def is_spike(self, values: Array) -> Array:
        found = np.zeros(values.shape, bool)
        for spike in self.spikes:
            found |= values == spike
        return found

    def off_the_ends(self, values: Array, others: Array) -> Array:
        """Those at a floor or a ceiling become the nearest of the `others`, which are sorted."""
        at_floor = (values == self.low) & (self.low in self.spikes)
        at_ceiling = (values == self.high) & (self.high in self.spikes)
        return np.select([at_floor, at_ceiling], [others[0], others[-1]], values)

    def nearest(self, values: Array, uniform: Array | float) -> Array:
        """Possible values. Rounding is up or down at random, so that it keeps the mean."""
        if self.only is not None:
            place = np.interp(values, self.only, np.arange(len(self.only))) + uniform
            return self.only.take(place.astype(np.intp), mode="clip")
        low, least = self.low, self.least_positive
        if least and (below := values < least).any():  # Zero is approached as on a log scale.
            values[below] = least * np.exp(np.maximum(values[below] / least - 1, -1))
        if self.step:
            values = self.start + self.step * np.floor((values - self.start) / self.step + uniform)
            if least:
                low = max(low, least - self.step * np.ceil(least / self.step - 1.001))
        values = values.clip(low, self.high)
        return values if self.digits is None else values.round(self.digits)


def is_short_scale(distinct: int, observed: int) -> bool:
    return distinct <= _FEW and observed >= _PILE * distinct


def reach_of(y: Array) -> tuple[float, float]:
    """How far outlying predictors, or columns imputed from each other, may take a value."""
    least, mean, most = y.min(), y.mean(), y.max()
    return least - _REACH * (mean - least), most + _REACH * (most - mean)


def _digits(values: Array) -> int | None:
    """The decimals to which the values were recorded."""
    for digits in range(_MAX_DIGITS + 1):
        if (np.abs(values.round(digits) - values) <= 1e-15 * np.abs(values)).all():
            return digits
    return None


def _step(values: Array) -> float:
    """The smallest gap, if every gap is a multiple of it; otherwise 0."""
    gaps = np.diff(values)
    if len(gaps) < _PILE or gaps.max() > 1e6 * gaps.min():
        return 0.0
    steps = gaps / gaps.min()
    whole = np.rint(steps)
    return float(np.ptp(values) / whole.sum()) if np.abs(steps - whole).max() < 1e-3 else 0.0


def _round_top(values: Array, counts: Array) -> float:
    """1 or 100, if the values crowd below it: it is nearer than the top twentieth is wide."""
    top = values[-1] - values[np.searchsorted(counts.cumsum(), 0.95 * counts.sum()) - 1]
    near = [end for end in _ROUND_TOPS if values[0] >= 0 and 0 <= end - values[-1] <= top]
    return near[0] if near else np.inf
