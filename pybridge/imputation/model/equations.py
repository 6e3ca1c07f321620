"""From a specification to the regressions of a sweep, and the design that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pybridge.data.table import Table
from pybridge.errors import DataError
from pybridge.imputation.engine.bounds import Bounds
from pybridge.imputation.engine.layout import Layout
from pybridge.imputation.engine.scale import Curve, LogScale, scale_of_censored
from pybridge.imputation.engine.visit import Step, Visit
from pybridge.imputation.model.compatible import OutcomeModel
from pybridge.imputation.model.pilot import Pilot, Shape
from pybridge.imputation.model.predictors import Chooser
from pybridge.imputation.model.specification import Specification
from pybridge.imputation.plan import ColumnPlan, Omission
from pybridge.numerics.linalg import Array
from pybridge.text import listed


@dataclass(frozen=True)
class _Equation:
    name: str
    fitted: Array
    predictors: list[str]
    left_out: dict[str, Omission]
    shape: Shape


class Equations:
    """`steps` are compatible where they can be; `direct` ones regress each column on the rest."""

    def __init__(
        self,
        spec: Specification,
        table: Table,
        targets: Sequence[str],
        bounds: Mapping[str, Bounds],
        group: str,
    ) -> None:
        self.spec = spec
        self.table = table
        self.targets = list(targets)
        self.bounds, self.group = bounds, group
        self.formula = spec.substantive.formula if spec.substantive else None
        self.layout = Layout(table, spec.names, self.formula)
        censored = [name for name in targets if spec.methods[name].censored]
        self.scales = {name: self._scale_of_censored(name) for name in censored}
        logs = {name: Curve.of_censored(scale) for name, scale in self.scales.items() if scale}
        pilot = Pilot(self.layout, logs)
        chooser = Chooser(spec, pilot)
        equations = {name: self._equation(name, chooser, pilot) for name in targets}
        self.targets.sort(key=lambda name: any(name in own for own in chooser.echoes.values()))

        # Taken as straight, a skewed covariate's effect would call for ever larger imputations.
        plain = spec.substantive.as_they_stand if spec.substantive else []
        skewed = pilot.skewed([n for n in plain if n in targets and spec.is_compatible(n)])
        shapes = [equation.shape for equation in equations.values()]
        curved = [*skewed, *(name for s in shapes for name in (*s.curved, *s.logged))]
        if curved:
            curves = {name: pilot.curves[name] for name in curved}
            own = [one for name, one in equations.items() if spec.is_compatible(name)]
            squared = {n for one in own for n in one.shape.curved if curves[n].form == "square"}
            flexible = squared.intersection(spec.substantive.covariates if spec.substantive else ())
            self.layout = Layout(table, spec.names, self.formula, curves, flexible)

        self.plans: list[ColumnPlan] = []
        self.direct: list[Step] = []
        self.steps: list[Step] = []
        for name in self.targets:
            self._add_steps(equations[name], chooser)
        self.outcome = self._outcome_model(skewed)

    @property
    def loosening(self) -> list[Step]:
        """The sweep that ends the opening. Only numbers are drawn by proposals, and so need it."""
        numbers = [s for s in self.steps if s.compatible and s.column.kind == "continuous"]
        if not self.outcome or not self.outcome.stand_ins.size:
            return []
        return [self.outcome.loosening(step) for step in numbers]

    def _add_steps(self, equation: _Equation, chooser: Chooser) -> None:
        spec = self.spec
        step = self._direct(equation)
        parts = self._split_for_twins(step, equation, chooser)
        echoed = any(equation.left_out.get(other) is Omission.ECHO for other in spec.analysed)
        fittable = spec.substantive is not None and spec.substantive.can_be_fitted(self.table)
        compatible = fittable and spec.is_compatible(equation.name) and not echoed
        weighed = compatible and step.method is not _only_value
        self.direct += parts
        self.steps += [self._compatible(step, equation)] if weighed else parts
        self.plans.append(self._plan(equation, compatible))

    def _equation(self, name: str, chooser: Chooser, pilot: Pilot) -> _Equation:
        spec = self.spec
        column = self.table[name]
        fitted = ~column.missing & self._applicable(name)
        bounds = self.bounds.get(name, Bounds())
        method = spec.methods[name]
        usable = fitted if method.censored else fitted & bounds.hold(column.values)
        if usable.sum() < 2:
            raise DataError(
                f"'{name}' has too few usable observed values{self.group} to impute from."
            )
        predictors, left_out = chooser.choose(name, fitted)
        shape = Shape()
        plain = spec.substantive.as_they_stand if spec.substantive and name == spec.outcome else []
        if method.shaped:
            terms = self.layout.terms(predictors, nonlinear=name == spec.outcome)
            shape = pilot.shape(name, fitted, terms, predictors, plain)
        elif method.censored:
            logged = pilot.skewed([other for other in predictors if other not in plain])
            shape = Shape(self.scales[name], (), logged) if self.scales[name] else Shape()
            fitted = self._applicable(name)
        return _Equation(name, fitted, predictors, left_out, shape)

    def _scale_of_censored(self, name: str) -> LogScale | None:
        column = self.table[name]
        seen = column.values[~column.missing & self._applicable(name)]
        ends = self.bounds.get(name, Bounds()).take(column.missing_rows)
        low, high = (
            np.broadcast_to(end, column.missing_rows.shape) for end in (ends.low, ends.high)
        )
        if not seen.size or high.min() <= 0:
            return None
        middle = np.median(seen)
        return scale_of_censored(seen, int(np.sum(high < middle)), int(np.sum(low > middle)))

    def _direct(self, equation: _Equation) -> Step:
        name = equation.name
        column = self.table[equation.name]
        draw = self.spec.methods[name].draw
        assert draw is not None
        step = Step(
            column,
            draw,
            self._terms(equation, equation.predictors),
            equation.fitted,
            bounds=self.bounds.get(name, Bounds()),
            scale=equation.shape.scale,
            within=equation.shape.within,
        )
        if column.kind != "continuous" and len(step.support) == 1:
            return replace(step, method=_only_value)
        return step

    def _terms(self, equation: _Equation, predictors: Sequence[str]) -> Array:
        nonlinear = equation.name == self.spec.outcome
        curved, logged = equation.shape.curved, equation.shape.logged
        return self.layout.terms(predictors, curved=curved, logged=logged, nonlinear=nonlinear)

    def _compatible(self, step: Step, equation: _Equation) -> Step:
        """The covariate's own model, which has the formula's terms that do not involve it."""
        spec, layout, name = self.spec, self.layout, equation.name
        assert spec.substantive is not None
        outcomes = {*spec.substantive.stand_ins, *spec.substantive.formula.outcomes}
        # A column computed from covariates would hold this one where it is.
        following = {
            d.target.name
            for d in spec.passive
            if any(part.name in spec.substantive.formula.columns for part in d.parts)
        }
        predictors = [other for other in equation.predictors if other not in outcomes | following]
        extra = np.arange(layout.width)[layout.extra]
        for other in (name, *equation.left_out):
            extra = np.setdiff1d(extra, layout.extra_with(other))
        # The outcome sends imputations into the tails, where a square alone would be a guess.
        arms = [layout.blocks[n].stop - 1 for n in equation.shape.curved if n in layout.flexible]
        terms = np.concatenate([self._terms(equation, predictors), extra, arms]).astype(np.intp)
        return replace(
            step, terms=terms, fitted=self._applicable(name), compatible=True, within=None
        )

    def _outcome_model(self, curved: Sequence[str]) -> OutcomeModel | None:
        model, layout = self.spec.substantive, self.layout
        used = [step.terms for step in self.steps if step.compatible]
        if not model or not used:
            return None
        own = layout.terms(model.covariates, curved=layout.curves, nonlinear=True)
        arms = [layout.blocks[name].stop - 1 for name in layout.flexible]
        auxiliary = np.setdiff1d(np.concatenate(used), [*own, *arms])
        return OutcomeModel(model, layout, self._applicable(model.outcome), auxiliary, curved)

    def _split_for_twins(self, step: Step, equation: _Equation, chooser: Chooser) -> list[Step]:
        """Where a later twin is missing too, draw both as a block: this one without it."""
        name = equation.name
        missing_rows = step.column.missing_rows
        predictors = equation.predictors
        later = self.targets[self.targets.index(name) + 1 :]
        twins = [t for t in chooser.twins(name) if t in later and t in predictors] if later else []
        if not twins or name in self.spec.conditions or name == self.spec.outcome:
            return [step]
        together = np.logical_and.reduce([self.table[twin].missing[missing_rows] for twin in twins])
        without = self._terms(equation, [other for other in predictors if other not in twins])
        parts = [(together, without), (~together, step.terms)]
        return [
            replace(step, wanted=np.flatnonzero(rows), terms=terms)
            for rows, terms in parts
            if rows.any()
        ]

    def _applicable(self, name: str) -> Array:
        condition = self.spec.conditions.get(name)
        return condition.known_to_hold(self.table) if condition else np.ones(self.table.rows, bool)

    def _plan(self, equation: _Equation, compatible: bool) -> ColumnPlan:
        spec = self.spec
        name = equation.name
        details = []
        scale, curved, logged, within = equation.shape
        if scale:
            details.append("on a log scale" if scale.sign > 0 else "on a reflected log scale")
        if logged:
            details.append(f"with {listed(logged, quote='')} logged")
        if curved:
            details.append(f"curved in {listed(curved, quote='')}")
        if within and not compatible:
            details.append(f"donors matched on {within}")
        if name in spec.bounds:
            details.append(spec.bounds[name].label)
        if name in spec.conditions:
            details.append(f"only where {spec.conditions[name].test.label}")
        if compatible:
            details.append("compatible with the analysis model")
        return ColumnPlan(
            name,
            spec.methods[name].name,
            tuple(equation.predictors),
            equation.left_out,
            ", ".join(details),
            compatible=compatible,
            restricted=name in spec.bounds or name in spec.conditions,
        )


def _only_value(visit: Visit) -> Array:
    return np.full(visit.at_wanted.shape[::2], visit.step.support[0])
