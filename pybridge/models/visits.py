"""Which visits of long data an analysis is about."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.panel import visits_of
from pybridge.errors import Notice
from pybridge.formula.formula import parse_formula
from pybridge.limits import MAX_VISITS
from pybridge.models.repeated import Repeated
from pybridge.text import listed


def analysed_table(formula: str, data: pd.DataFrame, model: Repeated | None) -> Table:
    return measured_visits(formula, Table(data), model)


def measured_visits(formula: str, table: Table, model: Repeated | None) -> Table:
    """Without the first and last visits at which nobody has the outcome.

    A change from baseline is blank at baseline: that is no missing value, and nothing to impute.
    """
    if not isinstance(model, Repeated) or model.time is None:
        return table
    measured = parse_formula(formula, table).measured
    if not measured or not table[measured[0]].missing_rows.size:
        return table
    _, visit, names = visits_of(table, model.id, model.time)
    seen = visit[~table[measured[0]].missing]
    if not seen.size or len(names) > MAX_VISITS:
        return table
    kept = (seen.min() <= visit) & (visit <= seen.max())
    if kept.all():
        return table
    blank = listed((names[j] for j in np.unique(visit[~kept])), quote="")
    fact = f"Nobody has '{measured[0]}' at {model.time} {blank}, so those rows are left out."
    return Table(table.declarations.noting([Notice("visit_without_outcome", fact)]).attached_to(table.frame[kept]))
