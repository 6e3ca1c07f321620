"""The user's options for an imputation, checked against the data and completed with defaults."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from pybridge.data.columns import UNMODELLED, Column
from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.errors import DataError, require_known
from pybridge.formula.events import event_indicator
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula, Term, columns_of
from pybridge.formula.syntax import walk
from pybridge.imputation.engine.bounds import Bounds, detection_limits
from pybridge.imputation.engine.support import is_short_scale
from pybridge.imputation.engine.visit import Draw
from pybridge.imputation.methods import DEFAULTS, METHODS
from pybridge.imputation.methods.method import Method
from pybridge.imputation.methods.negbin import NEGBIN
from pybridge.imputation.methods.norm import MVN, TOBIT
from pybridge.imputation.methods.polr import POLR
from pybridge.imputation.model.conditions import Condition
from pybridge.imputation.model.substantive import HAZARD, Substantive, as_survival, is_whole
from pybridge.imputation.plan import DERIVED, ColumnPlan, Omission
from pybridge.numerics.cox import nelson_aalen
from pybridge.numerics.families import BINOMIAL, COUNTS, Family
from pybridge.relations.bands import band_notice, find_bands
from pybridge.relations.derivation import Derivation, set_aside_redundant, settle
from pybridge.relations.normal_model import unseen_levels
from pybridge.text import listed


@dataclass(frozen=True)
class Options:
    """The options of `impute` that shape the model."""

    columns: Iterable[str] | None = None
    exclude: Iterable[str] = ()
    method: str | Draw | Mapping[str, str | Draw] | None = None
    predictors: str | Mapping[str, str | Sequence[str]] | None = None
    bounds: Mapping[str, Any] = field(default_factory=dict)
    applies: Mapping[str, str] = field(default_factory=dict)
    otherwise: Mapping[str, Any] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    by: str | Iterable[str] = ()
    formula: Formula | None = None
    family: Family | None = None
    protected: Iterable[str] = ()
    """Columns that will be analysed, in a model that the formula does not give."""
    unrelated: Mapping[str, set[str]] = field(default_factory=dict)
    """For long data with conditions, the columns that must not predict each column."""


class Specification:
    """`table` has the holes filled that follow exactly; `names` are the columns of the design."""

    def __init__(self, table: Table, options: Options) -> None:
        self.options = options
        self.formula = options.formula
        self.by = as_names(options.by)
        declared = [_derivation(table, name, text) for name, text in options.derived.items()]
        self.conditions = {
            name: Condition.parse(table, name, text, options.otherwise.get(name))
            for name, text in options.applies.items()
        }
        if stray := set(options.otherwise) - set(options.applies):
            raise DataError(
                f"{listed(sorted(stray))} has a value for 'otherwise' but no condition."
            )
        self.analysed = self.formula.columns if self.formula else []
        ruled = [
            *(part.name for d in declared for part in (d.target, *d.parts)),
            *(name for c in self.conditions.values() for name in (c.column, *c.test.columns)),
        ]
        needed = [*self.analysed, *ruled]
        if clash := [name for name in needed if name in as_names(options.exclude)]:
            raise DataError(f"{listed(dict.fromkeys(clash))} is both excluded and needed.")
        table.take_as_measurements(needed)
        self.bounds = {
            name: Bounds.parse(self._where_it_applies(table, name), name, pair)
            for name, pair in options.bounds.items()
        }
        # A detection limit that is recorded only where it was reached is no variable to impute.
        limits = {
            n
            for n in detection_limits(table, self.bounds)
            if table[n].missing_rows.size and n not in needed
        }
        columns = None if options.columns is None else [*as_names(options.columns), *needed]
        excluded = [*as_names(options.exclude), *limits]
        names, self.notices = table.choose_some(columns, [*excluded, *self.by])
        self.known = [*names, *self.by]

        declared = _in_order(declared)
        free = [name for name in names if name not in options.derived]
        kept = set_aside_redundant(settle(table, declared), free, protect=needed)
        bands = self._bands(kept.table.columns(kept.names), ruled)
        self.table = settle(kept.table, bands)
        self.notices = [*self.notices, *kept.notices, *map(band_notice, bands)]
        wanted = {*self.analysed, *options.protected}
        # Bands that will be analysed need a model of their own, so they come first.
        self.leading_bands = [band for band in bands if band.target.name in wanted]
        bands = [band for band in bands if band not in self.leading_bands]
        self.derivations = _in_order([*kept.derivations, *bands, *declared])
        self.passive = _in_order([*bands, *(d for d in declared if d.target.name in names)])
        self.names = [n for n in names if n in kept.names or n in options.derived]
        banded = {band.target.name for band in bands}
        self.targets = [
            name for name in kept.names if self.table[name].missing_rows.size and name not in banded
        ]
        self.notices += [
            notice
            for notice in unseen_levels(self.table, self.names)
            if notice.columns[0] not in self.conditions
        ]
        self.unused = {
            name: "not asked for"
            if name in excluded or (columns is not None and name not in columns)
            else UNMODELLED[table[name].kind]
            for name in table.names
            if name not in self.known
        }
        self._respect_formula()
        self.methods = self._methods()
        self.respected = self._respected_terms()
        for name in options.bounds:
            if name in options.derived:
                raise DataError(f"'{name}' is derived; give bounds to its parts.")
            values = self._where_it_applies(self.table, name)[name].values
            censored = name in self.methods and self.methods[name].censored
            self.notices += self.bounds[name].notices(name, values, censored)

    def _bands(self, columns: list[Column], ruled: list[str]) -> list[Derivation]:
        """Not of a column for which the user has a rule or a model."""
        options = self.options
        instructed = {*ruled, *options.bounds}
        for by_column in (options.method, options.predictors):
            if isinstance(by_column, Mapping):
                instructed |= by_column.keys()
        return find_bands([column for column in columns if column.name not in instructed], columns)

    def _where_it_applies(self, table: Table, name: str) -> Table:
        """With the column blank elsewhere, as its value there need not keep its bounds."""
        if name not in self.conditions:
            return table
        values = np.where(self.conditions[name].known_to_hold(table), table[name].values, np.nan)
        return table.with_columns([table[name].with_values(values)])

    def _respect_formula(self) -> None:
        self.substantive: Substantive | None = None
        self.replaced: dict[str, Omission] = {}
        self.survival: str | None = None
        formula = self.formula
        if formula is None:
            return
        rate = as_survival(formula, self.options.family, self.table)
        self.formula = formula = rate or formula
        if formula.pair == "Surv":
            time, event = (part.values(self.table.observed)[0] for part in formula.response)
            hazard = nelson_aalen(time, event_indicator(formula.response[1], event, None)[0])
            hazard = np.nan_to_num(hazard, nan=float(np.nanmean(hazard)))
            self.table = self.table.with_columns([Column(HAZARD, "continuous", hazard)])
            self.names.append(HAZARD)
            self.analysed.append(HAZARD)
            self.replaced = dict.fromkeys(formula.response[0].columns, Omission.HAZARD)
            self.survival = formula.outcome_label
        self.substantive = Substantive.of(formula, self.options.family, self.table, self.names)
        if self.substantive:
            outcome = self.table[self.substantive.outcome]
            proportion = self.options.family is BINOMIAL and formula.response[0].is_column
            if proportion and outcome.kind == "continuous":
                self.bounds.setdefault(outcome.name, Bounds(0.0, 1.0, "between 0 and 1"))

    @property
    def outcome(self) -> str | None:
        """The column that is drawn from the analysis model, with the auxiliaries added."""
        model = self.substantive
        return model.outcome if model and model.model != "Cox" else None

    @property
    def censored(self) -> bool:
        return any(method.censored for method in self.methods.values())

    def is_compatible(self, name: str) -> bool:
        """Whether the analysis model's likelihood weighs this column's draws.

        Not if another covariate applies or follows depending on it: the likelihood would hold that
        one at its present value, and so this one too.
        """
        covariates = self.substantive.covariates if self.substantive else []
        leads = [c.test.columns for c in self.conditions.values() if c.column in covariates]
        leads += [
            tuple(p.name for p in d.parts) for d in self.passive if d.target.name in covariates
        ]
        leads += [(b.target.name,) for b in self.leading_bands if b.parts[0].name in covariates]
        free = not any(name in columns for columns in leads)
        return name in covariates and free and self.methods[name].compatible

    def _respected_terms(self) -> dict[Term, tuple[str, ...]]:
        model = self.substantive
        if model is None or self.methods.get(model.outcome) is MVN:
            return {}
        direct = {name for name in self.targets if not self.is_compatible(name)}
        return {t: labels for t, labels in model.labels.items() if direct.isdisjoint(columns_of(t))}

    def _methods(self) -> dict[str, Method]:
        if isinstance(self.options.method, Mapping):
            for name in self.options.method:
                require_known(name, self.table.names, "column")
        methods = {name: self._method(name) for name in self.targets}
        for name, method in methods.items():
            if method.suits:  # The user's own is checked as it runs.
                self._require_suitable(name, method)
        return methods

    def _method(self, name: str) -> Method:
        """One that is asked for all the columns applies to those that it suits."""
        kind, asked = self.table[name].kind, self.options.method
        if kind == "continuous" and self.formula and self.formula.takes_as_factor(name):
            kind = "nominal"
        choice = asked.get(name) if isinstance(asked, Mapping) else asked
        if choice is None:
            return self._usual(name, kind)
        if callable(choice):
            return Method.of_user(choice)
        require_known(choice, METHODS, "method")
        if kind in METHODS[choice].suits:
            return METHODS[choice]
        if isinstance(asked, Mapping):
            suited = listed(METHODS[choice].suits, quote="")
            raise DataError(f"'{name}' is {kind}, and {choice} imputes {suited} columns.")
        return self._usual(name, kind)

    def _usual(self, name: str, kind: str) -> Method:
        if name in self.bounds and self.bounds[name].censored:
            return TOBIT
        column = self.table[name]
        is_count = self.substantive and self.substantive.model == "count" and name == self.outcome
        if is_count and is_whole(column):
            return NEGBIN
        # A residual added to a score of a few steps would spill into its rare ones.
        short = is_short_scale(len(column.support), int((~column.missing).sum()))
        return (
            POLR if kind == "continuous" and short and name not in self.bounds else DEFAULTS[kind]
        )

    def _require_suitable(self, name: str, method: Method) -> None:
        bounds = self.bounds.get(name, Bounds())
        column = self.table[name]
        if method is MVN and (bounds.given or name in self.conditions):
            raise DataError(f"mvn cannot keep bounds or conditions; use norm for '{name}'.")
        if bounds.censored and not method.censored and not bounds.hold(column.values).any():
            raise DataError(
                f"No observed value of '{name}' lies within the bounds, so {method.name} has "
                "nothing to learn from. If its missing values are censored, use tobit."
            )
        if bounds.by_row and method.from_donors:
            raise DataError(
                f"{method.name} cannot keep bounds that are columns; use lrd for '{name}'."
            )
        if method.of_counts and not COUNTS.hold(column.support):
            raise DataError(f"{method.name} imputes counts, which '{name}' is not.")

    def derived_plan(self, derivation: Derivation) -> ColumnPlan:
        definition = derivation.definition
        nodes = [node for term in self.respected for one in term for node in walk(one.tree)]
        return ColumnPlan(
            derivation.target.name,
            DERIVED,
            detail=derivation.description,
            parts=tuple(part.name for part in derivation.parts),
            definition=definition.label if definition else "",
            in_analysis=definition is not None and definition.tree in nodes,
        )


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
    return Derivation(
        table[name], parts, expression.values, f"computed as {expression.label}", expression
    )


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
