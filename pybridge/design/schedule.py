"""Whether the times in long data are a schedule that the subjects share."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from pybridge.errors import DataError
from pybridge.limits import MAX_VISITS
from pybridge.numerics.linalg import Array
from pybridge.numerics.overlap import log_overlap
from pybridge.text import counted

_CHANCE = 1e-3  # of refusing a schedule whose visits are missed independently
ACTUAL_TIMES = (
    "If these are actual times, give each row's planned visit as time; the actual time can remain "
    "a column. Or fit a mixed model to the data as they are, which needs no imputation."
)


def require_shared(present: Array, visits: Sequence[str], time: str) -> None:
    """Refuse where a time with no row need not be a missed visit. `present` is (subjects, visits).

    A file that has a row for every planned visit, blank or not, always passes.
    """
    attended = present.sum(axis=0)
    if pair := _alternatives(present):
        raise DataError(
            f"'{time}' is not a schedule that the subjects share: those seen at {visits[pair[0]]} "
            f"are seldom or never seen at {visits[pair[1]]}, so a time with no row is not a missed "
            f"visit. {ACTUAL_TIMES} If groups have their own schedules, keep the visits that they "
            "share, or take each group alone."
        )
    if (odd := np.flatnonzero(20 * attended < np.maximum.accumulate(attended[::-1])[::-1])).size:
        raise DataError(
            f"{time} {visits[odd[0]]} has only {counted(int(attended[odd[0]]), 'row')}, so it "
            f"looks unplanned. Assign it to a planned visit, or leave it out. {ACTUAL_TIMES}"
        )
    # Neither dropout nor late entry leaves a gap between a subject's first and last rows.
    begun = np.logical_or.accumulate(present, axis=1)
    unfinished = np.logical_or.accumulate(present[:, ::-1], axis=1)[:, ::-1]
    gaps = int((begun & unfinished & ~present).sum())
    if gaps > attended.sum():
        raise DataError(
            f"'{time}' is not a schedule that the subjects share: between their first and last "
            f"rows they lack {gaps:,} of its times, and have only {attended.sum():,}. "
            f"{ACTUAL_TIMES} If every time was planned for everyone, add a blank row for each "
            "missed visit."
        )


def _alternatives(present: Array) -> tuple[int, int] | None:
    """Two times of which subjects have one or the other, such as days 28 and 29.

    Dropout and poor attendance make two visits go together more often than independence would.
    """
    subjects, count = present.shape
    both = present.T.astype(float) @ present
    attended = np.diagonal(both)
    first, second = np.triu_indices(count, 1)
    shared = both[first, second]
    surprise = np.zeros(len(shared))
    for j in np.flatnonzero(2 * shared < attended[first] * attended[second] / subjects):
        surprise[j] = -log_overlap(shared[j], attended[first[j]], attended[second[j]], subjects)
    # Scatter shows a little in many neighbouring pairs, so Fisher's method adds those up.
    scattered = surprise * (second == first + 1)
    disjoint = surprise * (shared == 0)
    if chdtrc(2 * (count - 1), 2 * scattered.sum()) < _CHANCE:
        worst = scattered.argmax()
    elif disjoint.max() > np.log(len(shared) / _CHANCE):
        worst = disjoint.argmax()
    else:
        return None
    return int(first[worst]), int(second[worst])


def require_planned(visits: Sequence[str], time: str) -> None:
    if not 2 <= len(visits) <= MAX_VISITS:
        hint = f" {ACTUAL_TIMES}" if len(visits) > MAX_VISITS else ""
        raise DataError(
            f"'{time}' has {counted(len(visits), 'value')}. It must name the planned visits, of "
            f"which there may be 2 to {MAX_VISITS}.{hint}"
        )


def order_of_visits(names: list[str], time: str) -> list[int]:
    """Baseline, Week 2, Week 10: alphabetical order would be wrong."""
    if all(re.fullmatch(r"\d{4}-\d\d(-\d\d([ T][\d:]+)?)?", name) for name in names):
        return np.argsort(names).tolist()  # ISO dates
    parts = [re.fullmatch(r"(\D*?)((?:(?<!\w)-)?\d+(?:\.\d+)?)(\D*)", name) for name in names]
    first = [name.casefold() in ("baseline", "base", "bl", "pre") for name in names]
    wordings = {(part[1], part[3].rstrip("s")) for part in parts if part}
    if (
        len(wordings) > 1
        or sum(first) > 1
        or not all(p or f for p, f in zip(parts, first, strict=True))
    ):
        raise DataError(
            "The order of the visits is not plain. Give it: --types "
            f'"{time}={",".join(names[:3])},..." (types= in pb.read).'
        )
    return np.argsort([float(part[2]) if part else -1e-9 for part in parts]).tolist()
