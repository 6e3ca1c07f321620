"""Codes with labels, as Stata, SPSS, SAS, haven and REDCap keep them."""

from __future__ import annotations

import re
from collections.abc import Mapping

import pandas as pd

from pybridge.data.declarations import numbers_among, spell

_NO_ANSWER = re.compile(
    r"(missing|refus(ed|al)|declined|unknown|don.?t know|do not know|dk|no (answer|response|data)"
    r"|prefer(red)? not|not (known|answered|stated|measured|recorded|done|assessed|asked|reported"
    r"|available|ascertained|collected|tested|obtained|documented|specified|examined))"
    r"( (to (answer|say)|value|data|answer|response))?",
    re.IGNORECASE,
)
_NOT_APPLICABLE = re.compile(r"n/?a|(not |in)applicable|does not apply|skipped", re.IGNORECASE)


def unanswered(
    column: pd.Series, labels: Mapping[str, str], kind: str | None, real: list[str]
) -> list[str]:
    """The codes in `column` whose label says that there is no value, unless declared `real`.

    Among categories "Not applicable" is an answer, but it is never a measurement.
    """
    present = set(map(spell, column.dropna().unique().tolist()))
    used = {
        code: label
        for code, label in labels.items()
        if present & {code, label} and not {code, label}.intersection(real)
    }
    absent = [code for code, label in used.items() if _says(_NO_ANSWER, label)]
    if _are_categories(present - set(absent), labels, kind):
        return absent
    return absent + [code for code, label in used.items() if _says(_NOT_APPLICABLE, label)]


def without(column: pd.Series, codes: list[str], labels: Mapping[str, str]) -> pd.Series:
    """With these codes missing, be they stored as codes or as their labels."""
    words = {*codes, *(labels[code] for code in codes)}
    values = [value for value in column.dropna().unique().tolist() if spell(value) in words]
    return column.mask(column.isin(values))


def labelled(column: pd.Series, labels: Mapping[str, str], kind: str | None) -> pd.Series:
    """A factor if it is declared one, or every value has a label; otherwise as it is."""
    values = sorted(column.dropna().unique().tolist())
    words = {value: labels.get(spell(value), spell(value)) for value in values}
    if not _are_categories(set(map(spell, values)), labels, kind):
        return column
    levels = list(dict.fromkeys(words.values()))
    if set(levels) <= set(labels.values()):
        levels = [label for label in dict.fromkeys(labels.values()) if label in levels]
    return column.astype(object).map(words).astype(pd.CategoricalDtype(levels, kind == "ordinal"))


def as_codes(column: pd.Series, labels: Mapping[str, str]) -> pd.Series:
    """The codes that a factor was made from. Levels without one stay as they are."""
    codes = {label: code for code, label in reversed(list(labels.items()))}
    words = column.astype(object).map(lambda level: codes.get(level, level), na_action="ignore")
    distinct = list(map(str, words.dropna().unique()))
    return words.astype(float if len(numbers_among(distinct)) == len(distinct) else "str")


def are_quantities(labels: Mapping[str, str]) -> bool:
    """Whether each label is its own number, with one unit at most: 3 is "3 months"."""
    parts = [re.fullmatch(rf"{re.escape(code)}( ?[^\W\d]+|%)?", labels[code]) for code in labels]
    units = {(part[1] or "").strip().removesuffix("s") for part in parts if part}
    return all(parts) and len(units) == 1 and len(numbers_among(labels)) == len(labels)


def _are_categories(codes: set[str], labels: Mapping[str, str], kind: str | None) -> bool:
    if kind is not None:
        return kind in ("binary", "nominal", "ordinal") and bool(codes)
    if not codes or not codes <= {*labels, *labels.values()}:
        return False
    return not are_quantities({code: labels.get(code, "") for code in codes})


def _says(pattern: re.Pattern[str], label: str) -> bool:
    """Also with its code before it, or as two in one: "9. Refused / don't know"."""
    text = re.sub(r"^\W*-?\d+\W+", "", label).strip(" .()[]")
    parts = re.split(r" ?[/,;] ?| or ", text)
    return bool(pattern.fullmatch(text)) or all(map(pattern.fullmatch, parts))
