"""Finding the table in a grid of text cells, be it a delimited file or a worksheet."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybridge.data.cells import LIMIT, Cells
from pybridge.data.cleaning import require_distinct
from pybridge.data.declarations import Declarations, numbers_among
from pybridge.errors import DataError, Notice, require_whole
from pybridge.io.formats.closing import refuse_closing_words
from pybridge.limits import SMALLEST_GROUP
from pybridge.text import counted, listed

FIRST_ROWS = 60  # in which a header is looked for
_UNNAMED_SHARE = 0.25  # of the columns, at most, that a header leaves without a name


@dataclass(frozen=True)
class Layout:
    """What the user says about a file. None leaves it to be found."""

    sheet: str | int | None = None
    delimiter: str | None = None
    header: int | Sequence[int] | None = None
    footer: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    catalog: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The decimal mark is '.' or ',', not '{self.decimal}'.")
        mark = self.delimiter
        if mark is not None and not (re.fullmatch(r"[\t -~]", str(mark)) and mark != '"'):
            raise DataError(f"The delimiter is one character, such as ';' or a tab, not {mark!r}.")
        for row in self.header_rows:
            require_whole(row, "header, which counts rows from 1,", 1)
        if self.footer is not None:
            require_whole(self.footer, "footer", 0)
        try:
            codecs.lookup(str(self.encoding or "utf-8"))
        except LookupError:
            raise DataError(
                f"There is no encoding '{self.encoding}'. Names are such as utf-8, cp1251 or "
                "shift_jis."
            ) from None

    @property
    def header_rows(self) -> list[int]:
        if isinstance(self.header, list | tuple | range):
            return list(self.header)
        return [] if self.header is None else [self.header]  # type: ignore[list-item]

    def header_span(self, rows: Sequence[Sequence[str]]) -> tuple[int, int]:
        """The positions of the first and the last row of the header."""
        positions = [row - 1 for row in self.header_rows] or [_find_header(rows[:FIRST_ROWS])]
        top = min(positions)
        bottom = max(positions)
        if bottom >= len(rows) or not any(map(str.strip, rows[top])):
            raise DataError(f"Row {bottom + 1} is empty, so it cannot be the header.")
        # Qualtrics has the questions, then their ids, below the names.
        for position, row in enumerate(rows[bottom + 1 : bottom + 3], bottom + 1):
            if any(cell.startswith('{"ImportId"') for cell in row):
                return top, position
        return top, bottom


def joined_header(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first row's names, but the second's below a gap or a heading over several columns."""
    if len(rows) == 1:
        return list(rows[0])
    cells = [(one.strip(), two.strip()) for one, two in zip_longest(*rows[:2], fillvalue="")]
    lower_counts = Counter(lower for _, lower in cells)
    names = []
    heading = ""
    for (upper, lower), (next_upper, next_lower) in pairwise([*cells, ("", "")]):
        heading = upper or heading
        spanned = not upper or (next_lower and not next_upper)
        if not (spanned and lower):
            names.append(upper)
        else:
            names.append(lower if lower_counts[lower] == 1 else f"{heading} {lower}")
    return names


