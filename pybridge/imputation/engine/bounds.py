"""The limits within which a column's missing values lie: numbers, or other columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybridge.data.table import Table
from pybridge.errors import DataError, Notice
from pybridge.formula.expression import Expression
from pybridge.numerics.linalg import Array

End = float | Array


@dataclass(frozen=True, eq=False)
class Bounds:
    """Each end is a number, or has one for every row."""

    low: End = -np.inf
    high: End = np.inf
    label: str = ""
    columns: tuple[str, ...] = ()
    subject: str = ""
    """The column as the user knows it. In long data, each visit has a name of its own."""
    censored: bool = False
    """The observed values lie outside: values are missing because they lie within."""

    @staticmethod
    def parse(table: Table, name: str, pair: Any) -> Bounds:
        if isinstance(pair, Bounds):
            return pair
        column = table[name]
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise DataError(
                f"The bounds of '{name}' are two numbers or columns, such as (0, None), not "
                f"{pair!r}."
            )
        if column.kind != "continuous" or column.missing.all():
            raise DataError(
                f"Bounds are for continuous columns with observed values, which '{name}' is not."
            )
        (low, first, below), (high, second, above) = (
            _end(table, name, end, side * np.inf) for end, side in zip(pair, (-1, 1), strict=True)
        )
        bounds = Bounds(low, high, f"between {first} and {second}", (*below, *above), name)
        if (crossed := column.missing & (low > high)).any():
            raise DataError(
                f"The lower bound of '{name}' is above the upper one, first in data row "
                f"{crossed.argmax() + 1}."
            )
        least = column.support[0]
        most = column.support[-1]
        reach = np.nanstd(column.values)
        if np.min(low) > most + reach or np.max(high) < least - reach:
            raise DataError(
                f"No observed value of '{name}' lies within the bounds {first} and {second}, or "
                "near them. Check their unit."
            )
        # Rows that have no limit say nothing of what the limits are for.
        limited = ~column.missing
        for end in (low, high):
            limited = limited & (np.isfinite(end) if np.ndim(end) else True)
        inside = bounds.hold(column.values)[limited]
        return replace(bounds, censored=bool(2 * inside.sum() <= len(inside)))

    @property
    def given(self) -> bool:
        return bool(self.label)

    @property
    def by_row(self) -> bool:
        return bool(np.ndim(self.low) or np.ndim(self.high))

    def take(self, rows: Array | slice) -> Bounds:
        if not self.given:
            return self
        low, high = (e[rows] if isinstance(e, np.ndarray) else e for e in (self.low, self.high))
        return replace(self, low=low, high=high)

    def hold(self, values: Array) -> Array:
        return (self.low <= values) & (values <= self.high)

    def notices(self, name: str, values: Array, censored: bool) -> list[Notice]:
        outside = int((~self.hold(values) & ~np.isnan(values)).sum())
        if censored and self.censored:
            fact = (
                f"Most observed values of '{self.subject}' lie outside its bounds, so its missing "
                "values were taken to be censored, as by a detection limit."
            )
            remedy = "If the bounds are a plausible range, check their unit."
            return [Notice("censored", fact, remedy, (self.subject,))]
        fact = f"{outside:,} observed values of '{name}' lie outside its bounds; they were kept."
        return [Notice("outside_bounds", fact, "", (name,))] if outside else []


def detection_limits(table: Table, bounds: Mapping[str, Any]) -> set[str]:
    """The columns that hold the limits of censored values. A blank in one means no limit."""
    parsed = (Bounds.parse(table, name, pair) for name, pair in bounds.items())
    return {name for one in parsed if one.censored for name in one.columns if name in table.names}


def _end(table: Table, name: str, end: Any, unlimited: float) -> tuple[End, str, tuple[str, ...]]:
    """Its values, its label and its columns. An empty cell is no limit."""
    if end is None:
        return unlimited, f"{unlimited:g}", ()
    try:
        if not (isinstance(end, str) and end in table.names) and not np.isnan(number := float(end)):
            return number, f"{number:g}", ()
    except (TypeError, ValueError):
        pass
    if not isinstance(end, str):
        raise DataError(f"A bound of '{name}' is a number, a column or None, not {end!r}.")
    limit = Expression.parse(end, table).require_numbers(f"a bound of '{name}'")
    if name in limit.columns:
        raise DataError(f"The bounds of '{name}' must be about other columns.")
    values = limit.values(table.observed)[0]
    return np.where(np.isnan(values), unlimited, values), limit.label, tuple(limit.columns)
