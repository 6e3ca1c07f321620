"""Writing tables whole or not at all, so that reading them gives the same data back."""

from __future__ import annotations

import re
import warnings
from pathlib import Path

import pandas as pd

from pybridge.data.declarations import Declarations, is_factor, spell
from pybridge.errors import DataError
from pybridge.files import (
    COMPANION,
    TABLE_ENDINGS,
    PathLike,
    atomic,
    companion_of,
    digest_of,
    require_writable,
)
from pybridge.io.codebook_file import Entry, codebook_text
from pybridge.io.formats.defusing import defused
from pybridge.limits import EXACT_INTEGERS, MAX_LEVELS
from pybridge.text import listed

_LONGEST_LABEL = 80  # characters, in Stata
_LONGEST_NAME = 32


def write_table(
    frame: pd.DataFrame,
    path: PathLike,
    source: str | None = None,
    *,
    missing: str = "",
    encoding: str = "utf-8",
    kind: str | None = None,
    force: bool = False,
) -> None:
    ending = Path(path).suffix.lower()
    if ending not in TABLE_ENDINGS:
        raise DataError(f"Cannot write a table to '{path}': use {listed(TABLE_ENDINGS, quote='')}.")
    declarations = Declarations.of(frame)
    with atomic(path, source, kind=kind, force=force) as scratch:
        frame = pd.DataFrame(frame)  # a shallow copy, without the declarations
        if ending == ".parquet":
            _write_parquet(frame, declarations, scratch)
        elif ending == ".dta":
            _write_stata(frame, declarations, scratch)
        else:
            separator = "\t" if ending == ".tsv" else ","
            _defused(frame).to_csv(
                scratch, sep=separator, index=False, na_rep=missing, encoding=encoding
            )


def write_data(
    frame: pd.DataFrame,
    path: PathLike,
    source: str | None = None,
    *,
    missing: str = "",
    kind: str,
    force: bool,
) -> None:
    """A data set. What its format cannot hold goes in a codebook beside it, which `read` finds."""
    target = require_writable(path, source, kind=kind, force=force)
    companion = companion_of(target)
    ending = target.suffix.lower()
    entries = _beyond_format(frame, stata=ending == ".dta") if ending != ".parquet" else {}
    independent = Declarations.of(frame).independent and ending != ".parquet"
    if entries or independent:
        require_writable(companion, source, kind=COMPANION, force=force)
    write_table(frame, path, source, missing=missing, kind=kind, force=force)
    if entries or independent:
        comment = f"What '{target.name}' cannot hold. pybridge reads the two together."
        settings = {"sha256": digest_of(target), "independent": independent}
        with atomic(companion, source, kind=COMPANION, force=force) as scratch:
            scratch.write_text(codebook_text([comment], settings, entries), encoding="utf-8")


def _beyond_format(frame: pd.DataFrame, stata: bool) -> dict[str, Entry]:
    """What a text file cannot hold, or a Stata file."""
    declarations = Declarations.of(frame)
    entries = {}
    for name, column in frame.items():
        ordered = is_factor(column) and column.cat.ordered
        kind = "ordinal" if ordered else declarations.types.get(name, "")
        levels = list(map(spell, column.cat.categories)) if is_factor(column) and not stata else []
        label = declarations.labels.get(name, "")
        if stata and len(label) <= _LONGEST_LABEL:
            label = ""
        entry = Entry(kind, label, levels, real=declarations.real.get(name, []))
        if entry != Entry():
            entries[_stata_name(name) if stata else name] = entry
    return entries


def _write_parquet(frame: pd.DataFrame, declarations: Declarations, path: Path) -> None:
    portable = ("types", "real", "labels", "codes", "independent")
    kept = Declarations(**{key: getattr(declarations, key) for key in portable})
    for name, dtype in frame.dtypes.items():  # Parquet cannot hold the levels that pd.cut makes.
        if isinstance(getattr(dtype, "categories", None), pd.IntervalIndex):
            frame[name] = frame[name].cat.rename_categories(str)
    if kept != Declarations():
        kept.attached_to(frame)
    frame.to_parquet(path, index=False)


def _defused(frame: pd.DataFrame) -> pd.DataFrame:
    text_columns = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"]
    for j in text_columns:
        words = {word: defused(word) for word in frame.iloc[:, j].dropna().unique()}
        if any(word != safe for word, safe in words.items()):
            frame.isetitem(j, frame.iloc[:, j].astype(object).map(words))
    return frame.rename(columns=defused)


def _write_stata(frame: pd.DataFrame, declarations: Declarations, path: Path) -> None:
    """Text goes as labelled codes, which `mi` can register: the file's own, if it had them."""
    columns = {}
    value_labels = {}
    dates = {}
    for original, column in frame.items():
        if (name := _stata_name(original)) in columns:
            raise DataError(f"Two columns would both be '{name}' in Stata's spelling; rename one.")
        codes = _whole_codes(declarations.codes.get(original, {}))
        free_text = declarations.types.get(original) in ("identifier", "text")
        too_long = column.dtype.kind in "iu" and column.abs().max() > EXACT_INTEGERS
        if pd.api.types.infer_dtype(column) in ("date", "datetime", "datetime64"):
            column = pd.to_datetime(column).dt.tz_localize(None)
            days = (column.dropna() == column.dropna().dt.normalize()).all()
            dates[name] = "td" if days else "tc"
        elif column.dtype.kind == "m" or too_long:
            column = column.astype("str").fillna("")
        elif column.dtype.kind in "biuf":
            column = column if column.dtype == "int64" else column.astype(float)
        elif free_text or column.nunique() > MAX_LEVELS:
            column = column.astype("str").fillna("")
            codes = {}
        else:
            column, codes = _coded(column, codes)
        columns[name] = column
        if codes:
            value_labels[name] = codes
    labels = {
        _stata_name(name): label[:_LONGEST_LABEL]
        for name, label in declarations.labels.items()
        if name in frame
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about reserved words, which get a leading underscore
        pd.DataFrame(columns).to_stata(
            path,
            write_index=False,
            version=118,
            convert_dates=dates,
            variable_labels=labels,
            value_labels=value_labels,
        )


def _stata_name(name: object) -> str:
    return re.sub(r"\W|^(?=\d)", "_", str(name))[:_LONGEST_NAME]


def _whole_codes(labels: dict[str, str]) -> dict[int, str]:
    return {int(code): text for code, text in labels.items() if re.fullmatch(r"-?\d{1,9}", code)}


def _coded(column: pd.Series, own: dict[int, str]) -> tuple[pd.Series, dict[int, str]]:
    """Under the file's codes, or the levels' own numbers, where those keep the levels' order."""
    factor = column.astype("category").cat.remove_unused_categories()
    levels = list(map(spell, factor.cat.categories))
    numbered = _whole_codes({level: level for level in levels if not re.match(r"0\d", level)})
    code_of = {label: code for code, label in reversed((numbered | own).items())}
    codes = [code_of[level] for level in levels if level in code_of]
    if len(codes) < len(levels) or codes != sorted(set(codes)):
        codes = list(range(len(levels)))
        own = {}
    numbers = factor.cat.rename_categories(codes).astype(float)
    return numbers, dict(sorted((own | dict(zip(codes, levels, strict=True))).items()))
