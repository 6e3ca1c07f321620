"""Chained equations for one group of rows: from a specification to steps, and one sweep."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError
from pybridge.imputation.chains import Chains, State
from pybridge.imputation.compatible import Compatible
from pybridge.imputation.joint_normal import DataAugmentation
from pybridge.imputation.layout import Layout
from pybridge.imputation.methods import METHODS, PARAMETRIC
from pybridge.imputation.plan import ColumnPlan
from pybridge.imputation.predictors import Chooser
from pybridge.imputation.specification import Specification
from pybridge.imputation.visit import Step, Visit
from pybridge.numerics.linalg import Array

_WORTH_SINGLE = 20_000  # cells in a design


class Sampler:
    def __init__(self, specification: Specification, table: Table, group: str = "") -> None:
        self.specification = spec = specification
        self.table, self.group = table, group
        for column in table.columns(spec.names):
            if column.missing.all():
                raise DataError(
                    f"'{column.name}' has no observed value{group}, so it cannot be imputed there."
                )
        self.layout = Layout(table, spec.names, spec.formula if spec.outcome else None)
        self.targets = [name for name in spec.targets if table[name].holes.size]
        self.targets.sort(key=lambda name: name in spec.conditions)
        self.chooser = Chooser(spec, table)
        self.steps: list[Step] = []
        self.plans: list[ColumnPlan] = []
        joint = [name for name in self.targets if spec.methods[name] == "mvn"]
        jointly = [
            name
            for name in spec.names
            if (name not in spec.wishes.derived and name not in spec.replaced) or name in joint
        ]
        self.joint = DataAugmentation(self.layout, jointly, joint) if joint else None
        self.plans += [ColumnPlan(n, "mvn", tuple(o for o in jointly if o != n)) for n in joint]
        for name in self.targets:
            if name not in joint:
                self._add_steps(name)
        self.large = bool(self.steps) and table.rows * self.layout.width > _WORTH_SINGLE

    def start(self, state: State) -> None:
        """Fill every hole with an observed value drawn at random."""
        for name, column in self.layout.columns.items():
            if column.holes.size:
                low, high = self.specification.bounds.get(name, (-np.inf, np.inf))
                seen = column.values[~column.missing]
                state.cells[name] = seen[state.random.integers(len(seen), len(column.holes))].clip(
                    low, high
                )
                if name in self.specification.conditions:
                    state.drawn[name] = state.cells[name]

    def sweep(self, chains: Chains) -> None:
        spec = self.specification
        if self.joint:
            chains.reset(self.joint(chains))
            self._follow(chains, set(self.joint.targets))
        if self.large:
            chains.choose_precision()
        for step in self.steps:
            name, visit = step.column.name, Visit(chains, step)
            values = self._checked(step.method(visit), visit)
            if step.wanted is not None:
                drawn, values = values, chains.state.cells[name].copy()
                values[:, step.wanted] = drawn
            for condition in spec.conditions.values():
                if name in condition.test.columns:
                    values = condition.uphold(chains, name, values)
            if name in spec.conditions:
                chains.state.drawn[name] = values
                values = spec.conditions[name].applied(chains)
            chains.put(name, values, visit.at_holes)
            self._follow(chains, {name})

    def _follow(self, chains: Chains, changed: set[str]) -> None:
        """Bring up to date the columns that follow from those changed."""
        for name, condition in self.specification.conditions.items():
            if changed.intersection(condition.test.columns) and name in chains.state.drawn:
                chains.put(name, condition.applied(chains))
                changed.add(name)
        for derivation in self.specification.passive:
            name = derivation.target.name
            holes = self.table[name].holes
            if holes.size and changed.intersection(part.name for part in derivation.parts):
                values = derivation.compute(partial(chains.values, rows=holes))
                chains.put(name, np.broadcast_to(values, (chains.count, len(holes))))
                changed.add(name)

    def _step(self, name: str) -> tuple[Step, list[str], dict[str, str]]:
        spec, column = self.specification, self.table[name]
        fitted = ~column.missing & self._applicable(name)
        bounds = spec.bounds.get(name, (-np.inf, np.inf))
        if ((column.values >= bounds[0]) & (column.values <= bounds[1]) & fitted).sum() < 2:
            raise DataError(
                f"'{name}' has too few usable observed values{self.group} to impute from."
            )
        predictors, left_out = self.chooser.choose(name, int(fitted.sum()))
        terms = self.layout.terms(predictors, nonlinear=name == spec.outcome)
        step = Step(column, spec.method_of(name), terms, fitted, bounds=bounds)
        if column.kind != "continuous" and len(step.support) == 1:
            step = replace(step, method=_only_value)
        return step, predictors, left_out

    def _add_steps(self, name: str) -> None:
        spec = self.specification
        step, predictors, left_out = self._step(name)
        details = []
        if name in spec.bounds:
            details.append("between {:g} and {:g}".format(*step.bounds))
        if name in spec.conditions:
            details.append(f"only where {spec.conditions[name].test.label}")
        if name in spec.in_model and spec.methods[name] in PARAMETRIC:
            self.steps.append(replace(step, method=self._compatible(step, predictors)))
            details.append("compatible with the analysis model")
        else:
            self.steps += self._split_for_twins(step, predictors)
        method = spec.methods[name]
        label = method if isinstance(method, str) else getattr(method, "__name__", "custom")
        self.plans.append(ColumnPlan(name, label, tuple(predictors), left_out, ", ".join(details)))

    def _compatible(self, step: Step, predictors: list[str]) -> Compatible:
        spec, name = self.specification, step.column.name
        assert spec.outcome is not None
        covariates = [other for other in spec.in_model if other != spec.outcome]
        terms = self.layout.terms(covariates, nonlinear=True)
        outcome = Step(
            self.table[spec.outcome], METHODS["norm"], terms, self._applicable(spec.outcome)
        )
        if name != spec.outcome:
            terms = self.layout.terms([other for other in covariates if other in predictors])
        following = [
            d.target.name for d in spec.passive if any(p.name in spec.in_model for p in d.parts)
        ]
        auxiliary = [other for other in predictors if other not in [*spec.in_model, *following]]
        own = replace(step, terms=terms, fitted=self._applicable(name))
        return Compatible.of(own, outcome, self.layout.terms(auxiliary)[1:])

    def _split_for_twins(self, step: Step, predictors: list[str]) -> list[Step]:
        """Where a later twin is missing too, draw both as a block: this one without it."""
        name, holes = step.column.name, step.column.holes
        later = self.targets[self.targets.index(name) + 1 :]
        twins = (
            [twin for twin in self.chooser.twins(name) if twin in later and twin in predictors]
            if later
            else []
        )
        if not twins or name in self.specification.conditions or name == self.specification.outcome:
            return [step]
        together = np.logical_and.reduce([self.table[twin].missing[holes] for twin in twins])
        without = self.layout.terms([other for other in predictors if other not in twins])
        parts = [(together, without), (~together, step.terms)]
        return [
            replace(step, wanted=np.flatnonzero(rows), terms=terms)
            for rows, terms in parts
            if rows.any()
        ]

    def _applicable(self, name: str) -> Array:
        condition = self.specification.conditions.get(name)
        return condition.known_to_hold(self.table) if condition else np.ones(self.table.rows, bool)

    def _checked(self, values: Array, visit: Visit) -> Array:
        step = visit.step
        if not callable(self.specification.methods[step.column.name]):
            return values
        values, shape = np.asarray(values, float), visit.at_wanted.shape[::2]
        allowed = np.isfinite(values) & (values >= step.bounds[0]) & (values <= step.bounds[1])
        if step.column.kind != "continuous":
            allowed &= np.isin(values, step.column.support)
        if values.shape != shape or not allowed.all():
            raise ModelError(
                f"The method for '{step.column.name}' must return an array of shape {shape} "
                "(chains, missing rows) holding values that the column can take."
            )
        return values


def _only_value(visit: Visit) -> Array:
    return np.full(visit.at_wanted.shape[::2], visit.step.support[0])
