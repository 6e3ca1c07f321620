"""Where each column sits in a chain's design matrix, and on what scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from pybridge.data.columns import Column
from pybridge.data.design import Design
from pybridge.data.formula import Formula
from pybridge.data.table import Table
from pybridge.limits import require_columns
from pybridge.numerics.linalg import Array, standardise

# A weak normal prior keeps every fit finite under separation, collinearity and empty levels. On
# the logit scale, or in SDs of a continuous target:
SLOPE_SD = 5.0  # per SD of a predictor
_LEVEL_SD = 2.5  # of a level's effect about the mean level, so no level is special


class Layout:
    """An intercept, complete columns, incomplete ones, then the analysis formula's nonlinear terms.

    The first `fixed` terms are the same in every chain.
    """

    def __init__(self, table: Table, names: Sequence[str], formula: Formula | None) -> None:
        self.table = table
        self.columns: dict[str, Column] = dict(zip(names, table.columns(names), strict=True))
        self.spans: dict[str, slice] = {}
        self._origin: dict[str, tuple[Array | float, float]] = {}
        priors, start = [np.zeros((1, 1))], 1
        for name, column in sorted(self.columns.items(), key=lambda pair: pair[1].holes.size > 0):
            seen = column.values[~column.missing]
            self.spans[name] = slice(start, start := start + column.width)
            if column.kind == "continuous":
                self._origin[name] = seen.mean(), seen.std() or 1.0
                priors.append(np.array([[SLOPE_SD**-2]]))
            elif column.levels:
                shares = np.bincount(seen.astype(np.intp), minlength=len(column.levels)) / len(seen)
                self._origin[name] = shares[1:, None], 1.0
                priors.append((np.eye(column.width) - 1 / len(column.levels)) / _LEVEL_SD**2)
            else:
                self._origin[name] = seen.mean(), np.ptp(seen) or 1.0
                priors.append(np.array([[0.5 / _LEVEL_SD**2]]))
        self.fixed = 1 + sum(c.width for c in self.columns.values() if not c.holes.size)
        self.extra = slice(start, start)
        self.extra_columns: list[str] = []
        if formula is not None and formula.nonlinear:
            self._design = Design(replace(formula, offsets=(), pair=None, intercept=True))
            linear = {term[0].label for term in formula.terms if term not in formula.nonlinear}
            spans = self._design.spans
            self._extra_terms = [j for label in spans if label not in linear for j in spans[label]]
            self.extra_columns = formula.with_terms(formula.nonlinear).predictors
            self.extra = slice(start, start + len(self._extra_terms))
            sample = self._design.matrix(table.observed, 1, table.rows)
            sample = sample[0, self._extra_terms]
            _, mean, scale = standardise(np.where(np.isfinite(sample), sample, np.nan))
            self._extra_origin = mean[:, None], scale[:, None]
            priors.append(np.eye(len(mean)) / SLOPE_SD**2)
        self.width = self.extra.stop
        require_columns(self.width - 1, table.rows)
        self.prior = block_diag(*priors)

    def encode(self, name: str, values: Array) -> Array:
        """Values (..., n) as the design holds them: (..., terms, n)."""
        centre, scale = self._origin[name]
        return (self.columns[name].encode(values) - centre) / scale

    @cached_property
    def shared(self) -> Array:
        """The fixed terms, (fixed, rows)."""
        terms = np.ones((self.fixed, self.table.rows), np.float32)
        for name, column in self.columns.items():
            if not column.holes.size:
                terms[self.spans[name]] = self.encode(name, column.values)
        return terms

    def own(self, span: slice) -> slice:
        """Where these terms are among those that are not fixed."""
        return slice(span.start - self.fixed, span.stop - self.fixed)

    def decode(self, name: str, standardised: Array) -> Array:
        centre, scale = self._origin[name]
        return centre + scale * standardised

    def nonlinear_terms(self, values: dict[str, Array]) -> Array:
        sets, rows = np.broadcast_shapes(*(array.shape for array in values.values()))
        mean, scale = self._extra_origin
        with np.errstate(all="ignore"):
            x = self._design.matrix(values.__getitem__, sets, rows)
            return (x[:, self._extra_terms] - mean) / scale

    @cached_property
    def formula_columns(self) -> list[str]:
        return self._design.formula.predictors if self.extra_columns else []

    def terms(self, names: Sequence[str], *, nonlinear: bool = False) -> Array:
        """The positions of the intercept and these columns, in the data's order."""
        chosen = (self.spans[name] for name in self.columns if name in names)
        spans = [slice(0, 1), *chosen, *[self.extra] * nonlinear]
        return np.concatenate([np.arange(span.start, span.stop) for span in spans])
