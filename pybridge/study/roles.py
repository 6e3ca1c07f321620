"""Which column plays which part in a study, and the outcome's family."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pybridge.data.columns import UNMODELLED
from pybridge.data.declarations import as_names
from pybridge.data.table import Table, empty_rows_notice
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, require_known
from pybridge.families import family_named
from pybridge.formula.formula import Formula, parse_response
from pybridge.formula.syntax import Token, tokenise
from pybridge.models.regression import Regression
from pybridge.numerics.families import ExponentialFamily
from pybridge.relations.derivation import set_aside_redundant
from pybridge.text import listed


def assign_roles(
    table: Table, outcome: str, candidates: Iterable[str] | None, roles: dict[str, list[str]]
) -> tuple[Table, Formula, list[str], list[str], list[Notice]]:
    """The table without its empty rows; the outcome; the usable candidates and auxiliaries."""
    survival = (
        isinstance(outcome, str) and outcome.startswith("Surv(") and outcome not in table.names
    )
    tokens = tokenise(outcome, table.names) if survival else [Token("name", outcome)]
    outcomes = [token.text for token in tokens if token.kind == "name"]
    named = {"the outcome": outcomes, "auxiliary": roles["auxiliary"], "excluded": roles["exclude"]}
    named["a candidate"] = as_names([*roles["keep"], *as_names(candidates)])
    seen: dict[str, str] = {}
    for role, members in named.items():
        for name in members:
            require_known(name, table.names, "column")
            if seen.setdefault(name, role) != role:
                raise DataError(f"'{name}' cannot be both {seen[name]} and {role}.")
    table.columns(
        name
        for name in (table.names if candidates is None else seen)
        if name not in roles["exclude"]
    )
    table.take_as_measurements(name for name, role in seen.items() if role != "excluded")
    for column in table.columns([*outcomes, *roles["keep"]]):
        if not column.modelled and not (survival and column.kind == "constant"):
            raise DataError(
                f"'{column.name}' is {UNMODELLED[column.kind]}, so it cannot be modelled."
            )
    names, notices = table.choose(None if candidates is None else seen, roles["exclude"])
    notices += table.take_as_categories(name for name in names if name not in outcomes)
    kept = set_aside_redundant(table, names, protect=[*outcomes, *roles["keep"]])
    if lost := [
        name for name in [*outcomes, *roles["keep"]] if name in names and name not in kept.names
    ]:
        raise DataError(
            f"{listed(lost)} follows exactly from the outcome or the other kept columns. Keep "
            "fewer."
        )
    helpers = [name for name in kept.names if name in roles["auxiliary"]]
    chosen = [name for name in kept.names if name not in helpers and name not in outcomes]
    if not chosen:
        raise DataError(
            "There is no usable candidate. " + " ".join(n.fact for n in notices + kept.notices)
        )
    empty = kept.table.empty_rows(kept.names)
    table = kept.table.take(np.flatnonzero(~empty)) if empty.any() else kept.table
    notices += (
        StudyDesign(table).clustering_notices() + kept.notices + empty_rows_notice(int(empty.sum()))
    )
    return table, parse_response(tokens, table), chosen, helpers, notices


def base_model(table: Table, response: Formula, family: str | None, event: object) -> Regression:
    column = table[response.outcomes[0]]
    beyond_glm = family is not None and not isinstance(family_named(family), ExponentialFamily)
    if (not response.pair and column.width > 1) or beyond_glm:
        raise DataError(
            f"analyze takes a binary, continuous, count or survival outcome. For '{column.name}', "
            "make it two-valued, or use impute and then fit."
        )
    if family is None and not response.pair and column.kind == "continuous":
        y = column.values[~column.missing]
        skew = np.mean((y - y.mean()) ** 3) / y.std() ** 3
        # A Poisson distribution has skew 1/√mean; a symmetric score that reaches 0 has about none.
        if (
            (y == np.rint(y)).all()
            and 0 <= y.min() <= 1
            and skew > 0.5 / np.sqrt(y.mean())
            and y.std() > 0.8 * np.sqrt(y.mean())
        ):
            family = "poisson"
    return Regression.parse(response, StudyDesign(table), family=family, event=event)
