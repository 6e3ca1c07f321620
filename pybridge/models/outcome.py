"""An outcome's family, and which of its values is the event."""

from __future__ import annotations

import numpy as np

from pybridge.data.table import Table
from pybridge.errors import DataError, Notice
from pybridge.families import family_named
from pybridge.formula.events import event_indicator, require_plausible_event
from pybridge.formula.formula import Formula
from pybridge.numerics.families import (
    BINOMIAL,
    CATEGORIES,
    COUNTS,
    COX,
    GAUSSIAN,
    PROPORTIONS,
    ExponentialFamily,
    Family,
)
from pybridge.numerics.linalg import Array

_FAMILY_OF_PAIR = {"Surv": COX, "cbind": BINOMIAL}


def family_for(formula: Formula, table: Table, named: str | Family | None) -> Family:
    seen = _seen(formula, table)
    label = formula.response[-1].label
    if not seen.size:
        raise DataError(f"The outcome '{label}' has no observed values.")
    implied = _FAMILY_OF_PAIR.get(formula.pair or "")
    family = family_named(named or implied or (BINOMIAL if _is_two_valued(seen) else GAUSSIAN))
    if (implied or family is COX) and family is not implied:
        raise DataError(
            f"The {family} family does not go with the outcome {formula.outcome_label}."
        )
    if seen.min() == seen.max() and not formula.pair:
        raise DataError(f"The outcome '{label}' has only one value, so there is nothing to model.")
    return family


def event_for(
    formula: Formula, table: Table, family: Family, event: object
) -> tuple[float | None, tuple[Notice, ...]]:
    """The value that counts as 1; or None, for an outcome that is modelled as it stands."""
    outcome = formula.response[-1]
    if not _has_event(formula, table, family):
        if event is not None:
            raise DataError(
                f"'{outcome.label}' is not modelled as two-valued, so it has no event to choose."
            )
        _require_suitable(formula, table, family)
        return None, ()
    observed = outcome.values(table.observed)[0]
    if family is COX and event is None:
        require_plausible_event(outcome, observed)
    indicator, value, notices = event_indicator(outcome, observed, event)
    if family is COX and not np.nansum(indicator):
        raise DataError(f"'{outcome.label}' has no events, so there is nothing to model.")
    return value, tuple(notices)


def _seen(formula: Formula, table: Table) -> Array:
    values = formula.response[-1].values(table.observed)[0]
    return values[~np.isnan(values)]


def _is_two_valued(seen: Array) -> bool:
    return bool(((seen == seen.min()) | (seen == seen.max())).all())


def _has_event(formula: Formula, table: Table, family: Family) -> bool:
    if formula.pair or not isinstance(family, ExponentialFamily):
        return family is COX
    seen = _seen(formula, table)
    if not _is_two_valued(seen):
        return False
    proportions = PROPORTIONS.hold(seen) and not COUNTS.hold(seen)
    return bool(formula.response[0].levels) or (family is BINOMIAL and not proportions)


def _require_suitable(formula: Formula, table: Table, family: Family) -> None:
    outcome = formula.response[-1]
    if outcome.levels and family.outcomes != CATEGORIES:
        raise DataError(
            f"The outcome '{outcome.label}' has {len(outcome.levels)} levels. Make it "
            "two-valued, or fit it with the family ordinal or multinomial."
        )
    seen = _seen(formula, table)
    if not formula.pair and not family.outcomes.hold(seen):
        raise DataError(
            f"The {family} family needs {family.outcomes.words}, but '{outcome.label}' runs from "
            f"{seen.min():g} to {seen.max():g}."
        )
