"""Cells that would make a result silently wrong: missing-value codes, stray words, infinities."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pybridge.data.cells import Cells
from pybridge.data.declarations import how_to, numbers_among, spell
from pybridge.errors import DataError, counted, listed
from pybridge.numerics.linalg import Array

_WHOLE_CODES = [
    *(int("9" * width) - less for width in range(2, 10) for less in (0, 1, 2)),
    *(int(digit * width) for digit in "78" for width in range(2, 7)),
]
_POSITIVE = [9, 8, *_WHOLE_CODES, 9.9, 9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
CODES = np.array(sorted({*_POSITIVE, *(-code for code in _POSITIVE), -1, -2, -3, -7}))


def number_faults(name: str, values: Array, seen: Array, real: list[str]) -> list[str]:
    """What must be settled before the numbers `values`, of which `seen` are present, are used."""
    low, high = seen.min(), seen.max()
    if np.isinf(low) or np.isinf(high):
        rows = np.flatnonzero(np.isinf(values)) + 1
        return [
            f"'{name}' is infinite in data row{'s' * (len(rows) > 1)} {listed(rows, quote='')}. "
            "Correct it, or declare it missing "
            f"({how_to('missing', name, spell(values[rows[0] - 1]))})."
        ]
    if max(-low, high) > 1e100:
        return [f"'{name}' holds {max(-low, high):.3g}, too large to compute with. Rescale it."]
    if not _coded(np.array([low, high])).any() and not (low < 999 < high):
        return []
    return [
        f"'{name}' has {counted(count, 'cell')} equal to {code}, far from its other values: it "
        f"looks like a code for a missing value. Declare it missing "
        f"({how_to('missing', name, code)}) or real ({how_to('real', name, code)})."
        for code, count in _spikes(seen, numbers_among(real))
    ]


def refuse_closing_totals(data: pd.DataFrame) -> None:
    """A last row of sums, or of means, would pass for a patient."""
    numbers = [c.to_numpy(float) for _, c in data.items() if c.dtype.kind in "if" and c.count() > 5]
    pairs = [(v[-1], v[:-1][np.isfinite(v[:-1])]) for v in numbers if np.isfinite(v[-1])]
    sums = sum(
        np.isclose(last, rest.sum(), 1e-4, 0) and abs(last) > 2 * np.abs(rest).max()
        for last, rest in pairs
    )
    means = sum(
        abs(last - rest.mean()) < 0.002 * rest.std() and last not in rest for last, rest in pairs
    )
    if sums or means >= max(2, len(pairs) / 2):
        raise DataError(
            f"The table ends with a summary row, of column {'sums' if sums else 'means'}. Delete "
            "that row."
        )


def stray_fault(name: str, cells: Cells) -> str:
    """The first word in a column of numbers, with the remedies."""
    point, comma = cells.strays("."), cells.strays(",")
    strays = min(point, comma, key=lambda stray: cells.counts[stray].sum() or np.inf)
    if (words := cells.content & ~cells.numberlike).any():
        strays = words
    rows = np.flatnonzero(cells.by_row(strays, False))
    word = cells.words[cells.codes[rows[0]]].as_py()
    more = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
    what = "is not a number" if words.any() else "has another decimal mark than the other numbers"
    return (
        f"'{name}' holds numbers, but '{word}' in data row {rows[0] + 1}{more} {what}. Correct "
        f"it, declare it missing ({how_to('missing', name, word)}), or make the column a "
        f'category (--types "{name}=nominal").'
    )


def _coded(values: Array) -> Array:
    """Single precision stores 999.9 inexactly."""
    rounded = np.round(values, 3)
    return CODES.take(np.searchsorted(CODES, rounded), mode="clip") == rounded


def _spikes(seen: Array, real: list[float]) -> list[tuple[str, int]]:
    values, counts = np.unique(seen, return_counts=True)
    coded = _coded(values)
    found = []
    for end in (slice(None), slice(None, None, -1)):
        # Codes come in families (97, 98, 99): try the longest run at this end first.
        ordered, tally = values[end], counts[end]
        run = int(np.argmin(np.append(coded[end], False)))
        for size in range(min(run, len(values) - 1), 0, -1):
            rest, weights = ordered[size:], tally[size:]
            # Codes at the far end are not data either.
            inner = np.logical_or.accumulate((~_coded(rest) | (np.abs(rest) < 50))[::-1])[::-1]
            if inner.any() and _far(
                ordered[size - 1], tally[:size].sum(), rest[inner], weights[inner]
            ):
                found += [
                    (round(float(v), 3), int(n))
                    for v, n in zip(ordered[:size], tally[:size], strict=True)
                ]
                break
    # A long tail can reach past a code, which then shows as a spike among lone values.
    for j in np.flatnonzero(np.isin(values, (999, 9999)) & (counts >= 5)):
        if (
            counts[j] > 3 * np.sort(counts[max(0, j - 10) : j + 10])[-2:][0]
            and counts[j:].sum() < len(seen) / 3
        ):
            found.append((float(values[j]), int(counts[j])))
    return [(spell(code), count) for code, count in dict(found).items() if code not in real]


def _far(code: float, count: int, rest: Array, weights: Array) -> bool:
    gap, span = np.abs(rest - code).min(), np.ptp(rest)
    if len(rest) == 1:  # a tick box
        return bool(abs(code) > 90 and abs(rest[0]) < 10)
    if gap <= 1.5 * np.abs(np.diff(rest)).max() and gap <= span and code > 0:
        return False
    if code < 0 <= rest.min() and len(rest) > 2:
        return bool(code <= -7 or (count > 1 and gap > 1.5 * np.abs(np.diff(rest)).max()))
    if count < (1 if "9" in spell(float(code)) else 3):
        return bool(gap > 10 * span)
    if count == 1:
        return bool(gap > (1 if abs(code) > 90 else 3) * span)
    spread = np.sqrt(np.cov(rest, fweights=weights))
    crowd = count >= 5 and abs(code) > 70 and gap > 0.3 * span
    return bool(gap > 2 and (crowd or gap >= span or gap > max(3.5 * spread, 0.2 * span)))
