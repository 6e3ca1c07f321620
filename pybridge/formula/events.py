"""Reading a two-valued outcome as events and non-events."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice, require_known
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula
from pybridge.formula.syntax import Literal, Node, call
from pybridge.numerics.linalg import Array
from pybridge.text import listed

_NO_EVENT = re.compile(
    r"(no|not|non|still alive|alive|living|surviv\w+|censor\w*|\w+[ _-]free)([\W_].*)?",
    re.IGNORECASE,
)


def event_indicator(
    outcome: Expression, observed: Array, event: object
) -> tuple[Array, float, list[Notice]]:
    """1 for the event and 0 otherwise; the value that is the event; a notice if that was a choice.

    As in R the event is the second level, or the higher number, unless `event` names it.
    """
    values = np.unique(observed[~np.isnan(observed)])
    if not outcome.levels and np.isin(values, (0, 1)).all():
        values = np.array([0.0, 1.0])
    words = list(map(outcome.word, values))
    if len(values) != 2:
        raise DataError(
            f"'{outcome.label}' must have two values here, but has {listed(words, most=5)}."
        )
    if isinstance(event, bool) and not outcome.levels:
        event = int(event)
    chosen = words[1] if event is None else spell(event)
    chosen = next((word for word in words if word.casefold() == chosen.casefold()), chosen)
    require_known(chosen, words, f"level of '{outcome.label}' called")
    value = values[words.index(chosen)]
    other = words[1 - words.index(chosen)]
    fact = f"The event is {outcome.label} = '{chosen}', against '{other}'."
    remedy = (
        f'For the opposite, give --event "{other}" (event= in Python).' if event is None else ""
    )
    notices = (
        [] if (chosen, other) == ("1", "0") else [Notice("event", fact, remedy, outcome.columns)]
    )
    return np.where(np.isnan(observed), np.nan, observed == value), float(value), notices


def require_plausible_event(status: Expression, observed: Array) -> None:
    """A survival model takes the second level unasked only if it does not read as censoring."""
    levels = [
        status.levels[int(v)] for v in np.unique(observed[~np.isnan(observed)]) if status.levels
    ]
    if len(levels) == 2 and _NO_EVENT.fullmatch(levels[1]):
        raise DataError(
            f"The second level of '{status.label}' is '{levels[1]}', which does not read as an "
            f'event. Name the event, as in --event "{levels[0]}" (event= in Python).'
        )


def is_event(outcome: Expression, value: float) -> Node:
    """The condition that the outcome has this value."""
    word = outcome.word(value)
    level = Literal(word, f'"{word}"') if outcome.levels else Literal(value, word)
    return call("==", outcome.tree if outcome.is_column else call("(", outcome.tree), level)


def with_event(formula: Formula, table: Table, event: object) -> Formula:
    """A survival outcome whose event is not the usual value says so: Surv(t, d == "died")."""
    if formula.pair != "Surv":
        return formula
    time, status = formula.response
    observed = status.values(table.observed)[0]
    if event is None:
        require_plausible_event(status, observed)
        return formula
    usual, value = (event_indicator(status, observed, one)[1] for one in (None, event))
    if value == usual:
        return formula
    return replace(formula, response=(time, Expression(is_event(status, value), table)))


def event_under(outcome: str, formula: Formula, table: Table) -> str | None:
    """The event under which the formula's survival outcome is this one, if it is spelt out."""
    if formula.pair != "Surv" or formula.outcome_label == outcome:
        return None
    status = formula.response[1]
    observed = status.values(table.observed)[0]
    values = np.unique(observed[~np.isnan(observed)])
    if len(values) != 2:
        return None
    first = status.word(values[0])
    return first if with_event(formula, table, first).outcome_label == outcome else None
