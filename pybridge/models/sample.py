"""The rows and arrays on which a regression is fitted, for one data set or for m."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from pybridge.data.table import Source, Table, empty_rows_notice
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, ModelError, Notice
from pybridge.formula.expression import Expression, Lookup
from pybridge.formula.matrix import ModelMatrix
from pybridge.formula.values import Terms
from pybridge.imputation.imputations import Imputations
from pybridge.limits import require_columns, require_room
from pybridge.models.regression import Regression
from pybridge.numerics.families import COX, GAUSSIAN, ExponentialFamily
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import Problem
from pybridge.parallel import batches
from pybridge.text import counted, listed

_BATCH_CELLS = 120_000


@dataclass(frozen=True, eq=False)
class Sample:
    source: Source
    regression: Regression
    design: StudyDesign
    matrix: ModelMatrix
    rows: Array
    """Positions of the rows used."""
    observed_outcome: bool
    """The outcome is taken as observed, even where it has been imputed."""
    ragged: bool
    """Some rows are usable in only some imputations."""
    notices: tuple[Notice, ...]
    uninformed: tuple[Expression, ...] = ()
    """The factors with a level at which no outcome is observed. Its rows are left out."""
    estimated_weights: Array | None = None
    """For each row of the table, the inverse of its chance of being observed."""

    @staticmethod
    def of(
        source: Source,
        regression: Regression,
        *,
        within: Array | None = None,
        keep_missing_outcome: bool = False,
    ) -> Sample:
        """The rows, among those marked `within`, that the regression can use."""
        table, formula = source.table, regression.formula
        ragged = _rows_differ(source, regression)
        used = np.ones(table.rows, bool) if within is None else within.copy()
        notices = []
        if isinstance(source, Imputations):
            used &= ~source.empty
            notices += empty_rows_notice(int(source.empty.sum()))

        @cache
        def first(name: str) -> Array:
            return source.stack(name, range(1))

        # Imputing a survival outcome adds noise and no information.
        observed_outcome = keep_missing_outcome or regression.family is COX
        inputs = [*formula.variables, *formula.offsets, *filter(None, [regression.weights])]
        if not observed_outcome:
            inputs += formula.response
        if not ragged:
            for expression in inputs:
                used &= _defined(expression, first, used)
        answered = np.logical_and.reduce(
            [_defined(part, table.observed, used) for part in formula.response]
        )
        if not keep_missing_outcome and observed_outcome:
            used &= answered
        if regression.weights:
            for weights in _in_each(regression.weights, source):
                if (weights[used] < 0).any():
                    raise DataError(f"The weights '{regression.weights.label}' cannot be negative.")
            if not ragged:
                used &= weights != 0
        if not (used & answered).any():
            raise ModelError(
                f"No row is complete for {listed(regression.columns)}. Impute first, or fit fewer "
                "terms."
            )
        references = {}
        uninformed = []
        for variable in (variable for variable in formula.variables if variable.levels):
            informed = _informed(variable, source, used & answered)
            references[variable] = int(informed.argmax())
            if not informed.all():
                for codes in _in_each(variable, source):
                    used &= ~np.isin(codes, np.flatnonzero(~informed))
                uninformed.append(variable)
                notices.append(_uninformed(variable, informed))
        for variable in formula.expressions:
            notices += _false_for_missing(variable, first, used)
        matrix = ModelMatrix(formula, references)
        rows = np.flatnonzero(used)
        require_columns(len(matrix.names), len(rows))
        job = f"Fitting {len(matrix.names):,} terms to {len(rows):,} rows"
        require_room(job, 32 * len(matrix.names) * len(rows), "Fit fewer terms.")
        return Sample(
            source,
            regression,
            regression.design.on(table),
            matrix,
            rows,
            observed_outcome,
            ragged,
            tuple(notices),
            tuple(uninformed),
        )

    @property
    def table(self) -> Table:
        return self.source.table

    @property
    def imputations(self) -> Imputations:
        assert isinstance(self.source, Imputations)
        return self.source

    @property
    def pooled(self) -> bool:
        return isinstance(self.source, Imputations)

    def lookup(self, draws: range) -> Lookup:
        as_observed = self.regression.formula.outcomes if self.observed_outcome else ()

        def values(name: str) -> Array:
            stack = (self.table if name in as_observed else self.source).stack(name, draws)
            return stack if len(self.rows) == self.table.rows else stack.take(self.rows, axis=1)

        return cache(values)

    def weights(self, lookup: Lookup) -> Array:
        if self.estimated_weights is not None:
            return self.estimated_weights[None, self.rows]
        given = self.regression.weights
        return given.values(lookup) if given else np.ones((1, len(self.rows)))

    def batches(self) -> list[range]:
        cells = len(self.rows) * max(4, len(self.matrix.names))
        weights = self.regression.weights
        one_by_one = self.ragged or (weights and _is_imputed(weights, self.source))
        return batches(self.source.m, 1 if one_by_one else _BATCH_CELLS // cells)

    def _every_row(self, draws: range) -> Problem:
        regression = self.regression
        lookup = self.lookup(draws)
        x = self.matrix.build(lookup, len(draws), len(self.rows))
        y, trials, time = regression.response(lookup)
        weights = self.weights(lookup)
        if regression.weight_kind == "sampling":  # Their scale means nothing.
            weights = weights / np.nanmean(weights)
        family = regression.family
        return Problem(
            x,
            y,
            family if isinstance(family, ExponentialFamily) else GAUSSIAN,  # Others use the arrays.
            weights if trials is None else weights * trials,
            regression.formula.offset(lookup),
            time,
        )

    def used(self, draws: range) -> Array:
        """The positions in the table of the rows of `problem`."""
        return self.rows[self._usable(self._every_row(draws))] if self._uneven else self.rows

    @property
    def _uneven(self) -> bool:
        return self.ragged or self.regression.formula.pair == "cbind"

    def problem(self, draws: range) -> Problem:
        """A missing outcome is NaN in y, if such rows were kept."""
        regression = self.regression
        problem = self._every_row(draws)
        if self._uneven:
            problem = problem.take(self._usable(problem))
        if not (np.isfinite(problem.x.sum()) and not np.isinf(problem.y).any()) or (
            not self.observed_outcome and np.isnan(problem.y).any()
        ):
            raise DataError(
                f"In some imputations a term of {regression.formula} is undefined, as log(x) is "
                "for x <= 0. Impute by the default method, or with bounds."
            )
        regression.require_in_range(problem.y)
        return problem

    def _usable(self, problem: Problem) -> Array:
        needed = [
            problem.x[0],
            problem.weights,
            problem.offset,
            None if self.observed_outcome else problem.y,
        ]
        missing = np.isnan(np.vstack([part for part in needed if part is not None])).any(axis=0)
        return ~missing & (problem.weights[0] != 0)

    def problems(self) -> Iterator[Problem]:
        return map(self.problem, self.batches())


def _is_imputed(expression: Expression, source: Source) -> bool:
    return isinstance(source, Imputations) and any(n in source.cells for n in expression.columns)


def _in_each(expression: Expression, source: Source) -> Iterator[Array]:
    """Its values in each imputation, or once if they are all alike."""
    for draw in range(source.m if _is_imputed(expression, source) else 1):
        yield expression.values(partial(source.stack, draws=range(draw, draw + 1)))[0]


def _rows_differ(source: Source, regression: Regression) -> bool:
    """Whether a value is missing, or a weight is zero, in only some imputations."""
    if not isinstance(source, Imputations):
        return False
    masks = [np.isnan(source.cells[name]) for name in regression.columns if name in source.cells]
    if regression.weights:
        masks.append(np.array([each == 0 for each in _in_each(regression.weights, source)]))
    return any((mask != mask[0]).any() for mask in masks)


def _informed(variable: Expression, source: Source, answered: Array) -> Array:
    """The levels that have an observed outcome in every imputation."""

    def present(codes: Array) -> Array:
        seen = codes[answered & ~np.isnan(codes)].astype(np.intp)
        return np.bincount(seen, minlength=len(variable.levels)) > 0

    observed = present(variable.values(source.table.observed)[0])
    if observed.all():
        return observed
    return np.all([present(codes) for codes in _in_each(variable, source)], axis=0)


def _false_for_missing(expression: Expression, lookup: Lookup, used: Array) -> list[Notice]:
    if "%in%" not in expression.functions:
        return []
    lacking = np.logical_or.reduce([np.isnan(lookup(name)[0]) for name in expression.columns])
    if not (count := int((lacking & used).sum())):
        return []
    fact = (
        f"As in R, %in% is FALSE for a missing value, so {expression.label} keeps "
        f"{counted(count, 'incomplete row')}."
    )
    return [
        Notice(
            "in_is_false_for_missing",
            fact,
            "To leave such rows out, compare with == and |.",
            expression.columns,
        )
    ]


def _defined(expression: Expression, lookup: Lookup, among: Array) -> Array:
    """The rows where an expression has a value. Only a missing input may leave it without one."""
    if expression.is_column:
        return ~np.isnan(lookup(expression.columns[0])[0])
    value = expression(lookup)
    values = value.values.sum(axis=1) if isinstance(value, Terms) else expression.values(lookup)
    defined = np.isfinite(values[0])
    lacking = np.logical_or.reduce([np.isnan(lookup(name)[0]) for name in expression.columns])
    if (broken := np.flatnonzero(among & ~defined & ~lacking)).size:
        raise DataError(
            f"{expression.label} is undefined or infinite in {counted(len(broken), 'row')}, first "
            f"in data row {broken[0] + 1}. Change the expression, or declare those values missing."
        )
    return defined


def _uninformed(variable: Expression, informed: Array) -> Notice:
    levels = listed(
        level for level, seen in zip(variable.levels, informed, strict=True) if not seen
    )
    fact = (
        f"No usable row with {variable.label} = {levels} has an observed outcome, so its effect "
        "is not estimable and such rows are left out."
    )
    return Notice("level_without_outcome", fact, "", variable.columns)


def left_out(sample: Sample, columns: list[str]) -> list[Notice]:
    unused = np.ones(sample.table.rows, bool)
    unused[sample.rows] = False
    lacking = {name: np.isnan(sample.source.stack(name, range(1))[0]) & unused for name in columns}
    incomplete = tuple(name for name, rows in lacking.items() if rows.any())
    if not incomplete:
        return []
    count = np.logical_or.reduce(list(lacking.values())).sum()
    fact = (
        f"{count:,} of {sample.table.rows:,} rows were left out for missing values in "
        f"{listed(incomplete)}."
    )
    return [
        Notice("rows_left_out", fact, "" if sample.pooled else "Impute to use them.", incomplete)
    ]
