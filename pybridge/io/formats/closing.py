"""Closing rows that would pass for patients: notes, totals, and counts, sums or means."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybridge.errors import DataError
from pybridge.limits import SMALLEST_GROUP
from pybridge.numerics.linalg import Array
from pybridge.text import counted

_LAST_ROWS = 6  # in which closing rows are looked for
_UNLIKELY = 0.05  # the chance that a patient's value equals a statistic of those above it
_SUMMARY = re.compile(
    r"(?i)((grand |sub)?(totals?|sum|mean|average|median|count)|std\.? ?dev\w*|valid n|n ?=)"
    r"(\W*|\s*[(:,].*| of .*)"
)


class _Cell(NamedTuple):
    statistic: str
    chance: float


def refuse_closing_words(columns: list[pa.ChunkedArray], rows: Array) -> None:
    """A row called Total or the like, or a note. `rows` are those that are not blank."""
    for count in range(min(_LAST_ROWS, len(rows)), 0, -1):
        cell = columns[0][int(rows[-count])].as_py() or ""
        if _SUMMARY.fullmatch(cell.strip()) and pc.sum(pc.equal(columns[0], cell)).as_py() == 1:
            raise _closing_error(f"a summary row ('{cell}')", count)
    last = [cell for column in columns if (cell := (column[-1].as_py() or "").strip())]
    if len(columns) > 2 and len(last) == 1 and len(last[0].split()) > 2:
        raise _closing_error(f"a note ({last[0][:60]!r})", 1)


def refuse_summary_rows(data: pd.DataFrame) -> None:
    """A row is a summary if most of its numbers are statistics of the rows above it.

    One cell can be so by chance. It takes two of a kind, or a very unlikely one on its own.
    """
    last = min(_LAST_ROWS, len(data) - SMALLEST_GROUP)
    if last < 1:
        return
    data = pd.DataFrame(data)  # without the declarations, which pandas copies for each column
    numbers = [column.to_numpy(float) for _, column in data.items() if column.dtype.kind in "if"]
    verdicts = [list(_statistics(values, last)) for values in numbers]
    for row in range(last):
        cells = [cell for verdict in verdicts if (cell := verdict[row])]
        matches = [cell for cell in cells if cell.statistic]
        telling = [cell.statistic for cell in matches if cell.chance < _UNLIKELY]
        if not telling:
            continue
        alone = len(matches) == len(cells) and data.iloc[row - last].count() <= data.shape[1] / 2
        agreed = len(telling) > 2 or len(set(telling)) < len(telling)
        sure = alone and any(cell.chance < _UNLIKELY**2 for cell in matches)
        if (agreed or sure) and len(matches) > len(cells) / 2:
            kind = max(sorted(telling), key=telling.count)
            raise _closing_error(f"a summary row, of column {kind}", last - row)


def _closing_error(what: str, rows: int) -> DataError:
    return DataError(
        f"The table ends with {what}, which is not a patient. Delete it, or leave out the last "
        f"{counted(rows, 'row')} with --footer {rows} (footer= in pb.read). --footer 0 keeps all."
    )


def _statistics(values: Array, last: int) -> Iterator[_Cell | None]:
    """For each of the last cells that is filled, which statistic of those above it is."""
    head = values[:-last][np.isfinite(values[:-last])]
    count = len(head)
    total = float(head.sum())
    for position, cell in enumerate(values[-last:].tolist(), len(values) - last):
        if not math.isfinite(cell):
            yield None
            continue
        decimals = len(f"{cell:.9f}".rstrip("0").partition(".")[2])
        rounding = max(0.5001 * 10.0**-decimals, 1e-9 * abs(cell))
        candidates = {"counts": count, "sums": total, "means": total / max(count, 1)}
        name = next((name for name, v in candidates.items() if abs(cell - v) <= rounding), "")
        if name == "counts" and (cell != count or values[position - 1] == count - 1):
            name = ""  # Rows numbered from 0 count those above them.
        yield _Cell(name, _chance(cell, rounding, values[:position]) if name else 1.0)
        count += 1
        total += cell


def _chance(cell: float, rounding: float, above: Array) -> float:
    """Roughly, that a patient has this value: none if it is beyond all the others."""
    seen = above[np.isfinite(above)]
    if seen.size < SMALLEST_GROUP or seen.min() == seen.max():
        return 1.0
    if not seen.min() <= cell <= seen.max():
        return 0.0
    return max(rounding / seen.std(), (seen == cell).mean())
