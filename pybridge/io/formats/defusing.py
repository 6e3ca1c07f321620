"""Text that a spreadsheet would run, such as =cmd(): guarded in CSV files, and restored."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

# After a sign it takes a bracket, a bar or an exclamation mark to call anything: +ve is safe.
_FORMULA = re.compile(r"[=@\t\r]|[+-].*[(|!]", re.DOTALL)
_GUARDED = r"^'([=@\t\r+-])"


def defused(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def restored(word: str) -> str:
    return re.sub(_GUARDED, r"\1", word)


def restored_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, _GUARDED, r"\1")
