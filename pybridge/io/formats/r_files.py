"""Data frames in R's files, column by column from the tree that the rdata package parses."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.cleaning import require_distinct
from pybridge.data.declarations import Declarations
from pybridge.errors import DataError, Notice
from pybridge.io.formats.binary import choose_one, in_code_order
from pybridge.io.formats.grid import Layout
from pybridge.text import listed

_DAYS = {"secs": 1 / 86400, "mins": 1 / 1440, "hours": 1 / 24, "days": 1, "weeks": 7}
Convert = Callable[[Any], Any]


class NoDataFrame(DataError):
    """An R file that holds something else, perhaps imputations."""


def read_r(path: Path, layout: Layout) -> pd.DataFrame:
    import rdata

    def convert(node: Any) -> Any:
        """A vector's cells alone."""
        bare = replace(parsed, object=replace(node, attributes=None))
        return rdata.conversion.convert(bare, default_encoding=layout.encoding)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about encodings that the file leaves unsaid
        try:
            parsed = rdata.parser.parse_file(path)
        except ValueError as error:
            raise NoDataFrame(
                f"'{path.name}' holds more than data ({error}). Save the data frame alone with "
                "saveRDS; for a mids, use pb.read_mids or `pybridge fit`."
            ) from error
        single = path.suffix.lower() == ".rds"
        if single and not _is_frame(parsed.object):
            raise NoDataFrame(
                "The file holds no data frame. For a mids, use pb.read_mids or `pybridge fit`."
            )
        frames = {"": parsed.object} if single else _tagged(parsed.object)
        frames = {key: node for key, node in frames.items() if _is_frame(node)}
        node = frames[choose_one(list(frames), layout.sheet, "data frame")]
        return _frame([*_vectors(_Vector(node, convert), "")])


class _Vector:
    def __init__(self, node: Any, convert: Convert) -> None:
        self.node = node
        self.convert = convert
        self.attributes = _tagged(node.attributes)

    def part(self, node: Any) -> _Vector:
        return _Vector(node, self.convert)

    def cells(self) -> pd.Series:
        values = self.convert(self.node)
        if isinstance(values, np.ma.MaskedArray):
            return pd.Series(np.ma.filled(values.astype(float), np.nan))
        if self.node.info.type.name == "STR":
            return pd.Series(list(values), dtype="str")
        return pd.Series(values)

    def get(self, name: str) -> list[Any]:
        """An attribute's cells, or none."""
        node = self.attributes.get(name)
        return self.part(node).cells().tolist() if node and node.value is not None else []


def _vectors(frame: _Vector, prefix: str) -> Iterator[tuple[str, _Vector, pd.Series | None]]:
    """Each column's name, vector and cells. One that holds several is split, as write.csv does."""
    for name, node in zip(frame.get("names"), frame.node.value, strict=True):
        name = f"{prefix}{name}"
        vector = frame.part(node)
        if _is_frame(node):
            yield from _vectors(vector, f"{name}.")
        elif node.info.type.name == "VEC":
            yield name, vector, _from_list(vector)
        elif len(shape := vector.get("dim")) > 1:
            parts = np.array_split(np.arange(np.prod(shape)), np.prod(shape[1:]))
            cells = _column(vector)
            for title, rows in zip(_titles(vector, len(parts)), parts, strict=True):
                part = cells.iloc[rows].reset_index(drop=True)
                yield f"{name}.{title}" if len(parts) > 1 else name, vector, part
        else:
            yield name, vector, _column(vector)


def _titles(matrix: _Vector, count: int) -> list[Any]:
    names = matrix.attributes.get("dimnames")
    titles = names.value[1] if names and len(names.value) == 2 else None
    if titles is None or titles.value is None:
        return list(range(1, count + 1))
    return matrix.part(titles).cells().tolist()


def _from_list(vector: _Vector) -> pd.Series | None:
    """A list with one value in each row is a column. Any other is not."""
    items = vector.node.value
    if "POSIXlt" in vector.get("class"):
        parts = dict(zip(vector.get("names"), (vector.part(i).cells() for i in items), strict=True))
        clock = {"hour": parts["hour"], "minute": parts["min"], "second": parts["sec"]}
        day = {"year": parts["year"] + 1900, "month": parts["mon"] + 1, "day": parts["mday"]}
        return pd.to_datetime(pd.DataFrame(day | clock), errors="coerce")
    if all(i.info.type.name in ("INT", "REAL", "STR", "LGL") and len(i.value) == 1 for i in items):
        return pd.Series([vector.part(item).cells()[0] for item in items])
    return None


def _column(vector: _Vector) -> pd.Series:
    cells = vector.cells()
    classes = vector.get("class")
    if "factor" in classes:
        # A level that is NA, from addNA, holds missing values.
        levels = pd.Series(vector.get("levels"), dtype="str")
        words = levels.reindex(cells.fillna(0).astype(int) - 1).reset_index(drop=True)
        return words.astype(pd.CategoricalDtype(levels.dropna().unique(), "ordered" in classes))
    if "integer64" in classes:  # stored in the bits of a double
        whole = vector.convert(vector.node).view(np.int64)
        return pd.Series(whole, dtype="Int64").mask(whole == np.iinfo(np.int64).min)
    for kind, unit in (("Date", "D"), ("POSIXct", "s")):
        if kind in classes:
            return pd.to_datetime(cells.astype(float), unit=unit)
    if "difftime" in classes:
        return pd.to_timedelta(cells * _DAYS[vector.get("units")[0]], unit="D")
    cells = cells.mask(cells.isin(vector.get("na_values")))
    if limits := vector.get("na_range"):
        cells = cells.mask(cells.between(*limits))
    # R's NA and haven's tagged ones are signalling NaNs, on which NumPy warns.
    return cells.where(cells.notna()) if cells.dtype.kind == "f" else cells


def _frame(vectors: list[tuple[str, _Vector, pd.Series | None]]) -> pd.DataFrame:
    require_distinct([name for name, _, _ in vectors])
    columns = {name: cells for name, _, cells in vectors if cells is not None}
    labels = {}
    codes = {}
    for name, vector, _ in vectors:
        if name not in columns:
            continue
        if label := vector.get("label"):
            labels[name] = str(label[0])
        if (node := vector.attributes.get("labels")) and (words := vector.part(node).get("names")):
            pairs = zip(vector.get("labels"), words, strict=True)
            codes[name] = in_code_order({code: word for code, word in pairs if pd.notna(code)})
    declarations = Declarations(labels=labels, codes=codes)
    if lists := [name for name, _, _ in vectors if name not in columns]:
        fact = f"Left out as lists, not columns: {listed(lists)}."
        declarations = declarations.noting([Notice("list_columns", fact)])
    return declarations.attached_to(pd.DataFrame(columns))


def _is_frame(node: Any) -> bool:
    classes = _tagged(node.attributes).get("class")
    return classes is not None and any(word.value == b"data.frame" for word in classes.value)


def _tagged(pairs: Any) -> dict[str, Any]:
    """An R pairlist of parsed nodes, by name."""
    found = {}
    while pairs is not None and isinstance(pairs.value, tuple):
        symbol = pairs.tag.referenced_object or pairs.tag
        value, pairs = pairs.value
        found[symbol.value.value.decode()] = value
    return found
