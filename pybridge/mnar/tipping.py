"""Where, along a grid of departures from MAR, a conclusion changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybridge.numerics.linalg import Array
from pybridge.text import listed, number

_GAINS = "is not significant under MAR, and becomes so"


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
        estimate, low, high = rows[["estimate", "conf_low", "conf_high"]].to_numpy().T
        zero = np.searchsorted(grid, 0)
        significant = bool(low[zero] > 0 or high[zero] < 0)
        roots = [nearest_root(grid, end) for end in (low, high)]
        side = int(np.nan_to_num(np.abs(roots), nan=np.inf).argmin())
        first, error = roots[side], np.nan
        if "mc_error" in rows and np.isfinite(first):
            noise = interval_noise(rows)  # The tipping point moves by that over the end's slope.
            slope = np.abs(np.gradient((low, high)[side], grid))
            error = np.interp(first, grid, noise) / max(np.interp(first, grid, slope), 1e-300)
        away = grid * first <= 0
        opposite = [nearest_root(grid[away], end[away]) for end in (low, high)]
        other = opposite[np.nan_to_num(np.abs(opposite), nan=np.inf).argmin()]
        return Tipping(term, significant, first, other, nearest_root(grid, estimate), float(error))


def interval_noise(rows: pd.DataFrame) -> Array:
    """The Monte Carlo error of an interval's end: of its estimate, and of the variance between."""
    return (rows["mc_error"] * np.sqrt(1 + 1.92 * rows["riv"] / (1 + rows["riv"]))).to_numpy()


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

    def size(self, departure: float) -> str:
        if self.ratio:
            return f"{number(np.exp(min(departure * self.per, 700)), 2)} times"
        return f"{number(abs(departure), 2)} {'higher' if departure > 0 else 'lower'}"

    def _further(self, found: Tipping) -> str:
        """What follows a tipping point in its sentence."""
        words = ""
        if found.mc_error > 0:
            ends = found.significance + 1.96 * found.mc_error * np.array([-1, 1])
            ends = ends.clip(*sorted([0, np.copysign(np.inf, found.significance)]))
            sizes = np.exp(np.minimum(ends * self.per, 700)) if self.ratio else np.sort(abs(ends))
            words = f" (Monte Carlo interval {number(sizes[0], 2)} to {number(sizes[1], 2)})"
        if not np.isnan(found.opposite):
            words += f", or about {self.size(found.opposite)}"
        return words + f"; it changes sign at {self.size(found.sign)}" * (not np.isnan(found.sign))

    def sentences(
        self,
        found: Sequence[Tipping],
        grid: Array,
        column: str,
        word: Callable[[str], str] = str,
        where: str = "",
    ) -> tuple[list[str], list[str]]:
        """One for each term that tips, the most fragile first; and those about the rest."""

        def said(terms: list[str], change: str, size: str, flip: str = "") -> str:
            premise = self.premise.format(size=size, column=word(column))
            subject = f"estimate{'s' * (len(terms) > 1)} for {listed(map(word, terms), quote='')}"
            return f"The {subject} {change} if{where} {premise}{flip}."

        tipped = (one for one in found if not np.isnan(one.significance))
        sentences = [
            said(
                [one.term],
                "loses significance" if one.significant else _GAINS,
                f"about {self.size(one.significance)}",
                self._further(one),
            )
            for one in sorted(tipped, key=lambda one: (not one.significant, abs(one.significance)))
        ]
        ends = [self.size(end) for end in grid[[0, -1]] if end or self.ratio]
        span = ("anywhere from " if len(ends) > 1 else "up to ") + " to ".join(ends or ["0"])
        steady = []
        for state, name in ((True, "significant"), (False, "non-significant")):
            if terms := [
                t.term for t in found if np.isnan(t.significance) and t.significant == state
            ]:
                steady.append(said(terms, f"stay{'s' * (len(terms) == 1)} {name}", span))
        return sentences, steady
