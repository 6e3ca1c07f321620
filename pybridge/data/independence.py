"""Rows that are not independent patients: stacked imputations, and subjects who repeat."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybridge.data.declarations import Declarations
from pybridge.data.identifiers import (
    FEW,
    named_like_full_name,
    named_like_group,
    named_like_identifier,
    named_like_place,
    named_like_subject,
    named_like_trait,
    named_like_visit,
)
from pybridge.errors import DataError
from pybridge.limits import MAX_VISITS, SMALLEST_GROUP
from pybridge.numerics.linalg import Array

# The imputation's number and the row's, as mice, Stata, SPSS and SAS name them.
STACKS = {
    ".imp": ".id",
    "mi_m": "mi_id",
    "_mi_m": "_mi_id",
    "_mj": "_mi",
    "Imputation_": None,
    "_Imputation_": None,
}
_RESPELT = re.compile(r"x?[._]*(imp|imputation|mi_m|mult)[._]*(n|no|num|number)?_*", re.IGNORECASE)
_REDCAP = ("redcap_repeat_instrument", "redcap_repeat_instance", "redcap_event_name")
_CHANCE_TIES = 20  # so many are expected that finding none is no accident
_CELL_TYPES = {str, int, float, type(None)}
_GLANCE = 200  # rows


def numbers_imputations(name: str) -> bool:
    """By its name alone."""
    return name in STACKS or bool(_RESPELT.fullmatch(str(name)))


def imputation_number(data: pd.DataFrame, declarations: Declarations) -> str | None:
    """The column that numbers several imputations, if the rows are a stack of them."""
    for name in data.columns:
        if name not in declarations.types and numbers_imputations(name):
            sizes = data[name].value_counts()
            # Under any other spelling it must show imputations 1 to m, all of one size.
            numbered = sizes.drop(0, errors="ignore")
            consecutive = set(numbered.index) == set(range(1, len(numbered) + 1))
            regular = consecutive and len(numbered) > 1 and numbered.nunique() == 1
            if regular or (name in STACKS and len(sizes) > 1):
                return name
    return None


def refuse_stack(data: pd.DataFrame, declarations: Declarations) -> None:
    if name := imputation_number(data, declarations):
        raise DataError(
            f"The rows are stacked imputations, numbered by '{name}', so each patient is there "
            "several times. Pool them with `pybridge fit` (pb.from_long in Python), or keep the "
            "rows of the incomplete data alone. If it is an ordinary variable, declare its type."
        )


@dataclass(frozen=True, eq=False)
class Repeats:
    """Subjects with more than one row."""

    column: str
    subject: Array
    """For each row, a code from 0. A row without an id is a subject of its own."""
    cause: str

    @staticmethod
    def of(data: pd.DataFrame, declarations: Declarations, id: str | None = None) -> Repeats | None:
        """By the column `id`, if the user has named it."""
        if declarations.independent:
            return None
        redcap = any(name in data for name in _REDCAP)
        cause = "REDCap's events or repeated instruments" if redcap else "visits or readmissions"
        candidates = [id] if id in data.columns else _subject_columns(data, declarations, redcap)
        for name in candidates:
            subject, distinct = data[name].factorize()
            unknown = subject < 0
            if SMALLEST_GROUP <= len(distinct) < (~unknown).sum():
                subject[unknown] = len(distinct) + np.arange(unknown.sum())
                return Repeats(str(name), subject, cause)
        return None

    def refuse(self, rows: Array | None) -> None:
        """Unless each subject has one of these rows at most."""
        subject = self.subject if rows is None else self.subject[rows]
        if (count := len(np.unique(subject))) < len(subject):
            raise DataError(
                f"'{self.column}' repeats: {len(subject):,} rows belong to {count:,} subjects, as "
                f"with {self.cause}, so they are not independent patients. Give the design "
                f"(--id {self.column} and --time; id=, time= or model= in Python), or keep one row "
                "for each. If the rows are independent, say so: --independent (independent=True "
                "in pb.read or pb.declare)."
            )


def refuse_shared_ids(data: pd.DataFrame, id: str) -> None:
    """If numbering restarts in each centre, one id has several people's sex or age."""
    traits = [name for name in data.columns if named_like_trait(name)]
    places = [name for name in data.columns if named_like_place(name) and name != id]
    for place in places:
        by_id = data.groupby(id, observed=True)
        people = data.groupby([id, place], observed=True)
        # A single row for each would be constant whatever it held.
        if not by_id.ngroups < people.ngroups <= len(data) / 2:
            continue
        for trait in traits:
            if by_id[trait].nunique().max() > 1 and people[trait].nunique().max() == 1:
                raise DataError(
                    f"The same '{id}' is given to different people: it recurs in another "
                    f"'{place}' with another '{trait}'. Make one id from '{place}' and '{id}'."
                )


