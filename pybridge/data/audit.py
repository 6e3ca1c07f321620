"""Cells that would make a result silently wrong: missing-value codes, stray words, infinities."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pybridge.data.cells import LIMIT, Cells
from pybridge.data.declarations import Declarations, numbers_among, spell
from pybridge.data.identifiers import FEW, named_like_visit
from pybridge.data.independence import headcounts
from pybridge.errors import DataError
from pybridge.limits import SMALLEST_GROUP
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

_NINES = [int("9" * width) - less for width in range(1, 10) for less in (0, 1, 2)]
_REPEATED = [int(digit * width) for digit in "78" for width in range(2, 7)]
_POSITIVE = [*_NINES, *_REPEATED, 9.9, 9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
CODES = np.array(sorted({*_POSITIVE, *(-code for code in _POSITIVE)}))
"""The customary ones, which need less evidence than other values."""

_AGAIN = 3  # subjects: "again and again"
_STEPS = 3  # a gap of this many of the nearest steps is a break
_NEAREST = 5  # the steps that a gap is compared with, and the most codes at one end
_SHOWN = 4  # columns in a message


@dataclass(frozen=True)
class Doubt:
    """Cells of one column about which only the study's owner can decide."""

    column: str
    evidence: str
    values: tuple[str, ...] = ()
    """Those that could be declared missing, and cannot identify anyone."""
    could_be_real: bool = False
    example: str = ""
    """A cell for the message alone."""

    def __str__(self) -> str:
        evidence = self.evidence
        if self.example:
            evidence = evidence.replace("a word", f"'{self.example}'", 1)
        return f"'{self.column}' {evidence}."


class Doubts(DataError):
    """A stop, in a few lines however many columns are in doubt."""

    def __init__(self, doubts: Sequence[Doubt], source: str | None = None) -> None:
        super().__init__(doubts, source)
        self.doubts = doubts
        self.source = source

    def __str__(self) -> str:
        first, *others = self.doubts
        lines = [str(first), *_remedy(first), *map(str, others[: _SHOWN - 1])]
        if rest := [doubt.column for doubt in others[_SHOWN - 1 :]]:
            lines.append(f"Also in doubt: {listed(rest)}.")
        file = Path(self.source).name if self.source else "DATA"
        lines.append(
            f"To settle every column once, edit the file from `pybridge codebook {file} -o "
            "study.toml` (pb.codebook), then add --codebook study.toml."
        )
        return "\n".join(lines)


def _remedy(doubt: Doubt) -> list[str]:
    if not (values := ",".join(doubt.values) or doubt.example):
        return []
    pair = f'"{doubt.column}={values}"'
    if doubt.could_be_real:
        return [f"  Say which: --missing {pair} or --real {pair} (missing=, real= in pb.read)."]
    return [f"  Correct it, or declare it: --missing {pair} (missing= in pb.read)."]


