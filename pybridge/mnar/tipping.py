"""Where, along a grid of departures from MAR, a conclusion changes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybridge.models.estimates import Estimates, stacked_tables
from pybridge.numerics.linalg import Array
from pybridge.text import listed, number

_GAINS = "is not significant under MAR, and becomes so"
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


@dataclass(frozen=True, eq=False)
class TippingCurve:
    """With two axes it is a map."""

    column: str
    scale: Scale
    asked: Mapping[str, Array]
    """Each axis's name, and the departures that were asked for."""
    points: Array
    """(points, axes): those asked for, and any more that the tipping points need."""
    fits: tuple[Estimates, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = stacked_tables(self.fits)
        points = np.repeat(self.points, len(self.fits[0].terms), axis=0)
        return pd.DataFrame(points, columns=list(self.asked)).join(rows)

    def tidy(self) -> pd.DataFrame:
        asked = self.table[list(self.asked)].isin(self.asked).all(axis=1)
        return self.table[asked].reset_index(drop=True)

    def along(self, axis: int, term: str) -> tuple[Array, pd.DataFrame]:
        """One term's rows along one axis, with any other left under MAR."""
        others = list(self.asked)
        name = others.pop(axis)
        rows = self.table[(self.table["term"] == term) & (self.table[others] == 0).all(axis=1)]
        return rows[name].to_numpy(), rows

    def tipping(self, axis: int, term: str) -> Tipping:
        return Tipping.of(term, *self.along(axis, term))

    def sentences(
        self, axis: int, terms: Sequence[str], word: Callable[[str], str] = str
    ) -> tuple[list[str], list[str]]:
        """One for each term that tips, the most fragile first; and those about the rest."""
        scale = self.scale
        found = [self.tipping(axis, term) for term in terms]

        def condition(size: str) -> str:
            return f"{self._if(axis)} {scale.premise.format(size=size, column=word(self.column))}"

        tipped = []
        for one in sorted(filter(_tips, found), key=_fragility):
            change = "loses significance" if one.significant else _GAINS
            where = condition(f"about {scale.size(one.significance)}")
            tipped.append(
                f"The estimate for {word(one.term)} {change} {where}{scale.further(one)}."
            )
        steady = []
        throughout = condition(scale.span(np.unique(self.points[:, axis])))
        for significant, state in ((True, "significant"), (False, "non-significant")):
            alike = (one for one in found if one.significant == significant and not _tips(one))
            if names := [word(one.term) for one in alike]:
                subject = "estimate for {} stays" if len(names) == 1 else "estimates for {} stay"
                steady.append(
                    f"The {subject.format(listed(names, quote=''))} {state} {throughout}."
                )
        return tipped, steady

    def sentence(self, axis: int, term: str, word: Callable[[str], str] = str) -> str:
        tipped, steady = self.sentences(axis, [term], word)
        return (tipped or steady)[0]

    def _if(self, axis: int) -> str:
        return "if"


def _tips(found: Tipping) -> bool:
    return not np.isnan(found.significance)


def _fragility(found: Tipping) -> tuple[bool, float]:
    return not found.significant, abs(found.significance)
