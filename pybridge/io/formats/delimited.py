"""CSV and TSV files, as spreadsheets and statistical programs write them."""

from __future__ import annotations

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv

from pybridge.data.cleaning import Dialect
from pybridge.errors import DataError
from pybridge.io.formats.defusing import restored, restored_cells
from pybridge.io.formats.grid import FIRST_ROWS, Layout, frame_from, joined_header

_SAMPLE_CHARACTERS = 4_000_000
_DELIMITERS = "\t;|,"  # in order of preference: a comma is likeliest to be inside a cell
_BLOCK_BYTES = 2**24


def read_delimited(path: Path, layout: Layout) -> tuple[pd.DataFrame, Dialect]:
    with pa.input_stream(path) as stream:  # unpacks .gz and .bz2
        text = _decoded(stream.read(), layout.encoding)
    sample = text[:_SAMPLE_CHARACTERS]
    if "\0" in sample:
        raise DataError(
            f"The file is not text in {layout.encoding or 'a known encoding'}. Save it as UTF-8, "
            "name its encoding (--encoding), or give it the ending of its real format, such as "
            ".xlsx."
        )
    count = FIRST_ROWS + max(layout.header_rows, default=0)
    delimiter = layout.delimiter or _delimiter(sample, count)
    rows, ends = _records(sample, delimiter, count)
    top, bottom = layout.header_span(rows)
    lines = list(islice(io.StringIO(sample, newline=""), ends[bottom] + 1))
    header = _fitted_to_rows(joined_header(rows[top : bottom + 1]), rows[bottom + 1 :])
    start = sum(map(len, lines[: ends[bottom]]))
    # R quotes every word and no number, so there a bare NA is missing and a quoted one is a word.
    quoted_names = all(f'"{name}"' in lines[ends[top] - 1] or '"' in name for name in rows[top])
    quotes_text = quoted_names and _has_bare_number(sample[start:], delimiter)
    body = text[start:].rstrip("\x1a").encode()
    del text  # to make room for the table
    if not body.strip():
        raise DataError("The file has a header but no rows.")
    columns, skipped = _parse(
        body, delimiter, len(header), quotes_text, ends[bottom], layout.footer
    )
    if b"'" in body:
        columns = list(map(restored_cells, columns))
    header = list(map(restored, header))
    if layout.footer:
        layout = replace(layout, footer=layout.footer - skipped)
    frame = frame_from(rows[: bottom + 1], top, header, columns, layout)
    return frame, Dialect(layout.decimal, delimiter, quotes_text)


def _fitted_to_rows(header: list[str], rows: list[list[str]]) -> list[str]:
    """The names, with blank ones added or dropped so that there is one for each cell of a row."""
    widths = _widths(rows)
    width = widths.most_common(1)[0][0] if widths else len(header)
    if width == len(header) + 1 and len(header) > 1:
        full = [row for row in rows if len(row) == width]
        if not any(row[-1].strip() for row in full):  # A delimiter ends each row.
            return [*header, ""]
        if len({row[0] for row in full}) == len(full):  # write.table's row names
            return ["", *header]
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    return header


def _has_bare_number(text: str, delimiter: str) -> bool:
    mark = re.escape(delimiter)
    return bool(re.search(rf"(^|{mark})(NA|[-\d.,]+)({mark}|$)", text, re.MULTILINE))


def _decoded(content: bytes, encoding: str | None) -> str:
    if not content.removeprefix(BOM_UTF8):
        raise DataError("The file is empty: it has no header and no rows.")
    if encoding is None:
        return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise DataError(
            f"The file is not in the encoding '{encoding}' ({error}). Name the right one, or none."
        ) from error


def _delimiter(sample: str, count: int) -> str:
    """The mark that splits most rows into the same number of cells."""

    def rows_alike(mark: str) -> int:
        return max(_widths(_records(sample, mark, count)[0]).values(), default=0)

    scores = {mark: rows_alike(mark) for mark in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] <= 1 and sample.startswith('"') and rows_alike(" ") > 1:  # write.table's
        return " "
    return best if scores[best] else ","


def _records(sample: str, delimiter: str, count: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    ends = []
    with suppress(csv.Error):  # An unclosed quote: the parser proper will name the line.
        for row in islice(reader, count):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _widths(rows: list[list[str]]) -> Counter[int]:
    return Counter(len(row) for row in rows if len(row) > 1)


def _parse(
    body: bytes, delimiter: str, width: int, bare_na: bool, lines_above: int, footer: int | None
) -> tuple[list[pa.ChunkedArray], int]:
    """The columns, and how many of the footer's rows were too ragged to be among them."""
    names = [str(j) for j in range(width)]
    faults = []
    skipped = []
    closing = []
    if footer:
        filled = re.findall(rb"[^\r\n]*\w[^\r\n]*", body[-_SAMPLE_CHARACTERS:])
        closing = [line.decode(errors="replace") for line in filled[-footer:]]

    def irregular(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{delimiter}"):
            return "skip"
        if row.text in closing:
            skipped.append(row)
            return "skip"
        faults.append(row)
        return "error"

    if delimiter not in "\t " and f'{delimiter} "'.encode() in body:  # typed by hand: a, "b, c"
        quoted_or_padding = rb'("[^"]*")|(?<=[%s]) +(?=")' % re.escape(delimiter.encode())
        body = re.sub(quoted_or_padding, rb"\1", body)
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=irregular
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["NA"],
                strings_can_be_null=bare_na,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not faults:
            raise DataError(f"The file cannot be read as a table: {error}") from error
        row = faults[0]
        line = lines_above + body.count(b"\n", 0, body.find(row.text.encode())) + 1
        raise DataError(
            f"Line {line} has {row.actual_columns} cells where the header has {width}: "
            f"{row.text[:60]!r}. Look for a stray '{delimiter}' or quote, or a file cut short. "
            "--footer leaves out notes below the table; --delimiter and --header correct a guess."
        ) from error
    _refuse_unclosed_quote(table, body, delimiter)
    return table.columns, len(skipped)


def _refuse_unclosed_quote(table: pa.Table, body: bytes, delimiter: str) -> None:
    """In the last column such a quote swallows the rows below it without upsetting the count."""
    if b'"' not in body or table.num_columns == 1:
        return
    mark = f"\\x{ord(delimiter):02x}"
    row_inside = rf"\n([^\n{mark}]*{mark}){{{table.num_columns - 1}}}[^\n{mark}]*\n"
    row = pa.compute.index(pa.compute.match_substring_regex(table.columns[-1], row_inside), True)
    if row.as_py() >= 0:
        raise DataError(
            f"A quote opened in data row {row.as_py() + 1} runs over the rows below it. Close it."
        )
