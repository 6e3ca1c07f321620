"""Chained equations for one group of rows: where the chains start, and one sweep."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError
from pybridge.imputation.engine.chains import Chains, State
from pybridge.imputation.engine.visit import Step, Visit
from pybridge.imputation.model.equations import Equations
from pybridge.imputation.model.specification import Specification
from pybridge.imputation.plan import ColumnPlan
from pybridge.imputation.sampling.joint_normal import DataAugmentation
from pybridge.numerics.linalg import Array

_WORTH_SINGLE = 20_000  # cells in a design
_OPENING, _OPENING_IF_CENSORED = 2, 20  # sweeps


class Sampler:
    def __init__(
        self, specification: Specification, table: Table, rows: Array, group: str = ""
    ) -> None:
        """`table` has these `rows` of the specification's."""
        self.specification = spec = specification
        self.table = table
        for column in table.columns(spec.names):
            if column.missing.all():
                raise DataError(
                    f"'{column.name}' has no observed value{group}, so it cannot be imputed there."
                )
        self.bounds = {name: bounds.take(rows) for name, bounds in spec.bounds.items()}
        self.targets = [name for name in spec.targets if table[name].missing_rows.size]
        self.targets.sort(key=lambda name: (name == spec.outcome, name in spec.conditions))
        joint = [name for name in self.targets if spec.methods[name].draw is None]
        chained = [name for name in self.targets if name not in joint]
        self.equations = Equations(spec, table, chained, self.bounds, group)
        self.layout = self.equations.layout
        jointly = [
            name
            for name in spec.names
            if (name not in spec.options.derived and name not in spec.replaced) or name in joint
        ]
        self.joint = DataAugmentation(self.layout, jointly, joint) if joint else None
        self.plans = [ColumnPlan(n, "mvn", tuple(o for o in jointly if o != n)) for n in joint]
        self.plans += self.equations.plans
        self.large = bool(chained) and table.rows * self.layout.width > _WORTH_SINGLE

    def start(self, state: State) -> Chains:
        """Fill every hole with an observed value drawn at random.

        Compatible steps and censored values move slowly from there, so direct sweeps come first.
        """
        for name, column in self.layout.columns.items():
            if column.missing_rows.size:
                seen = column.values[~column.missing]
                state.cells[name] = seen[state.random.integers(len(seen), len(column.missing_rows))]
                if name in self.bounds:
                    bounds = self.bounds[name].take(column.missing_rows)
                    state.cells[name] = state.cells[name].clip(bounds.low, bounds.high)
                if name in self.specification.conditions:
                    state.drawn[name] = state.cells[name]
        chains = Chains(self.layout, state)
        sweeps = min(_OPENING, len(self.targets)) if self.equations.outcome else 0
        if self.specification.censored:
            sweeps = _OPENING_IF_CENSORED
        for left in range(sweeps, 0, -1):
            chains.sweeps_left = left
            self._sweep(chains, self.equations.direct)
        if loosening := self.equations.loosening:
            self._sweep(chains, loosening)
        return chains

    def sweep(self, chains: Chains) -> None:
        self._sweep(chains, self.equations.steps)

    def _sweep(self, chains: Chains, steps: Sequence[Step]) -> None:
        spec, model = self.specification, self.equations.outcome
        if self.joint:
            chains.reset(self.joint(chains))
            self._follow(chains, set(self.joint.targets))
        if self.large:
            chains.choose_precision()
        outcome = model.draw(chains) if model and any(s.compatible for s in steps) else None
        for step in steps:
            name = step.column.name
            visit = outcome.visit(step) if outcome and step.compatible else Visit(chains, step)
            values = self._checked(step.method(visit), visit)
            if step.wanted is not None:
                drawn = values
                values = chains.state.cells[name].copy()
                values[:, step.wanted] = drawn
            for condition in spec.conditions.values():
                if name in condition.test.columns:
                    values = condition.uphold(chains, name, values)
            if name in spec.conditions:
                chains.state.drawn[name] = values
                values = spec.conditions[name].applied(chains)
            chains.put(name, values, visit.at_missing)
            self._follow(chains, {name})

    def _follow(self, chains: Chains, changed: set[str]) -> None:
        """Bring up to date the columns that follow from those changed."""
        for name, condition in self.specification.conditions.items():
            if changed.intersection(condition.test.columns) and name in chains.state.drawn:
                chains.put(name, condition.applied(chains))
                changed.add(name)
        for derivation in self.specification.passive:
            name = derivation.target.name
            missing_rows = self.table[name].missing_rows
            if missing_rows.size and changed.intersection(part.name for part in derivation.parts):
                values = derivation.compute(partial(chains.values, rows=missing_rows))
                chains.put(name, np.broadcast_to(values, (chains.count, len(missing_rows))))
                changed.add(name)

    def _checked(self, values: Array, visit: Visit) -> Array:
        step = visit.step
        if self.specification.methods[step.column.name].suits:
            return values
        values = np.asarray(values, float)
        shape = visit.at_wanted.shape[::2]
        allowed = np.isfinite(values) & (values >= visit.bounds[0]) & (values <= visit.bounds[1])
        if step.column.kind != "continuous":
            allowed &= np.isin(values, step.column.support)
        if values.shape != shape or not allowed.all():
            raise ModelError(
                f"The method for '{step.column.name}' must return an array of shape {shape} "
                "(chains, missing rows) holding values that the column can take."
            )
        return values
