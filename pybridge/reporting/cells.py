"""Numbers as a journal prints them. Each keeps its value, for tables, and reads as its text."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybridge.text import number, p_text

_LARGEST_LOG = 700  # whose exponential is finite


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """With every digit; None unless the cell is one number."""
    style: str = ""

    def __str__(self) -> str:
        return self.text

    def flagged(self, warn: bool) -> Cell:
        return replace(self, style="warn") if warn else self


UNKNOWN = Cell("–")


def formatted(value: float, spec: str) -> Cell:
    return UNKNOWN if math.isnan(value) else Cell(format(value, spec).replace("-", "−"), value)


def count(value: float | None) -> Cell:
    return UNKNOWN if value is None else formatted(value, ",.0f")


def percent(share: float, places: int = 1) -> Cell:
    return formatted(share, f".{places}%")


def in_hundred(share: float) -> Cell:
    """A percentage, for a column whose heading has the sign."""
    return decimals(100 * share, 1)


def decimals(value: float, places: int = 2) -> Cell:
    """Fixed places, unless the size of the number makes that absurd."""
    return significant(value) if abs(value) >= 1000 else formatted(value, f"z.{places}f")


def significant(value: float | None, digits: int = 3) -> Cell:
    if value is None or math.isnan(value):
        return UNKNOWN
    if 1e-9 < abs(value) < 1e-4:
        text = np.format_float_positional(value, digits, fractional=False, trim="-")
    else:
        text = number(value, digits)
    return Cell(text.replace("-", "−").replace("inf", "∞"), value)


def p_value(p: float | None, name: str = "") -> Cell:
    return UNKNOWN if p is None or math.isnan(p) else Cell(p_text(p, name), p)


def bracketed(first: Cell, second: Cell) -> Cell:
    return Cell(f"{first} ({second})")


def with_interval(value: float, low: float, high: float) -> tuple[Cell, Cell]:
    """An estimate and its interval, with the decimals that the interval's width deserves."""
    width = min(value - low, high - value)
    if 1e-6 < width < math.inf and max(-low, high) < 1e7:
        places = max(2 if abs(value) < 10 else 0, -math.floor(math.log10(width / 2)))
        cells = [formatted(x, f"z,.{places}f") for x in (value, low, high)]
    else:
        cells = [significant(x) for x in (value, low, high)]
    return cells[0], Cell(f"{cells[1]} to {cells[2]}")


def estimate(row: Any, ratio: str | None = None) -> tuple[Cell, Cell]:
    """Those of a row of a tidy table, on the ratio scale where there is one."""
    values = np.array([row.estimate, row.conf_low, row.conf_high])
    return with_interval(*(np.exp(values.clip(max=_LARGEST_LOG)) if ratio else values))
