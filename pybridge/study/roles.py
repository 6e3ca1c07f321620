"""Which column plays which part in a study, and the outcome's family."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pybridge.data.columns import UNMODELLED, Column
from pybridge.data.declarations import as_names
from pybridge.data.table import Table, empty_rows_notice
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, require_known
from pybridge.families import family_named
from pybridge.formula.formula import Formula, parse_response
from pybridge.formula.syntax import Token, tokenise
from pybridge.models.regression import Regression
from pybridge.numerics.families import POISSON, ExponentialFamily
from pybridge.relations.derivation import set_aside_redundant
from pybridge.study.settings import Settings
from pybridge.text import listed

# A Poisson count has skew 1/√mean and SD √mean; a symmetric score that reaches 0 has about no skew.
_COUNT_SKEW = 0.5  # times Poisson's
_COUNT_SD = 0.8


class Roles(NamedTuple):
    table: Table
    """Without its empty rows."""
    response: Formula
    candidates: list[str]
    auxiliary: list[str]
    notices: list[Notice]


def assign_roles(table: Table, settings: Settings) -> Roles:
    outcome = settings.outcome
    survival = outcome.startswith("Surv(") and outcome not in table.names
    tokens = tokenise(outcome, table.names) if survival else [Token("name", outcome)]
    outcomes = [token.text for token in tokens if token.kind == "name"]
    required = [*outcomes, *settings.keep]
    named = _named(table, settings, outcomes)
    offered = None if settings.candidates is None else named
    table.columns(name for name in offered or table.names if name not in settings.exclude)
    table.take_as_measurements(name for name in named if name not in settings.exclude)
    for column in table.columns(required):
        if not column.modelled and not (survival and column.kind == "constant"):
            kind = UNMODELLED[column.kind]
            raise DataError(f"'{column.name}' is {kind}, so it cannot be modelled.")
    names, notices = table.choose(offered, settings.exclude)
    notices += table.take_as_categories(name for name in names if name not in outcomes)
    kept = set_aside_redundant(table, names, protect=required)
    if lost := [name for name in required if name in names and name not in kept.names]:
        raise DataError(
            f"{listed(lost)} follows exactly from the outcome or the other kept columns. Keep "
            "fewer."
        )
    auxiliary = [name for name in kept.names if name in settings.auxiliary]
    candidates = [name for name in kept.names if name not in auxiliary and name not in outcomes]
    if not candidates:
        reasons = " ".join(notice.fact for notice in notices + kept.notices)
        raise DataError(f"There is no usable candidate. {reasons}")
    empty = kept.table.empty_rows(kept.names)
    table = kept.table.take(np.flatnonzero(~empty)) if empty.any() else kept.table
    notices += StudyDesign(table).clustering_notices() + kept.notices
    notices += empty_rows_notice(int(empty.sum()))
    return Roles(table, parse_response(tokens, table), candidates, auxiliary, notices)


def _named(table: Table, settings: Settings, outcomes: list[str]) -> list[str]:
    """The columns that were given a role. None may have two."""
    members = {
        "the outcome": outcomes,
        "auxiliary": settings.auxiliary,
        "excluded": settings.exclude,
        "a candidate": [*settings.keep, *as_names(settings.candidates)],
    }
    roles: dict[str, str] = {}
    for role, names in members.items():
        for name in names:
            require_known(name, table.names, "column")
            if roles.setdefault(name, role) != role:
                raise DataError(f"'{name}' cannot be both {roles[name]} and {role}.")
    return list(roles)


def base_model(table: Table, response: Formula, family: str | None, event: object) -> Regression:
    column = table[response.outcomes[0]]
    beyond_glm = family is not None and not isinstance(family_named(family), ExponentialFamily)
    if (not response.pair and column.width > 1) or beyond_glm:
        raise DataError(
            f"analyze takes a binary, continuous, count or survival outcome. For '{column.name}', "
            "make it two-valued, or use impute and then fit."
        )
    counts = family is None and not response.pair and _looks_like_a_count(column)
    chosen = POISSON if counts else family
    return Regression.parse(response, StudyDesign(table), family=chosen, event=event)


def _looks_like_a_count(column: Column) -> bool:
    y = column.values[~column.missing]
    if column.kind != "continuous" or (y != np.rint(y)).any() or not 0 <= y.min() <= 1:
        return False
    skew = np.mean((y - y.mean()) ** 3) / y.std() ** 3
    return skew > _COUNT_SKEW / np.sqrt(y.mean()) and y.std() > _COUNT_SD * np.sqrt(y.mean())
