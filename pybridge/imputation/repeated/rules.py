"""`applies`, `otherwise` and `derived` for long data.

The chains draw every cell as if it applied, learning only from those that do. So a subject who
dies needs no other regression than one who lives. The rules are then imposed on the long rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError
from pybridge.formula.expression import Expression
from pybridge.formula.syntax import Call, names_in, walk, written
from pybridge.imputation.engine.bounds import detection_limits
from pybridge.imputation.engine.chains import Streams
from pybridge.imputation.model.conditions import Condition
from pybridge.imputation.model.specification import Options, Specification
from pybridge.imputation.plan import ColumnPlan
from pybridge.imputation.repeated.absorbing import Absorbing, clauses
from pybridge.imputation.sampling.completion import Completion
from pybridge.numerics.linalg import Array
from pybridge.relations.derivation import Derivation, settle
from pybridge.text import listed


def ruled_columns(table: Table, options: Options) -> list[str]:
    """The columns that have a rule, and those that the rules use."""
    return [name for ruled, parts in _needs(table, options).items() for name in (ruled, *parts)]


class Rules:
    """`learnt` is the panel as the chains should see it; `complete` finishes what they draw."""

    def __init__(self, design: StudyDesign, options: Options) -> None:
        table, id, time = design.table, design.id, design.time
        needs = _needs(table, options)
        self.order = _in_order(needs)
        table.take_as_measurements(name for name in self.order if name not in (id, time))
        self.panel = panel = _panel(design, options, needs)
        self.conditions: dict[str, Condition] = {}
        self.derivations: dict[str, Derivation] = {}
        derived: list[ColumnPlan] = []
        if needs or options.otherwise:
            only_rules = Options(
                columns=(),
                exclude=options.exclude,
                method=options.method,
                applies=options.applies,
                otherwise=options.otherwise,
                derived=options.derived,
            )
            spec = Specification(panel.table.with_columns([]), only_rules)
            self.conditions = spec.conditions
            self.derivations = {one.target.name: one for one in spec.passive}
            derived = list(map(spec.derived_plan, spec.passive))
        tests = [condition.test for condition in self.conditions.values()]
        self.tested = {name for test in tests for name in test.columns}
        self.as_given = {name for test in tests for name in _asked_if_blank(test)}
        self.filled = [name for name in self.order if name not in (id, time, *self.as_given)]
        self._refuse_blank_times()
        self.settled = self._settle()
        repeated = self.tested - panel.by_subject - panel.by_visit - self.as_given - set(needs)
        self.states = Absorbing.among(panel, self.conditions.values(), repeated)
        self.gated = {*self.conditions, *(state.column.name for state in self.states)}
        self.notices = [state.notice for state in self.states]
        self.steps = [self.described(step, step.column) for step in derived]

    def modelled(self, names: Iterable[str]) -> list[str]:
        """Those that the chains see, each after the columns that decide whether it applies."""
        kept = [
            n for n in names if n not in self.derivations or not self.settled[n].missing_rows.size
        ]
        return sorted(kept, key=lambda n: self.order.index(n) if n in self.conditions else -1)

    def described(self, step: ColumnPlan, name: str | None) -> ColumnPlan:
        """With the long column that it belongs to, and any condition on that."""
        if name != step.column:
            step = replace(step, repeats=name)
        if name not in self.conditions:
            return step
        details = [step.detail, f"only where {self.conditions[name].test.label}"]
        return replace(step, detail=", ".join(filter(None, details)), restricted=True)

    @property
    def learnt(self) -> Table:
        table = self.settled.with_values({s.column.name: s.carried for s in self.states})
        values = {}
        for name, condition in self.conditions.items():
            holds = condition.test.values(table.observed)[0]
            answered = np.isnan(holds) & (table[name].values != condition.otherwise)
            kept = np.where((holds == 1) | answered, table[name].values, np.nan)
            values[name] = self._without_lone(kept, table[name].missing & (holds != 0))
        for state in self.states:
            inside = state.recorded.ravel() == 1
            kept = np.where(inside, np.nan, state.column.values)
            values[state.column.name] = self._without_lone(kept, np.zeros_like(inside))
        return table.with_values(values)

    def _without_lone(self, values: Array, needed: Array) -> Array:
        """No model can be fitted to a visit's last survivor, and none is unless a cell needs it."""
        grid = values.reshape(self.panel.shape)
        lone = (~np.isnan(grid)).sum(axis=0) == 1
        return np.where(lone & ~needed.reshape(grid.shape).any(axis=0), np.nan, grid).ravel()

    @property
    def indicators(self) -> dict[str, tuple[str, Array]]:
        """Further 0/1 columns for the chains, by name, each with the column that it stands for."""
        found = {state.name: (state.column.name, state.entries) for state in self.states}
        for test in (condition.test for condition in self.conditions.values()):
            if given := _asked_if_blank(test):
                found[test.label] = (given[0], test.values(self.settled.observed)[0])
        return found

    def complete(
        self,
        drawn: Mapping[str, Array],
        entries: Mapping[Absorbing, Array],
        m: int,
        seed: int | None,
    ) -> dict[str, Array]:
        """(m, holes) for each incomplete column."""
        table = self.panel.table
        random = np.random.default_rng(seed)
        streams = Streams(np.random.SeedSequence(random.integers(2**63)).spawn(m))
        cells = dict(drawn)
        for state in self.states:
            name = state.column.name
            cells[name] = state.filled(entries[state], cells[name], random)
        for name in self.derivations:
            cells[name] = np.tile(self.settled[name].values[table[name].missing_rows], (m, 1))
        completion = Completion(table, self.settled, cells, m)
        for name, derivation in self.derivations.items():
            before = {p.name: cells[p.name].copy() for p in derivation.parts if p.name in cells}
            fixed = () if name in self.panel.by_subject else self.panel.by_subject
            completion.constrain(derivation, random, fixed)
            for part, values in before.items():
                cells[part] = self._alike_within_subjects(part, values, cells[part])
        for name in self.order:
            if name in self.derivations:
                completion.derive(self.derivations[name])
            elif name in cells and name not in (state.column.name for state in self.states):
                self._uphold(completion, name, streams)
            if name in self.conditions and name in cells:
                condition = self.conditions[name]
                holds = condition.test.values(
                    partial(completion.current, rows=table[name].missing_rows)
                )
                cells[name] = np.where(holds == 1, cells[name], condition.otherwise)
        return {name: cells[name] for name in table.names if name in cells and cells[name].size}

    def _uphold(self, completion: Completion, name: str, random: Streams) -> None:
        table, cells = completion.table, completion.cells
        current = partial(completion.current, rows=table[name].missing_rows)
        for condition in self.conditions.values():
            if name in condition.test.columns and cells[name].size:
                values = condition.agreeing(table, name, cells[name], current, random)
                cells[name] = self._alike_within_subjects(name, cells[name], values)

    def _alike_within_subjects(self, name: str, before: Array, after: Array) -> Array:
        """In a column that is constant in a subject, a change at one visit holds for them all."""
        if name not in self.panel.by_subject or not after.size:
            return after
        visits = len(self.panel.visits)
        old, new = (values.reshape(len(values), -1, visits) for values in (before, after))
        first = ((new != old) & ~np.isnan(new)).argmax(axis=2, keepdims=True)
        return np.repeat(np.take_along_axis(new, first, axis=2)[..., 0], visits, axis=1)

    def _settle(self) -> Table:
        """A height that follows at one visit is known at the others, where more may then follow."""
        table = self.panel.table
        derivations = list(self.derivations.values())
        solved = settle(table, derivations)
        constant = {
            name: self._alike_within_subjects(name, table.observed(name), solved.observed(name))[0]
            for name in self.filled
            if name in self.panel.by_subject
        }
        return settle(table.with_values(constant), derivations)

    def _refuse_blank_times(self) -> None:
        """Imputing the week of death would give one to every survivor."""
        panel = self.panel
        for name, condition in self.conditions.items():
            for clause in clauses(condition.test.tree):
                columns = set(names_in(clause))
                if columns <= panel.by_subject:
                    continue
                for other in sorted(columns & panel.by_subject - self.as_given):
                    if panel.table[other].missing_rows.size and _is_time(columns, panel):
                        raise DataError(
                            f"'{other}' is blank for some subjects, which may mean that it never "
                            f"came or that it is unknown. If '{name}' applies to them throughout, "
                            f'write "is.na({other}) | {written(clause)}" in its condition. If it '
                            "is unknown, give the state at each visit as a column."
                        )


