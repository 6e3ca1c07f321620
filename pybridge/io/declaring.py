"""Applying what the user, the codebook and the file say about the columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from pybridge.data.cells import Cells
from pybridge.data.cleaning import Dialect, as_text, clean, with_text_names
from pybridge.data.declarations import EVERY_COLUMN, Declarations, Missing, Values, spell
from pybridge.data.identifiers import named_like_identifier
from pybridge.errors import DataError, Notice
from pybridge.files import PathLike
from pybridge.io.codebook_file import load_codebook
from pybridge.io.formats.value_labels import as_codes, labelled, unanswered, without
from pybridge.io.statements import Statement, joined
from pybridge.text import listed


def declare(
    data: pd.DataFrame,
    *,
    codebook: PathLike | None = None,
    missing: Missing = None,
    real: Values = None,
    types: Values = None,
    labels: Mapping[str, str] | None = None,
    independent: bool | None = None,
) -> pd.DataFrame:
    """A cleaned copy of `data` that remembers what you say about its columns.

    codebook: a file from `pb.codebook`, or a REDCap data dictionary. The other arguments win.
    missing: {column: values} that stand for a missing value, such as {"bmi": [-99]}; or a list
        of values, for every column but the identifiers. In a dict, "*" is every column.
    real: {column: values} that are real although they look like such codes.
    types: {column: "continuous", "binary", "nominal", "ordinal", "identifier", "date" or "text"},
        or the levels of an ordinal column from lowest to highest.
    labels: {column: the wording for reports}.
    independent: each row is a patient of its own, although an identifier repeats.
    """
    data = with_text_names(data)
    said = Statement.of(data.columns, missing, real, types, labels, independent)
    book = load_codebook(codebook) if codebook else Statement()
    return declared(data, None, book, said)


def declared(
    data: pd.DataFrame, dialect: Dialect | None, book: Statement, said: Statement
) -> pd.DataFrame:
    known = Declarations.of(data).given(codebook=book.source, **said.options())
    data = data.copy(deep=False)
    data.attrs = {}  # pandas would copy them for every column taken.
    stated = book.about(data).overruled_by(said)
    columns = {name: _as_stated(name, column, known, stated) for name, column in data.items()}
    known = replace(
        known,
        types=known.types | stated.types,
        real=known.real | stated.real,
        labels=known.labels | stated.labels,
        codes=known.codes
        | {n: _relabelled(known.codes.get(n, {}), c) for n, c in stated.codes.items()},
        independent=known.independent if stated.independent is None else stated.independent,
    )
    absent = _absent(columns, known, stated)
    missing = joined(known.missing, stated.missing)
    cleaned, notices, merged = clean(columns, known, absent, dialect)
    notices += [
        Notice(
            "unused_missing_code",
            f"No cell of '{name}' is {listed(values)}, which was declared missing.",
            "",
            (name,),
        )
        for name, values in said.missing.items()
        if name in absent and cleaned[name].count() == _filled(columns[name], absent[name])
    ]
    for name, words in known.codes.items():
        if name in cleaned and not _is_factor(cleaned[name]):
            kind = known.types.get(name)
            if codes := unanswered(cleaned[name], words, kind, known.real.get(name, [])):
                cleaned[name] = without(cleaned[name], codes, words)
                missing = joined(missing, {name: codes})
                notices.append(_unanswered_notice(name, codes, words))
            cleaned[name] = labelled(cleaned[name], words, kind)
    for name, levels in stated.levels.items():
        ordered = known.types.get(name) == "ordinal"
        cleaned[name] = _in_order(cleaned[name], name, levels, ordered, absent.get(name, []))
    for name, kind in stated.types.items():
        if kind in ("nominal", "ordinal") and _is_factor(cleaned[name]):
            cleaned[name] = cleaned[name].cat.set_categories(
                cleaned[name].cat.categories, ordered=kind == "ordinal"
            )
    known = replace(known, missing=missing, merged=known.merged | merged)
    frame = pd.DataFrame(cleaned, index=data.index, copy=False)
    return known.noting([*stated.notices, *notices]).attached_to(frame)


def _relabelled(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """The new labels in their order, then the old ones of other codes."""
    return new | {code: label for code, label in old.items() if code not in new}


def _is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _as_stated(name: str, column: pd.Series, known: Declarations, stated: Statement) -> pd.Series:
    """A factor goes back to its codes or its text, if it is to be numbers or get new labels."""
    if not _is_factor(column) or not (
        name in stated.codes or stated.types.get(name) == "continuous"
    ):
        return column
    if name in known.codes:
        return as_codes(column, known.codes[name])
    return column.astype(object).map(spell, na_action="ignore").astype("str")


def _absent(names: Iterable[str], known: Declarations, stated: Statement) -> dict[str, list[str]]:
    """For each column, the values declared missing, both as codes and as their labels."""
    absent = {}
    for name in names:
        values = list(stated.missing.get(name, []))
        if known.types.get(name) != "identifier" and not named_like_identifier(name):
            real = known.real.get(name, [])
            values += [code for code in stated.missing.get(EVERY_COLUMN, []) if code not in real]
        folded = {value.casefold() for value in values}
        for code, label in known.codes.get(name, {}).items():
            if folded & {code.casefold(), label.casefold()}:
                values += [code, label]
        if values:
            absent[name] = list(dict.fromkeys(values))
    return absent


def _unanswered_notice(name: str, codes: list[str], labels: Mapping[str, str]) -> Notice:
    shown = listed((f"{code} ('{labels[code]}')" for code in codes), quote="")
    return Notice(
        "labelled_missing",
        f"In '{name}', {shown} was read as missing, as the label says.",
        f'To keep it: --real "{name}={",".join(codes)}" (real= in pb.read).',
        (name,),
    )


def _filled(column: pd.Series, absent: list[str]) -> int:
    """The cells that hold something, if only one of the values declared missing."""
    if (text := as_text(column)) is None:
        return int(column.count())
    cells = Cells(text, absent)
    return int(cells.counts[cells.content | cells.declared].sum())


def _in_order(
    column: pd.Series, name: str, levels: list[str], ordered: bool, absent: list[str]
) -> pd.Series:
    words = column.astype(object).map(spell, na_action="ignore")
    if unlisted := sorted(set(words.dropna()) - set(levels)):
        raise DataError(f"The order given for '{name}' lacks {listed(unlisted)}.")
    kept = [level for level in dict.fromkeys(levels) if level not in absent]
    return words.astype(pd.CategoricalDtype(kept, ordered))