def _find_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names about as many columns as the rows below it fill."""
    filled = [[j for j, cell in enumerate(row) if cell.strip()] for row in rows]
    if not any(filled):
        raise DataError("The file is empty: it has no header and no rows.")
    typical = median_high([len(cells) for cells in filled if cells])
    for number, cells in enumerate(filled):
        below = {j for later in filled[number + 1 :] for j in later}
        unnamed = below - set(cells) - {min(below, default=0)}  # R leaves row names unnamed
        comment = bool(cells) and rows[number][cells[0]].startswith("# ")
        enough = len(cells) >= max(min(2, len(below)), typical - 1, 1)
        if enough and not comment and len(unnamed) <= _UNNAMED_SHARE * len(below):
            return number
    return next(number for number, cells in enumerate(filled) if len(cells) >= typical)


def frame_from(
    head: Sequence[Sequence[str]],
    top: int,
    header: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    layout: Layout,
) -> pd.DataFrame:
    """A frame of text, without the blank margins. `head` has the rows down to the header's last."""
    names = [" ".join(name.strip("\ufeff\u200b").split()) for name in header]
    blank = [_blank(column) for column in columns]
    rows = np.flatnonzero(~np.logical_and.reduce(blank))
    rows = rows[: max(0, len(rows) - (layout.footer or 0))]
    if not rows.size:
        raise DataError("The file has a header but no rows.")
    kept = slice(rows[0], rows[-1] + 1)
    columns = [column[kept] for column in columns]
    if layout.header is None:
        _refuse_numbers_as_names([name for name in names if name])
        _refuse_second_header(columns, top + 1, len(head) + rows[0] + 1)
    require_distinct([name for name in names if name])
    data: dict[str, pa.ChunkedArray] = {}
    types = {}
    for position, (name, column, empty) in enumerate(zip(names, columns, blank, strict=True)):
        if not name:
            if empty[kept].all():
                continue
            if data:
                raise DataError(
                    f"Column {position + 1} holds values but has no name. Name or delete it, or "
                    "give the header's row with --header (header= in pb.read)."
                )
            if _counts_rows(column):
                continue
            name = "row name"
            types[name] = "identifier"
        data[name] = column
    _refuse_repeated_header(data)
    if layout.footer is None:
        refuse_closing_words(list(data.values()), rows - rows[0])
    frame = pd.DataFrame({name: pd.array(column, dtype="str") for name, column in data.items()})
    notices = () if layout.header else _skipped(head, top)
    return Declarations(types=types, notices=notices).attached_to(frame)


def _skipped(head: Sequence[Sequence[str]], top: int) -> tuple[Notice, ...]:
    facts = []
    if above := sum(any(map(str.strip, row)) for row in head[:top]):
        facts.append(f"A title of {counted(above, 'line')} above the header was skipped.")
    if below := len(head) - top - 1:
        facts.append(f"Skipped {counted(below, 'further header row')} of Qualtrics.")
    return tuple(Notice("lines_skipped", fact) for fact in facts)


def _refuse_numbers_as_names(names: list[str]) -> None:
    numbers = [name for name in names if numbers_among([name])]
    if numbers == names or (len(numbers) >= len(names) / 2 and "." in "".join(numbers)):
        raise DataError(
            f"The first row holds numbers ({listed(names)}), not column names. Add a header, or "
            "give its row with --header (header= in pb.read)."
        )


def _refuse_second_header(columns: Sequence[pa.ChunkedArray], top: int, row: int) -> None:
    """A patient has numbers where others have them, and levels that others share."""
    unlike = []  # for each filled cell of the first row
    for column in columns:
        first = Cells(column[:1])
        if not first.content.any():
            continue
        if first.numberlike.any() or re.fullmatch(LIMIT, first.words[0].as_py()):
            return
        if pc.index(column[1:], column[0]).as_py() >= 0:
            return
        below = Cells(column[1:FIRST_ROWS])
        shared = below.counts[below.content]
        unlike.append(below.mostly_numbers or bool(shared.size and shared.min() >= SMALLEST_GROUP))
    if sum(unlike) >= 2 or (unlike == [True] and len(columns) > 1):
        raise DataError(
            f"Row {row} has words unlike the rows below it, so it looks like a second "
            f"header row, of units or labels. Skip it with --header {top}-{row}, or take the names "
            f"from it with --header {row} (header=[{top}, {row}] or header={row} in pb.read). If "
            f"it is a patient: --header {top}."
        )


def _refuse_repeated_header(data: dict[str, pa.ChunkedArray]) -> None:
    names = list(data)
    row = pc.index(data[names[0]], names[0]).as_py()
    if row >= 0 and len(names) > 1 and all(data[name][row].as_py() == name for name in names[:3]):
        raise DataError(
            f"Data row {row + 1} repeats the header, as where two files were joined. Delete it."
        )


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy()


def _counts_rows(column: pa.ChunkedArray) -> bool:
    cells = column.to_pylist()
    return any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))