def _subject_columns(data: pd.DataFrame, declarations: Declarations, redcap: bool) -> list[str]:
    """The columns that could name the subject, by the best evidence that there is."""
    named = [name for name in data.columns if named_like_subject(name)]
    if redcap and not named:
        return [data.columns[0]]
    return [*(named or _finest_identifier(data, declarations.types)), *_once_at_each_visit(data)]


def _finest_identifier(data: pd.DataFrame, types: dict[str, str]) -> list[str]:
    """One, or none. Beside it, a coarser identifier names families or the like."""
    sizes = {}
    for name in data.columns:
        possible = types[name] == "identifier" if name in types else _may_identify(name, data[name])
        if possible and not named_like_group(name):
            sizes[name] = data[name].nunique()
    finest = sorted(sizes, key=sizes.__getitem__)[-1:]
    return [name for name in finest if name in types or sizes[name] > FEW]


def _may_identify(name: str, column: pd.Series) -> bool:
    return named_like_full_name(name) or (named_like_identifier(name) and not _fractional(column))


def _fractional(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.round() != column)[column.notna()].any())


def _once_at_each_visit(data: pd.DataFrame) -> list[str]:
    """Columns whose values repeat, yet never within a visit, where chance would have them do so."""
    found = []
    for time in filter(named_like_visit, data.columns):
        visit, visits = data[time].factorize(use_na_sentinel=False)
        if not 2 <= len(visits) <= MAX_VISITS:
            continue
        same_visit = ((np.bincount(visit) / len(visit)) ** 2).sum()
        for name in _untied_at_a_glance(data, visit):
            codes = data[name].factorize(use_na_sentinel=False)[0]
            sizes = np.bincount(codes)
            expected = same_visit * (sizes * (sizes - 1) / 2).sum()
            if expected > _CHANCE_TIES and pd.Index(codes * len(visits) + visit).is_unique:
                found.append(name)
    return sorted(found, key=lambda name: data[name].dtype.kind == "f")


def _untied_at_a_glance(data: pd.DataFrame, visit: Array) -> Iterator[str]:
    """Spares most columns a pass over every row: those with a tie, or fractions, near the top."""
    visits = visit[:_GLANCE].tolist()
    top = data.head(_GLANCE).astype(object).to_numpy(na_value=None, copy=True)
    for name, cells in zip(data.columns, top.T.tolist(), strict=True):
        if named_like_visit(name) or not set(map(type, cells)) <= _CELL_TYPES:
            continue
        untied = len(set(zip(cells, visits, strict=True))) == len(visits)
        if untied and not any(isinstance(cell, float) and cell % 1 for cell in cells):
            yield name


def positions_in(support: Array, values: Array) -> Array:
    """Values as codes from 0, by their place among the sorted `support`. NaN stays NaN."""
    return np.where(np.isnan(values), np.nan, np.searchsorted(support, values))


def subjects_per_code(codes: Array, subject: Array | None) -> Array:
    """How many subjects have each code from 0. NaN is no code."""
    present = codes >= 0
    kept = codes[present].astype(np.intp)
    if subject is not None:
        kept = np.unique(kept * len(subject) + subject[present]) // len(subject)
    return np.bincount(kept)
