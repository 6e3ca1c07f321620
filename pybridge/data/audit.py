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
from pybridge.data.independence import positions_in, subjects_per_code
from pybridge.errors import DataError
from pybridge.limits import SMALLEST_GROUP
from pybridge.numerics.linalg import Array
from pybridge.text import counted, listed

_NINES = [int("9" * width) - less for width in range(1, 10) for less in (0, 1, 2)]
_REPEATED = [int(digit * width) for digit in "78" for width in range(2, 7)]
_POSITIVE = [*_NINES, *_REPEATED, 9.9, 9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
CODES = np.array(sorted({*_POSITIVE, *(-code for code in _POSITIVE)}))
"""The customary ones, which need less evidence than other values."""

_LARGEST = 1e100  # that can be computed with
_SHOWN = 4  # columns in a message
_MOST_CODES = 5  # at one end of a column
_RECURRING = 3  # subjects with a value, for it to be more than an outlier
_NEAREST = 5  # steps between other values, with which a gap is compared
_BREAK = 3  # A gap of this many of those steps is a break.
_EDGE = 3  # other values, whose counts show whether a tail runs on
_COMPARABLE = 3  # Two counts within this ratio are of a size.
_MOST_NEGATIVE = 0.2  # the share of subjects beyond which negative values are real
_SPIKES = (999, 9999)
_TICK_BOX_CODE = 90  # the least code beside a single value
_ONE_DIGIT = 10  # Below this, a customary code could as well be a score.
_WIDEST_DOSE_GAP = 10  # ranges of the other values
_LEAST_PULL = 0.1  # of codes on the mean, in those ranges,
_LEAST_SHARE = 0.01  # with the codes counted as at least this share of the subjects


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
    name: str, values: Array, declarations: Declarations, subject: Array | None
) -> Doubt | None:
    """What must be settled before these numbers are used."""
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    if np.isinf(low) or np.isinf(high):
        rows = np.flatnonzero(np.isinf(values))
        where = f"data {'row' if len(rows) == 1 else 'rows'} {listed(rows + 1, quote='')}"
        return Doubt(name, f"is infinite in {where}", tuple(map(spell, np.unique(values[rows]))))
    if max(-low, high) > _LARGEST:
        return Doubt(name, f"holds {max(-low, high):.3g}, too large to compute with; rescale it")
    ends = np.array([low, high])
    possible = (_customary(ends) | (ends % 1 == 0)).any() or low < min(_SPIKES) < high
    if name in declarations.audited or not possible:
        return None
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    subjects = counts
    if subject is not None:
        subjects = subjects_per_code(positions_in(distinct, values), subject)
    suspect = _suspected(distinct, subjects, named_like_visit(name))
    real = numbers_among(declarations.real.get(name, []))
    suspect[suspect] = ~np.isin(_tidied(distinct[suspect]), real)
    if not suspect.any():
        return None
    codes = [spell(code) for code in _tidied(distinct[suspect]).tolist()]
    labels = declarations.codes.get(name, {})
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
    strays = cells.content & ~cells.numberlike
    if strays.any():
        what = "is not a number"
        words = zip(cells.spelt(strays), cells.counts[strays], strict=True)
        harmless = [word for word, n in words if n >= SMALLEST_GROUP or re.fullmatch(LIMIT, word)]
    else:
        what = "has another decimal mark than the other numbers"
        strays = min(map(cells.strays, ".,"), key=lambda stray: cells.counts[stray].sum() or np.inf)
        harmless = []
    rows = np.flatnonzero(cells.by_row(strays, False))
    more = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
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
    return np.where(_customary(values), np.round(values, 3), values)


def _customary(values: Array) -> Array:
    rounded = np.round(values, 3)
    return CODES.take(np.searchsorted(CODES, rounded), mode="clip") == rounded


