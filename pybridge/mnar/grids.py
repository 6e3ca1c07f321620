"""Grids of departures from MAR, in steps that a clinician can read."""

from __future__ import annotations

from typing import Any

import numpy as np

from pybridge.data.columns import Column
from pybridge.errors import DataError, LimitError
from pybridge.numerics.linalg import Array

MAX_POINTS = 2500
_ODDS_RATIOS = np.array([1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 20])
_ROUND = np.array([1, 2, 2.5, 5, 10])
_STEPS_PER_SD = 5
_FINE = 10  # steps on each side of zero
_COARSE = 5  # with fewer, a tipping point cannot be read off


def log_odds_ratios() -> Array:
    return np.r_[-np.log(_ODDS_RATIOS[::-1]), 0.0, np.log(_ODDS_RATIOS)]


def usual_grid(column: Column, *, whole: bool = False) -> Array:
    """Odds ratios; or for a continuous column, ten round steps each way to about two SDs."""
    if column.kind != "continuous":
        return log_odds_ratios()
    sd = np.nanstd(column.values)
    steps = _ROUND * 10.0 ** np.floor(np.log10(sd / _STEPS_PER_SD))
    step = steps[np.abs(np.log(_STEPS_PER_SD * steps / sd)).argmin()]
    step = np.ceil(step) if whole else step
    return np.array([float(f"{k * step:.12g}") for k in range(-_FINE, _FINE + 1)])


def as_grid(values: Any, name: str) -> Array:
    try:
        grid = np.atleast_1d(np.asarray(values, float))
    except (TypeError, ValueError):
        grid = np.array([np.nan])
    if grid.ndim != 1 or not grid.size or not np.isfinite(grid).all():
        raise DataError(f"{name} takes one or more numbers, not {values!r}.")
    require_points(len(grid))
    return _sorted(grid)


def require_points(count: int) -> None:
    if count > MAX_POINTS:
        raise LimitError(f"The grid has {count:,} points; the limit is {MAX_POINTS:,}.")


def refined(grid: Array, *, whole: bool = False) -> Array:
    """With zero, and with further points on any side too coarse for finding a tipping point."""
    sides = [side for side in (grid[grid < 0][::-1], grid[grid > 0]) if 0 < len(side) < _COARSE]
    more = np.ravel([np.linspace(0, side[-1], _FINE + 1) for side in sides])
    more = np.rint(more) if whole else more
    fresh = ~np.isclose(more[:, None], grid, rtol=1e-9, atol=0).any(axis=1)
    return _sorted(np.r_[grid, 0.0, more[fresh]])


def _sorted(grid: Array) -> Array:
    return np.unique(grid) + 0.0  # Adding zero turns -0.0, which would print as such, into 0.0.
