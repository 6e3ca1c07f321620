"""The scale on which a numeric column is modelled, and the curve by which it predicts another."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtri

from pybridge.numerics.linalg import Array

# How far an origin lies outside the data, in units of that end's distance from their mean.
_BELOW = (0.03, 0.1, 0.3, 1.0, 3.0)
_ABOVE = (0.1, 0.3, 1.0, 3.0)
_SKEWED = 0.8
_ONE_SD_APART = np.array([0.16, 0.5, 0.84])  # quantiles of a normal distribution
_LONG_TAIL = 1.3  # times that of a normal sample of the same size
_SIGMOID_WIDTH = 3  # SDs of the bulk of the values
_FORMS = {"logarithm": np.log, "square": np.square, "sigmoid": np.tanh}


@dataclass(frozen=True)
class LogScale:
    """The logarithm of the distance from an origin, below the data or above them.

    Nearer its origin than any observed value, `near`, it goes on as a straight line.
    """

    origin: float
    sign: int
    near: float = 1e-300
    centre: float = 0.0
    spread: float = 1.0

    @staticmethod
    def candidates(y: Array) -> list[LogScale]:
        """From zero if the values are positive, and from origins that move with the values."""
        low, mean, high = y.min(), y.mean(), y.max()
        below = [0.0] if low > 0 else []
        below += [low - share * (mean - low) for share in _BELOW]
        above = [high + share * (high - mean) for share in _ABOVE]
        return [
            *(LogScale(origin, 1, low - origin) for origin in below),
            *(LogScale(origin, -1, origin - high) for origin in above),
        ]

    def standardised_on(self, y: Array) -> LogScale:
        scaled = self.forward(y)
        return replace(self, centre=scaled.mean(), spread=scaled.std() or 1.0)

    def forward(self, values: Array) -> Array:
        distance = self.sign * (values - self.origin)
        inside = distance.clip(self.near, 1e300)
        with np.errstate(over="ignore"):
            log = np.log(inside) + distance / inside - 1
        return (self.sign * log - self.centre) / self.spread

    def back(self, scaled: Array) -> Array:
        log = self.sign * (self.centre + self.spread * scaled)
        inside = log.clip(np.log(self.near), 600)
        return self.origin + self.sign * np.exp(inside) * (1 + log - inside)


def scale_of_censored(y: Array, below: int, above: int) -> LogScale | None:
    """The logarithm, if it straightens the normal quantile plot in which censored values have
    their ranks, or if that plot's line would take positive values below zero."""
    if y.min() <= 0 or y.min() == y.max():
        return None
    y, total = np.sort(y), below + len(y) + above
    quantiles = ndtri((below + np.arange(len(y)) + 0.5) / total)
    own, logged = np.corrcoef([quantiles, y, np.log(y)])[0, 1:]
    lowest = np.polyval(np.polyfit(quantiles, y, 1), ndtri(0.5 / total))
    return LogScale(0.0, 1).standardised_on(y) if logged > own or lowest < 0 else None


@dataclass(frozen=True)
class Curve:
    """A standardised term to go beside a column.

    Beyond the values observed it is constant, unless it levels off anyway.
    """

    form: Literal["logarithm", "square", "sigmoid"]
    origin: float
    ends: tuple[float, float]
    width: float = 1.0
    centre: float = 0.0
    spread: float = 1.0

    @staticmethod
    def candidates(values: Array) -> list[Curve]:
        """Its logarithm if it is skewed to the right, or else its square.

        Where both tails are long, a sigmoid too: outliers may say little of other columns.
        """
        seen = np.sort(values[~np.isnan(values)])
        if np.count_nonzero(np.diff(seen)) < 3:
            return []
        low, high = seen[0], seen[-1]
        mean = seen.mean()
        z = (seen - mean) / seen.std()
        if np.mean(z * z * z) > _SKEWED:
            origin = low - 0.1 * (mean - low)
            curves = [Curve("logarithm", max(origin, 0.0) if low > 0 else origin, (low, np.inf))]
        else:
            curves = [Curve("square", mean, (low, high))]
        below, median, above = seen[(len(seen) * _ONE_SD_APART).astype(int)]
        bulk = (above - below) / 2
        shorter, longer = sorted([median - low, high - median])
        normal_tail = bulk * ndtri(1 - 0.5 / len(seen))
        if 0 < normal_tail < min(shorter, longer / _LONG_TAIL):
            curves.append(Curve("sigmoid", median, (low, high), _SIGMOID_WIDTH * bulk))
        return [curve.standardised_on(seen) for curve in curves]

    @staticmethod
    def of_censored(scale: LogScale) -> Curve:
        """The column's own log scale, which goes on below the values observed."""
        ends = np.exp(scale.centre - 20), np.inf
        return Curve("logarithm", 0.0, ends, centre=scale.centre, spread=scale.spread)

    def standardised_on(self, values: Array) -> Curve:
        term = self(values)
        return replace(self, centre=term.mean(), spread=term.std())

    def __call__(self, values: Array) -> Array:
        distance = (values.clip(*self.ends) - self.origin) / self.width
        return (_FORMS[self.form](distance) - self.centre) / self.spread


def hyperbola(z: Array) -> Array:
    """Of a standardised column. Beside its square, it lets a curve's arms be straight or steep."""
    return 2.5 * (np.hypot(1, z) - 1.35)
