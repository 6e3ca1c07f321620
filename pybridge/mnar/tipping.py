"""Where, along a grid of departures from MAR, a conclusion changes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.numerics.linalg import Array
from pybridge.text import number

MOST_SHOWN = 21  # rows of a curve that are printed whole
_Z = 1.96
_HALF_Z_SQUARED = 1.92
_LARGEST_LOG = 700  # exp overflows beyond it


@dataclass(frozen=True)
class Tipping:
    """Departures are those nearest to zero, or NaN if there is none within the range."""

    term: str
    significant: bool
    """Under MAR, at the 5% level."""
    significance: float
    """Where significance is lost or, if there was none, gained."""
    opposite: float
    """The same, on the other side of zero."""
    sign: float
    mc_error: float
    """Of `significance`, for a pooled fit."""

    @staticmethod
    def of(term: str, grid: Array, rows: pd.DataFrame) -> Tipping:
        """`rows` are the term's, one for each point of a sorted grid that includes zero."""
        estimate = rows["estimate"].to_numpy()
        ends = rows[["conf_low", "conf_high"]].to_numpy().T
        low, high = ends[:, np.searchsorted(grid, 0)]
        first, end = _first_crossing(grid, ends)
        error = np.nan
        if "mc_error" in rows and np.isfinite(first):
            # The tipping point moves by the noise in the interval's end, over that end's slope.
            slope = np.interp(first, grid, np.abs(np.gradient(end, grid)))
            error = float(np.interp(first, grid, interval_noise(rows)) / max(slope, 1e-300))
        away = grid * first <= 0
        opposite, _ = _first_crossing(grid[away], ends[:, away])
        significant = bool(low > 0 or high < 0)
        return Tipping(term, significant, first, opposite, nearest_root(grid, estimate), error)


def interval_noise(rows: pd.DataFrame) -> Array:
    """The Monte Carlo error of an interval's end: of its estimate, and of the variance between."""
    inflation = 1 + _HALF_Z_SQUARED * rows["riv"] / (1 + rows["riv"])
    return (rows["mc_error"] * np.sqrt(inflation)).to_numpy()


def _first_crossing(grid: Array, ends: Array) -> tuple[float, Array]:
    """The departure nearest to zero at which an end of the interval is zero, and that end."""
    roots = [nearest_root(grid, end) for end in ends]
    side = np.nan_to_num(np.abs(roots), nan=np.inf).argmin()
    return roots[side], ends[side]


def nearest_root(grid: Array, values: Array) -> float:
    """By linear interpolation."""
    at = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
    roots = grid[at] + (grid[at + 1] - grid[at]) * values[at] / (values[at] - values[at + 1])
    return float(roots[np.nanargmin(np.abs(roots))]) if np.isfinite(roots).any() else np.nan


@dataclass(frozen=True)
class Scale:
    """How a departure is put into words."""

    premise: str
    """With {size} for the departure and {column} for what it is applied to."""
    ratio: bool
    """Departures are logarithms of odds ratios."""
    per: float = 1.0

    def odds_ratio(self, departure: Any) -> Any:
        return np.exp(np.minimum(departure * self.per, _LARGEST_LOG))

    def size(self, departure: float) -> str:
        if self.ratio:
            return f"{number(self.odds_ratio(departure), 2)} times"
        return f"{number(abs(departure), 2)} {'higher' if departure > 0 else 'lower'}"

    def span(self, grid: Array) -> str:
        ends = [self.size(end) for end in grid[[0, -1]] if end or self.ratio]
        if len(ends) > 1:
            return f"anywhere from {ends[0]} to {ends[1]}"
        return f"up to {ends[0] if ends else 0}"

    def further(self, found: Tipping) -> str:
        """What follows a tipping point in its sentence."""
        words = ""
        if found.mc_error > 0:
            ends = found.significance + _Z * found.mc_error * np.array([-1, 1])
            ends = ends.clip(max=0) if np.signbit(found.significance) else ends.clip(min=0)
            low, high = self.odds_ratio(ends) if self.ratio else np.sort(abs(ends))
            words = f" (Monte Carlo interval {number(low, 2)} to {number(high, 2)})"
        if not np.isnan(found.opposite):
            words += f", or about {self.size(found.opposite)}"
        if not np.isnan(found.sign):
            words += f"; it changes sign at {self.size(found.sign)}"
        return words