def _suspected(values: Array, counts: Array, visits: bool) -> Array:
    """Marks, among sorted distinct values, those that stand apart from all the others."""
    suspect = np.zeros(len(values), bool)

    def mark_end(inwards: Array) -> None:
        outermost = inwards[: min(_MOST_CODES, len(inwards) - 1)]
        for size in range(_code_like(values[outermost], counts[outermost]), 0, -1):
            outer, inner = np.split(inwards, [size])
            if _Split(values[outer], counts[outer], values[inner], counts[inner], visits).apart():
                suspect[outer] = True
                return

    mark_end(np.flatnonzero(~suspect))
    mark_end(np.flatnonzero(~suspect)[::-1])
    if suspect.any():  # Codes at the top can hide those at the bottom.
        mark_end(np.flatnonzero(~suspect))
    # A long tail can reach past 999, which then shows as a spike among lone values.
    spikes = np.isin(values, _SPIKES) & (counts >= SMALLEST_GROUP)
    for j in np.flatnonzero(spikes).tolist():
        around = np.delete(counts[max(0, j - FEW) : j + FEW], min(j, FEW))
        in_tail = counts[j:].sum() < counts.sum() / 2
        suspect[j] |= in_tail and counts[j] > _COMPARABLE * around.max(initial=0)
    return suspect


def _code_like(values: Array, counts: Array) -> int:
    """How many of these, from the first, are customary codes or whole numbers that recur."""
    recur = np.where(values < 0, counts[values < 0].sum(), counts) >= _RECURRING
    plausible = _customary(values) | (recur & (values % 1 == 0))
    return int(np.logical_and.accumulate(plausible).sum())


@dataclass(frozen=True)
class _Split:
    """A few values at one end, and the others, both from that end inwards."""

    codes: Array
    code_counts: Array
    others: Array
    other_counts: Array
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
        shares = self.other_counts / self.other_counts.sum()
        return float(np.sqrt(shares @ (self.others - shares @ self.others) ** 2))

    @property
    def share(self) -> float:
        return self.code_counts.sum() / (self.code_counts.sum() + self.other_counts.sum())

    def apart(self) -> bool:
        return (self.customary or not self.visits) and (self._by_sign() or self._by_gap())

    def _by_sign(self) -> bool:
        """Negative where nothing else is: not the tail of a change, nor one choice of a few."""
        if len(self.others) < 2 or not self.codes.max() < 0 <= self.others.min():
            return False
        if self.customary or self.code_counts.sum() < _RECURRING:
            return self.customary
        edge = self.other_counts[:_EDGE]
        thin = edge[0] < self.other_counts.max() / 2
        smooth = len(self.codes) > 1 and _COMPARABLE * self.code_counts[-1] >= edge[0]
        near = self.gap <= max(1, self.spread)
        tail = near and self.code_counts.max() <= 2 * edge.mean() and (thin or smooth)
        return not tail and self.share < _MOST_NEGATIVE

    def _by_gap(self) -> bool:
        if len(self.others) == 1:
            far = np.abs(self.codes).min() > _TICK_BOX_CODE
            return self.customary and far and abs(self.others[0]) < _ONE_DIGIT
        step = np.abs(np.diff(self.others[: _NEAREST + 1])).max()
        if self.gap < min(2 * step, self.spread):
            return False
        # A scale ends abruptly, unlike a tail. Then one unused value is gap enough.
        abrupt = self.other_counts[0] >= max(SMALLEST_GROUP, self.other_counts.max() / _COMPARABLE)
        if self.customary and abrupt and self.gap >= 2 * step and not self.visits:
            return True
        if self.code_counts.sum() < _RECURRING:  # A lone code must be customary, and far out.
            plain = self.others[~_customary(self.others) | (np.abs(self.others) < _ONE_DIGIT)]
            return self.customary and bool(plain.size and self.gap > 2 * np.ptp(plain) > 0)
        if not (_customary(self.codes).any() or self._matters()):
            return False
        measured = len(self.others) > FEW  # Then the steps in the tail are long by chance.
        broken = self.gap >= _BREAK * step or (measured and self.gap > 2 * self.spread)
        return broken and self.gap > self.spread

    def _matters(self) -> bool:
        """For other digits: not doses, which are about equally common, nor a heaped tail."""
        span = np.ptp(self.others)
        even = 0.5 < self.code_counts.mean() / self.other_counts.mean() < 2
        doses = even and len(self.others) <= FEW and self.gap <= _WIDEST_DOSE_GAP * span
        if doses or self.share > 0.5:
            return False
        below_zero = self.codes.max() <= 0 < self.others.min()
        return below_zero or max(self.share, _LEAST_SHARE) * self.gap > _LEAST_PULL * span
