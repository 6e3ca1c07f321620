"""What an outcome was at baseline, which the first visit of long data need not be."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np

from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.errors import DataError
from pybridge.formula.formula import Formula
from pybridge.numerics.linalg import Array

_NAMES = ("0", "baseline", "base", "bl", "pre")
_ROUNDING = 1e-5  # SDs


@dataclass(frozen=True)
class Baseline:
    """A number or a column. With neither, it is the value at the first visit."""

    outcome: str
    source: float | str | None = None
    evident: bool = True
    """False where nothing shows that the first visit was at baseline."""

    @staticmethod
    def stated(outcome: str, given: object, panel: Panel) -> Baseline:
        if panel.table[outcome].levels:
            raise DataError(f"baseline goes with a numeric outcome, which '{outcome}' is not.")
        if isinstance(given, Real):
            return Baseline(outcome, float(given))
        if isinstance(given, str) and panel.table[given].numeric and given in panel.by_subject:
            return Baseline(outcome, given)
        raise DataError("baseline is a number, or a column of numbers with one for each subject.")

    def values(self, table: Table) -> Array:
        source = self.source
        return table[source].values if isinstance(source, str) else np.full(table.rows, source)


def find_baseline(panel: Panel, formula: Formula, given: object = None) -> Baseline:
    """From the first visit's name, or from an exact relation such as change = score - base."""
    table = panel.table
    outcome = min(formula.outcomes, key=lambda name: name in panel.by_subject)
    if given is not None:
        return Baseline.stated(outcome, given, panel)
    first = panel.visits[0].casefold()
    if first in _NAMES or first.endswith(" 0"):
        return Baseline(outcome)
    if fixed := [name for name in formula.outcomes if name in panel.by_subject]:
        return Baseline(outcome, fixed[0]) if len(fixed) == 1 else Baseline(outcome, evident=False)
    y = table[outcome].values
    numbers = {
        name: table.frame[name].to_numpy(float, na_value=np.nan)
        for name in table.names
        if table.frame[name].dtype.kind in "iuf" and name not in (outcome, panel.id, panel.time)
    }
    repeated = [values for name, values in numbers.items() if name not in panel.by_subject]
    for name in (name for name in numbers if name in panel.by_subject):
        level = numbers[name]
        if _equal(y[panel.visit == 0], level[panel.visit == 0]):
            return Baseline(outcome)
        if any(_equal(y, other - level) for other in repeated):
            return Baseline(outcome, 0.0)
        if any(_equal(y, level + other) for other in repeated):
            return Baseline(outcome, name)
    return Baseline(outcome, evident=False)


def _equal(first: Array, second: Array) -> bool:
    both = ~np.isnan(first + second)
    if not both.any() or np.ptp(first[both]) == 0:
        return False
    return np.allclose(first[both], second[both], atol=_ROUNDING * np.nanstd(first))
