"""The user's wishes for an imputation, checked against the data and completed with defaults."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from pybridge.data.columns import UNMODELLED, Column
from pybridge.data.declarations import as_names
from pybridge.data.derivation import Derivation, set_aside_redundant, settle
from pybridge.data.expression import Expression
from pybridge.data.formula import Formula, term_label
from pybridge.data.normal_model import unseen_levels
from pybridge.data.outcome import event_indicator
from pybridge.data.syntax import call, joined, written
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice, listed, require_known
from pybridge.imputation.conditions import Condition
from pybridge.imputation.methods import DEFAULTS, METHODS, PARAMETRIC, SUITS
from pybridge.imputation.plan import COMPUTED
from pybridge.imputation.visit import Method
from pybridge.numerics.cox import nelson_aalen

HAZARD = "(cumulative hazard)"


@dataclass(frozen=True)
class Wishes:
    """The options of `impute` that shape the model."""

    columns: Iterable[str] | None = None
    exclude: Iterable[str] = ()
    method: str | Method | Mapping[str, str | Method] | None = None
    predictors: str | Mapping[str, str | Sequence[str]] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    applies: Mapping[str, str] = field(default_factory=dict)
    otherwise: Mapping[str, Any] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    by: str | Iterable[str] = ()
    formula: Formula | None = None
    unrelated: Mapping[str, set[str]] = field(default_factory=dict)
    """For long data with conditions, the columns that must not predict each column."""


class Specification:
    """`table` has the holes filled that follow exactly; `names` are the columns of the design."""

    def __init__(self, table: Table, wishes: Wishes) -> None:
        self.wishes, self.formula, self.by = wishes, wishes.formula, as_names(wishes.by)
        declared = [_derivation(table, name, text) for name, text in wishes.derived.items()]
        self.conditions = {
            name: Condition.parse(table, name, text, wishes.otherwise.get(name))
            for name, text in wishes.applies.items()
        }
        if stray := set(wishes.otherwise) - set(wishes.applies):
            raise DataError(
                f"{listed(sorted(stray))} has a value for 'otherwise' but no condition."
            )
        self.analysed = self.formula.columns if self.formula else []
        needed = [
            *self.analysed,
            *(part.name for d in declared for part in (d.target, *d.parts)),
            *(name for c in self.conditions.values() for name in (c.column, *c.test.columns)),
        ]
        if clash := [name for name in needed if name in as_names(wishes.exclude)]:
            raise DataError(f"{listed(dict.fromkeys(clash))} is both excluded and needed.")
        table.take_as_measurements(needed)
        columns = None if wishes.columns is None else [*as_names(wishes.columns), *needed]
        names, self.notices = table.choose_some(columns, [*as_names(wishes.exclude), *self.by])
        self.known = [*names, *self.by]

        declared = _in_order(declared)
        free = [name for name in names if name not in wishes.derived]
        kept = set_aside_redundant(settle(table, declared), free, protect=needed)
        self.table, self.notices = kept.table, self.notices + kept.notices
        self.derivations = _in_order([*kept.derivations, *declared])
        self.passive = [d for d in declared if d.target.name in names]
        self.names = [n for n in names if n in kept.names or n in wishes.derived]
        self.targets = [name for name in kept.names if self.table[name].holes.size]
        self.notices += [
            notice
            for notice in unseen_levels(self.table, self.names)
            if notice.columns[0] not in self.conditions
        ]
        self.unused = {
            name: "not asked for"
            if name in as_names(wishes.exclude) or (columns is not None and name not in columns)
            else UNMODELLED[table[name].kind]
            for name in table.names
            if name not in self.known
        }
        self._respect_formula()
        self.methods = self._methods()
        self.bounds = {name: self._bounds(name, pair) for name, pair in wishes.bounds.items()}

    def _respect_formula(self) -> None:
        self.outcome: str | None = None  # set where imputation is compatible with nonlinear terms
        self.in_model: list[str] = []
        self.replaced: dict[str, str] = {}
        self.respected: tuple[str, ...] = ()
        formula = self.formula
        if formula is None:
            return
        if formula.pair == "Surv":
            time, event = (part.values(self.table.observed)[0] for part in formula.response)
            hazard = nelson_aalen(time, event_indicator(formula.response[1], event, None)[0])
            hazard = np.nan_to_num(hazard, nan=float(np.nanmean(hazard)))
            self.table = self.table.with_columns([Column(HAZARD, "continuous", hazard)])
            self.names.append(HAZARD)
            self.analysed.append(HAZARD)
            self.replaced = dict.fromkeys(
                formula.response[0].columns, "the hazard stands in for it"
            )
            self.respected = (formula.outcome_label,)
        terms = tuple(map(term_label, formula.nonlinear))
        response = formula.response[0]
        plain = not formula.pair and response.is_column and response.label in self.names
        if plain and formula.offsets and _could_be_counts(self.table[response.label]):
            # A count's mean is its exposure times the rest, which no sum of columns can follow.
            total = joined("+", [part.tree for part in formula.offsets])
            exposure = Expression(call("exp", total), self.table)
            products = ((*term, exposure) for term in ((), *formula.terms))
            self.formula = formula.with_terms([*formula.terms, *products])
            terms += (f"offset({written(total)})",)
        if terms and plain and self.table[response.label].kind in ("continuous", "binary"):
            self.outcome, self.respected = response.label, terms
            self.in_model = [name for name in formula.columns if name in self.names]

    def _methods(self) -> dict[str, str | Method]:
        wish = self.wishes.method
        given = dict(wish) if isinstance(wish, Mapping) else {}
        for name in given:
            require_known(name, self.table.names, "column")
        methods: dict[str, str | Method] = {}
        for name in self.targets:
            kind = self.table[name].kind
            if kind == "continuous" and self.formula and self.formula.takes_as_factor(name):
                kind = "nominal"
            count = name == self.outcome and is_count(self.table[name])
            usual = (
                "norm"
                if name in self.in_model and kind == "continuous" and not count
                else DEFAULTS[kind]
            )
            method: Any = given.get(
                name, usual if wish is None or isinstance(wish, Mapping) else wish
            )
            if not callable(method):
                require_known(method, SUITS, "method")
                if kind not in SUITS[method] and name in given:
                    raise DataError(
                        f"'{name}' is {kind}, and {method} imputes "
                        f"{listed(SUITS[method], quote='')} columns."
                    )
                method = method if kind in SUITS[method] else usual
            constrained = name in self.wishes.bounds or name in self.conditions
            if method == "mvn" and (constrained or self.outcome):
                raise DataError(
                    f"mvn cannot keep bounds, conditions or nonlinear terms; use norm for '{name}'."
                )
            if name in self.in_model and name != self.outcome and method not in PARAMETRIC:
                raise DataError(
                    f"To respect the formula's nonlinear terms, '{name}' needs a parametric "
                    "method: norm, logreg, polyreg or polr."
                )
            methods[name] = method
        return methods

    def method_of(self, name: str) -> Method:
        method = self.methods[name]
        return METHODS[method] if isinstance(method, str) else method

    def _bounds(self, name: str, pair: Any) -> tuple[float, float]:
        column = self.table[name]
        try:
            low, high = pair
            bounds = (
                -np.inf if low is None else float(low),
                np.inf if high is None else float(high),
            )
        except (TypeError, ValueError):
            raise DataError(
                f"The bounds of '{name}' are two numbers, such as (0, None), not {pair!r}."
            ) from None
        if column.kind != "continuous" or name in self.wishes.derived:
            raise DataError(
                f"Bounds are for continuous columns that are imputed, which '{name}' is not."
            )
        outside = int(((column.values < bounds[0]) | (column.values > bounds[1])).sum())
        if not bounds[0] < bounds[1] or outside == (~column.missing).sum():
            raise DataError(
                f"No observed value of '{name}' lies within the bounds {low} and {high}."
            )
        if outside and name not in self.conditions:
            self.notices.append(
                Notice(
                    f"{outside:,} observed values of '{name}' lie outside its bounds; they were "
                    "kept.",
                    "",
                    (name,),
                )
            )
        return bounds


def is_count(column: Column) -> bool:
    """Whole numbers that pile up at their floor, or trail away from it, wherever that floor is."""
    if not _whole(column):
        return False
    seen = column.values[~column.missing]
    z = (seen - seen.mean()) / seen.std()
    return bool(z.min() > -2 or np.mean(z**3) > 0.3)


def _could_be_counts(column: Column) -> bool:
    return _whole(column) and column.support[0] >= 0


def _whole(column: Column) -> bool:
    return bool((column.support == np.rint(column.support)).all())


def _derivation(table: Table, name: str, text: str) -> Derivation:
    expression = Expression.parse(text, table)
    if table[name].levels or expression.levels:
        raise DataError(f"'{name}' is a factor; only numbers can be derived.")
    parts = tuple(table.columns(expression.columns))
    gaps = np.abs(expression.values(table.observed)[0] - table[name].values)
    if (wrong := gaps > 0.25 * np.nanstd(table[name].values)).sum() > 0.2 * np.isfinite(gaps).sum():
        raise DataError(
            f"'{name}' is far from {expression.label} in {wrong.sum():,} observed rows. Check the "
            "expression and its units."
        )
    return Derivation(table[name], parts, expression.values, COMPUTED + expression.label)


def _in_order(derivations: list[Derivation]) -> list[Derivation]:
    by_name = {derivation.target.name: derivation for derivation in derivations}
    needs = {name: [part.name for part in d.parts] for name, d in by_name.items()}
    try:
        return [
            by_name[name] for name in TopologicalSorter(needs).static_order() if name in by_name
        ]
    except CycleError as error:
        raise DataError(
            f"{listed(dict.fromkeys(error.args[1]))} cannot be derived in a circle."
        ) from None
