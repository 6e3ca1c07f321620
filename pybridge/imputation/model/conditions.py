"""Values that apply only under a condition, such as packs a day for smokers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.errors import DataError, require_known
from pybridge.formula.expression import Expression, Lookup
from pybridge.imputation.engine.chains import Chains, Streams
from pybridge.numerics.linalg import Array


@dataclass(frozen=True, eq=False)
class Condition:
    column: str
    test: Expression
    otherwise: float
    """The value where the test fails; NaN leaves the cell empty."""

    @staticmethod
    def parse(table: Table, name: str, text: str, otherwise: Any) -> Condition:
        """With no `otherwise`, the one value that the data hold where the test fails, if any."""
        column = table[name]
        test = Expression.parse(text, table)
        holds = test.values(table.observed)[0]
        if name in test.columns or not np.isin(holds[~np.isnan(holds)], (0, 1)).all():
            raise DataError(
                f"The condition for '{name}' must be true or false, and about other columns."
            )
        if otherwise is None:
            seen = column.values[(holds == 0) & ~column.missing]
            constant = len(seen) > 1 and not np.ptp(seen)  # A lone value may be a stray.
            return Condition(name, test, seen[0] if constant else np.nan)
        if column.levels:
            require_known(spell(otherwise), column.levels, f"level of '{name}' called")
            return Condition(name, test, column.levels.index(spell(otherwise)))
        try:
            return Condition(name, test, float(otherwise))
        except ValueError:
            raise DataError(f"'{name}' is numeric, so '{otherwise}' cannot fill it.") from None

    def known_to_hold(self, table: Table) -> Array:
        return self.test.values(table.observed)[0] == 1

    def applied(self, chains: Chains) -> Array:
        """The column's holes: the drawn value where the test now holds."""
        missing_rows = chains.layout.columns[self.column].missing_rows
        holds = self.test.values(partial(chains.values, rows=missing_rows)) == 1
        return np.where(holds, chains.state.drawn[self.column], self.otherwise)

    def implied(self, table: Table) -> Array:
        """The truth of the test that each observed value shows, or NaN.

        Someone who reports two packs a day is a smoker; someone who reports none is not, unless
        the data hold such smokers.
        """
        answers = table[self.column].values
        known = self.test.values(table.observed)[0]
        implied = np.where(np.isnan(answers), np.nan, answers != self.otherwise)
        for truth in (0, 1):
            if ((implied == truth) & (known == 1 - truth)).any():
                implied[implied == truth] = np.nan
        return implied

    def uphold(self, chains: Chains, name: str, values: Array) -> Array:
        """New values for `name`, a column of the test, that do not contradict an observed value."""
        table = chains.layout.table
        current = partial(chains.values, rows=table[name].missing_rows)
        return self.agreeing(table, name, values, current, chains.random)

    def agreeing(
        self, table: Table, name: str, values: Array, current: Lookup, random: Streams
    ) -> Array:
        """As `uphold`. `current` gives any column in the rows of the holes of `name`."""
        missing_rows = table[name].missing_rows
        known = self.test.values(table.observed)[0]
        implied = self.implied(table)[missing_rows]
        holds = self.test.values(lambda part: values if part == name else current(part))
        for truth in (0, 1):
            donors = table[name].values[(known == truth) & ~table[name].missing]
            if donors.size:
                redrawn = donors[random.integers(len(donors), len(missing_rows))]
                values = np.where((implied == truth) & (holds != truth), redrawn, values)
        return values
