"""Applying what the user, the codebook and the file say about the columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from pybridge.data.cells import Cells
from pybridge.data.cleaning import Dialect, as_text, clean, with_text_names
from pybridge.data.declarations import (
    EVERY_COLUMN,
    Declarations,
    Missing,
    Values,
    as_names,
    is_factor,
    spell_cells,
)
from pybridge.data.identifiers import named_like_identifier
from pybridge.errors import DataError, Notice
from pybridge.files import PathLike
from pybridge.io.codebook_file import load_codebook
from pybridge.io.formats.value_labels import as_codes, labelled, unanswered, without
from pybridge.io.statements import Statement, merged_values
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

    >>> import pandas as pd
    >>> data = pd.DataFrame({"bmi": [24.5, -99, 31.2], "pain": ["mild", "none", "severe"]})
    >>> data = pb.declare(data, missing={"bmi": [-99]}, types={"pain": ["none", "mild", "severe"]})
    >>> data["bmi"].tolist(), data["pain"].min()
    ([24.5, nan, 31.2], 'none')
    """
    data = with_text_names(data)
    arguments = Statement.of(data.columns, missing, real, types, labels, independent)
    return declared(data, None, load_codebook(codebook), arguments)


def declared(
    data: pd.DataFrame, dialect: Dialect | None, codebook: Statement, arguments: Statement
) -> pd.DataFrame:
    earlier = Declarations.of(data).given(codebook=codebook.source, **arguments.options())
    data = pd.DataFrame(data)  # without the declarations, which pandas copies for each column
    stated = codebook.about(data).overruled_by(arguments)
    columns = {name: _as_stated(name, column, earlier, stated) for name, column in data.items()}
    declarations = _updated(earlier, stated)
    absent = _absent(columns, declarations, stated)
    cleaned, notices, merged = clean(columns, declarations, absent, dialect)
    for name, values in arguments.missing.items():
        if name in absent and cleaned[name].count() == _filled(columns[name], absent[name]):
            fact = f"No cell of '{name}' is {listed(values)}, which was declared missing."
            notices.append(Notice("unused_missing_code", fact, "", (name,)))
    declarations = replace(declarations, merged=declarations.merged | merged).noting(notices)
    declarations = _apply_value_labels(cleaned, declarations)
    for name, levels in stated.levels.items():
        ordered = declarations.types.get(name) == "ordinal"
        cleaned[name] = _in_order(cleaned[name], name, levels, ordered, absent.get(name, []))
    for name, kind in stated.types.items():
        if kind == "ordinal" and is_factor(cleaned[name]):
            cleaned[name] = cleaned[name].cat.as_ordered()
        elif kind == "nominal" and is_factor(cleaned[name]):
            cleaned[name] = cleaned[name].cat.as_unordered()
    return declarations.attached_to(pd.DataFrame(cleaned, index=data.index, copy=False))


def _updated(earlier: Declarations, stated: Statement) -> Declarations:
    codes = dict(earlier.codes)
    for name, labels in stated.codes.items():  # The new labels in their order, then the others.
        codes[name] = labels | codes.get(name, {}) | labels
    return replace(
        earlier.noting(stated.notices),
        types=earlier.types | stated.types,
        real=earlier.real | stated.real,
        labels=earlier.labels | stated.labels,
        codes=codes,
        missing=merged_values(earlier.missing, stated.missing),
        independent=earlier.independent if stated.independent is None else stated.independent,
    )


def _apply_value_labels(columns: dict[str, pd.Series], declarations: Declarations) -> Declarations:
    """Label the codes in `columns`, in place. Those that a label calls missing are declared so."""
    missing = {}
    notices = []
    for name, labels in declarations.codes.items():
        if name not in columns or is_factor(columns[name]):
            continue
        kind = declarations.types.get(name)
        if codes := unanswered(columns[name], labels, kind, declarations.real.get(name, [])):
            columns[name] = without(columns[name], codes, labels)
            missing[name] = codes
            shown = listed((f"{code} ('{labels[code]}')" for code in codes), quote="")
            fact = f"In '{name}', {shown} was read as missing, as the label says."
            remedy = f'To keep it: --real "{name}={",".join(codes)}" (real= in pb.read).'
            notices.append(Notice("labelled_missing", fact, remedy, (name,)))
        columns[name] = labelled(columns[name], labels, kind)
    missing = merged_values(declarations.missing, missing)
    return replace(declarations, missing=missing).noting(notices)


def _as_stated(name: str, column: pd.Series, earlier: Declarations, stated: Statement) -> pd.Series:
    """A factor goes back to its codes or its text, if it is to be numbers or get new labels."""
    restated = name in stated.codes or stated.types.get(name) == "continuous"
    if not (restated and is_factor(column)):
        return column
    if name in earlier.codes:
        return as_codes(column, earlier.codes[name])
    return spell_cells(column).astype("str")


def _absent(
    names: Iterable[str], declarations: Declarations, stated: Statement
) -> dict[str, list[str]]:
    """For each column, the values declared missing, both as codes and as their labels."""
    absent = {}
    for name in names:
        values = list(stated.missing.get(name, []))
        if declarations.types.get(name) != "identifier" and not named_like_identifier(name):
            real = declarations.real.get(name, [])
            values += [code for code in stated.missing.get(EVERY_COLUMN, []) if code not in real]
        folded = {value.casefold() for value in values}
        for code, label in declarations.codes.get(name, {}).items():
            if folded & {code.casefold(), label.casefold()}:
                values += [code, label]
        if values:
            absent[name] = as_names(values)
    return absent


def _filled(column: pd.Series, absent: list[str]) -> int:
    """The cells that hold something, if only one of the values declared missing."""
    if (text := as_text(column)) is None:
        return int(column.count())
    cells = Cells(text, absent)
    return int(cells.counts[cells.content | cells.declared].sum())


def _in_order(
    column: pd.Series, name: str, levels: list[str], ordered: bool, absent: list[str]
) -> pd.Series:
    words = spell_cells(column)
    if unlisted := sorted(set(words.dropna()) - set(levels)):
        raise DataError(f"The order given for '{name}' lacks {listed(unlisted)}.")
    kept = [level for level in dict.fromkeys(levels) if level not in absent]
    return words.astype(pd.CategoricalDtype(kept, ordered))