def _is_time(columns: set[str], panel: Panel) -> bool:
    """Whether a clause has a column that only ever rises, as planned and actual times do."""
    for column in panel.table.columns(columns - panel.by_subject):
        if not (column.values < panel.carried(column.values, lag=1)).any():
            return True
    return False


def _needs(table: Table, options: Options) -> dict[str, list[str]]:
    needs: dict[str, list[str]] = {}
    for name, text in [*options.applies.items(), *options.derived.items()]:
        needs.setdefault(name, []).extend(Expression.parse(text, table).columns)
    return needs


def _in_order(needs: Mapping[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise DataError(
            f"The rules for {listed(dict.fromkeys(error.args[1]))} go in a circle; a condition or "
            "a definition must be about other columns."
        ) from None


def _panel(design: StudyDesign, options: Options, needs: Mapping[str, list[str]]) -> Panel:
    """A column whose rule varies by visit is not filled in from other rows."""
    table = design.table
    varying = set(options.formula.measured if options.formula else ())
    varying |= detection_limits(table, options.bounds)
    while True:
        panel = Panel.of(design, table.names, varying)
        moving = {name for name, parts in needs.items() if not set(parts) <= panel.by_subject}
        wrongly = (moving & panel.by_subject) | (set(needs) & panel.by_visit)
        if not wrongly - varying:
            break
        varying |= wrongly
    return replace(panel, design=design.on(_recomputed(panel.table, options, _in_order(needs))))


def _recomputed(table: Table, options: Options, order: list[str]) -> Table:
    """A change counts as observed wherever its score is, though its baseline was on one row."""
    for name in (name for name in order if name in options.derived and table[name].numeric):
        column = table[name]
        computed = Expression.parse(options.derived[name], table).values(table.observed)[0]
        follows = column.missing & np.isfinite(computed)
        if name in options.applies:
            follows &= Expression.parse(options.applies[name], table).values(table.observed)[0] == 1
        values = np.where(follows, computed, column.values)
        kind = column.kind if column.modelled else "continuous"
        table = table.with_columns([replace(column, kind=kind, values=values)])
        if follows.any():
            table.frame = table.frame.assign(**{name: values})
    return table


def _asked_if_blank(test: Expression) -> list[str]:
    """The columns under is.na(). Their blanks have a meaning, so they are not imputed."""
    calls = (part for part in walk(test.tree) if isinstance(part, Call))
    return [name for one in calls if one.function == "is.na" for name in names_in(one)]
