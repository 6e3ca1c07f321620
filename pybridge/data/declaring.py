"""Applying what the user says about the columns."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from pybridge.data.cells import Cells
from pybridge.data.cleaning import Dialect, as_text, clean, with_text_names
from pybridge.data.declarations import (
    DECLARABLE,
    Declarations,
    Values,
    by_column,
    how_to,
    spell,
)
from pybridge.errors import DataError, Notice, listed, require_known

_NO_ANSWER = re.compile(
    r"missing|refus|unknown|no answer|not (known|answered|stated)|do(n.t| not) know", re.IGNORECASE
)


def declare(
    data: pd.DataFrame,
    *,
    missing: Values = None,
    real: Values = None,
    types: Values = None,
    labels: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A cleaned copy of `data` that remembers what you say about its columns.

    missing: {column: values} that stand for a missing value, such as {"bmi": [-99]}.
    real: {column: values} that are real although they look like such codes.
    types: {column: "continuous", "binary", "nominal", "ordinal" or "identifier"}, or the
        levels of an ordinal column from lowest to highest.
    labels: {column: the wording for reports}.
    """
    return declared(data, None, missing=missing, real=real, types=types, labels=labels)


def declared(
    data: pd.DataFrame,
    dialect: Dialect | None,
    *,
    missing: Values,
    real: Values,
    types: Values,
    labels: Values,
) -> pd.DataFrame:
    data = with_text_names(data)
    known = Declarations.of(data)
    kinds = by_column(types, data.columns, "types")
    orders = {name: levels for name, levels in kinds.items() if len(levels) > 1}
    for name in kinds.keys() - orders.keys():
        require_known(next(iter(kinds[name]), ""), DECLARABLE, "column type")
    known = replace(
        known,
        types=known.types | {n: "ordinal" if n in orders else k[0] for n, k in kinds.items()},
        real=known.real | by_column(real, data.columns, "real"),
        labels=known.labels
        | {n: t[0] for n, t in by_column(labels, data.columns, "labels").items()},
    )
    absent = by_column(missing, data.columns, "missing")
    known = known.given(
        missing={name: list(values) for name, values in absent.items()},
        real=by_column(real, data.columns, "real"),
        types={name: kind if name in orders else kind[0] for name, kind in kinds.items()},
        labels={name: known.labels[name] for name in labels or {}},
    )
    for name, values in absent.items():
        values += [word for code, word in known.codes.get(name, {}).items() if code in values]
    columns, notices = clean({str(n): c for n, c in data.items()}, known, absent, dialect)
    notices += [
        Notice(f"No cell of '{name}' is {listed(values)}, which was declared missing.", "", (name,))
        for name, values in absent.items()
        if columns[name].count() == _filled(data[name], values)
    ]
    notices += [
        Notice(
            f"In '{name}', '{word}' (code {code}) is a level of its own.",
            f"If it is missing: {how_to('missing', name, code)}.",
            (name,),
        )
        for name, words in known.codes.items()
        if name in columns and not pd.api.types.is_numeric_dtype(columns[name])
        for code, word in words.items()
        if _NO_ANSWER.match(word) and (columns[name] == word).any()
    ]
    for name, levels in orders.items():
        columns[name] = _ordered(columns[name], name, levels)
    return known.noting(notices).attached_to(pd.DataFrame(columns, index=data.index, copy=False))


def _filled(column: pd.Series, absent: list[str]) -> int:
    """The cells that hold something, if only one of the values declared missing."""
    if (text := as_text(column)) is None:
        return int(column.count())
    cells = Cells(text, absent)
    return int(cells.counts[cells.content | cells.declared].sum())


def _ordered(column: pd.Series, name: str, levels: list[str]) -> pd.Series:
    words = column.astype(object).map(spell, na_action="ignore")
    if unlisted := sorted(set(words.dropna()) - set(levels)):
        raise DataError(f"The order given for '{name}' lacks {listed(unlisted)}.")
    return words.astype(pd.CategoricalDtype(list(dict.fromkeys(levels)), ordered=True))