def number_doubt(
    name: str, values: Array, known: Declarations, subject: Array | None
) -> Doubt | None:
    """What must be settled before these numbers are used."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isinf(low) or np.isinf(high):
        rows = np.flatnonzero(np.isinf(values))
        where = f"data {'row' if len(rows) == 1 else 'rows'} {listed(rows + 1, quote='')}"
        return Doubt(name, f"is infinite in {where}", tuple(map(spell, np.unique(values[rows]))))
    if max(-low, high) > 1e100:
        return Doubt(name, f"holds {max(-low, high):.3g}, too large to compute with; rescale it")
    ends = np.array([low, high])
    possible = (_customary(ends) | (ends % 1 == 0)).any() or low < 999 < high
    if name in known.audited or not possible:
        return None
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    heads = counts
    if subject is not None:
        positions = np.where(np.isnan(values), -1, np.searchsorted(distinct, values))
        heads = headcounts(positions, subject)
    suspect = _suspected(distinct, heads, named_like_visit(name))
    suspect[suspect] = ~np.isin(_tidied(distinct[suspect]), numbers_among(known.real.get(name, [])))
    if not suspect.any():
        return None
    codes = [spell(code) for code in _tidied(distinct[suspect]).tolist()]
    labels = known.codes.get(name, {})
    shown = [f"{code} ('{labels[code]}')" if code in labels else code for code in codes]
    return Doubt(
        name,
        f"has {listed(shown, quote='')} in {counted(counts[suspect].sum(), 'cell')}, apart from "
        f"its other values ({_extent(distinct[~suspect], counts[~suspect])}): that looks like a "
        "code for a missing value",
        tuple(codes),
        could_be_real=True,
    )


def stray_doubt(name: str, cells: Cells) -> Doubt:
    """The words in a column of numbers."""
    point, comma = cells.strays("."), cells.strays(",")
    strays = min(point, comma, key=lambda stray: cells.counts[stray].sum() or np.inf)
    if (words := cells.content & ~cells.numberlike).any():
        strays = words
    rows = np.flatnonzero(cells.by_row(strays, False))
    more = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
    what = "is not a number" if words.any() else "has another decimal mark than the other numbers"
    harmless = [
        word
        for word, count in zip(cells.spelt(strays), cells.counts[strays], strict=True)
        if words.any() and (count >= SMALLEST_GROUP or re.fullmatch(LIMIT, word))
    ]
    return Doubt(
        name,
        f"holds numbers, but a word in data row {rows[0] + 1}{more} {what}; if it is a category, "
        "declare it nominal",
        tuple(harmless[:FEW]),
        example=cells.words[cells.codes[rows[0]]].as_py(),
    )


def _extent(values: Array, counts: Array) -> str:
    """Without the extremes of a measurement, which could point to a patient."""
    values = values + 0.0  # not -0
    if len(values) <= FEW:
        return f"{values[0]:g} to {values[-1]:g}" if len(values) > 1 else f"all {values[0]:g}"
    low, high = values[np.searchsorted(counts.cumsum() / counts.sum(), [0.05, 0.95])]
    return f"mostly {low:.3g} to {high:.3g}".replace("e+0", "e")


def _tidied(values: Array) -> Array:
    """Single precision stores 999.9 inexactly."""
    rounded = np.round(values, 3)
    return np.where(_customary(values), rounded, values)


def _customary(values: Array) -> Array:
    rounded = np.round(values, 3)
    return CODES.take(np.searchsorted(CODES, rounded), mode="clip") == rounded


def _suspected(values: Array, counts: Array, visits: bool) -> Array:
    """Marks, among sorted distinct values, those that stand apart from all the others."""
    suspect = np.zeros(len(values), bool)
    for again, end in enumerate((1, -1, 1)):  # Codes at one end can hide those at the other.
        if again == 2 and not suspect.any():
            break
        order = np.flatnonzero(~suspect)[::end]
        outermost = order[: min(_NEAREST, len(order) - 1)]
        for size in range(_code_like(values[outermost], counts[outermost]), 0, -1):
            outer, inner = order[:size], order[size:]
            split = _Split(values[outer], counts[outer], values[inner], counts[inner], visits)
            if split.apart():
                suspect[outer] = True
                break
    # A long tail can reach past 999, which then shows as a spike among lone values.
    spikes = ((values == 999) | (values == 9999)) & (counts >= SMALLEST_GROUP)
    for j in np.flatnonzero(spikes).tolist():
        around = np.delete(counts[max(0, j - FEW) : j + FEW], min(j, FEW))
        in_tail = counts[j:].sum() < counts.sum() / 2
        suspect[j] |= in_tail and counts[j] > _STEPS * around.max(initial=0)
    return suspect


def _code_like(values: Array, counts: Array) -> int:
    """How many of these, from the first, are customary codes or whole numbers that recur."""
    recur = np.where(values < 0, counts[values < 0].sum(), counts) >= _AGAIN
    plausible = _customary(values) | (recur & (values % 1 == 0))
    return int(np.logical_and.accumulate(plausible).sum())


@dataclass(frozen=True)
class _Split:
    """A few values at one end, and the others, both from that end inwards."""

    codes: Array
    tally: Array
    others: Array
    weights: Array
    visits: bool
    """The column is named like a schedule, whose spacing is uneven by design."""

    @cached_property
    def customary(self) -> bool:
        return bool(_customary(self.codes).all())

    @property
    def gap(self) -> float:
        return abs(self.others[0] - self.codes[-1])

    @cached_property
    def spread(self) -> float:
        shares = self.weights / self.weights.sum()
        return float(np.sqrt(shares @ (self.others - shares @ self.others) ** 2))

    @property
    def share(self) -> float:
        return self.tally.sum() / (self.tally.sum() + self.weights.sum())

    def apart(self) -> bool:
        return (self.customary or not self.visits) and (self._by_sign() or self._by_gap())

    def _by_sign(self) -> bool:
        """Negative where nothing else is: not the tail of a change, nor one choice of a few."""
        if len(self.others) < 2 or not self.codes.max() < 0 <= self.others.min():
            return False
        if self.customary or self.tally.sum() < _AGAIN:
            return self.customary
        edge = self.weights[:_STEPS]
        thin = edge[0] < self.weights.max() / 2
        smooth = len(self.codes) > 1 and _STEPS * self.tally[-1] >= edge[0]
        near = self.gap <= max(1, self.spread)
        tail = near and self.tally.max() <= 2 * edge.mean() and (thin or smooth)
        return not tail and self.share < 1 / _NEAREST

    def _by_gap(self) -> bool:
        if len(self.others) == 1:  # a tick box
            return self.customary and np.abs(self.codes).min() > 90 and abs(self.others[0]) < 10
        step = np.abs(np.diff(self.others[: _NEAREST + 1])).max()
        if self.gap < min(2 * step, self.spread):
            return False
        # A scale ends abruptly, unlike a tail. Then one unused value is gap enough.
        abrupt = self.weights[0] >= max(SMALLEST_GROUP, self.weights.max() / _STEPS)
        if self.customary and abrupt and self.gap >= 2 * step and not self.visits:
            return True
        if self.tally.sum() < _AGAIN:  # A lone code must be customary, and far out.
            plain = self.others[~_customary(self.others) | (np.abs(self.others) < 10)]
            return self.customary and bool(plain.size and self.gap > 2 * np.ptp(plain) > 0)
        if not (_customary(self.codes).any() or self._matters()):
            return False
        measured = len(self.others) > FEW  # Then the steps in the tail are long by chance.
        broken = self.gap >= _STEPS * step or (measured and self.gap > 2 * self.spread)
        return broken and self.gap > self.spread

    def _matters(self) -> bool:
        """For other digits: not doses, which are about equally common, nor a heaped tail."""
        even = len(self.others) <= FEW and 0.5 < self.tally.mean() / self.weights.mean() < 2
        if (even and self.gap <= 10 * np.ptp(self.others)) or self.share > 0.5:
            return False
        below_zero = self.codes.max() <= 0 < self.others.min()
        return below_zero or max(self.share, 0.01) * self.gap > 0.1 * np.ptp(self.others)
