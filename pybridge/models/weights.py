"""What kind of weights a regression was given, which decides its standard errors."""

from __future__ import annotations

import numpy as np

from pybridge.data.table import Table
from pybridge.formula.expression import Expression
from pybridge.numerics.families import PROPORTIONS, RATES, Family
from pybridge.numerics.linalg import Array

KINDS = {
    "sampling": "sampling weights, with design-based errors",
    "frequency": "frequency weights: a row stands for that many",
    "precision": "precision weights: a row is the mean of that many, as in R",
}
_LARGE = 100  # people to a row, on average: only a table of counts has so many


def kind_of_weights(weights: Expression, table: Table, y: Array, family: Family) -> str:
    """Weights that cannot be counts of people are sampling weights."""
    values = weights.values(table.observed)[0]
    known = ~np.isnan(values + y)
    values = values[known]
    y = y[known]
    if family.outcomes in (PROPORTIONS, RATES) and not _whole(y):
        # A proportion's trials, or a rate's time at risk.
        counts = _whole(values) or _whole(values * y)
    else:
        counts = _whole(values) and (values.sum() <= _LARGE * len(y) or _tabulated(table, weights))
    return prior_kind(family) if counts else "sampling"


def prior_kind(family: Family) -> str:
    """How R's prior weights act: as frequencies, unless there is a dispersion to estimate."""
    return "precision" if family.free_dispersion else "frequency"


def _whole(values: Array) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=1e-9, atol=1e-9))


def _tabulated(table: Table, weights: Expression) -> bool:
    """In a table of counts each row is another combination of values that all recur."""
    others = table.frame.drop(columns=list(weights.columns), errors="ignore")
    return bool((others.nunique() <= len(others) / 2).all() and not others.duplicated().any())
