"""Where each column sits in a chain's design matrix, and on what scale."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.formula.formula import Formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.imputation.engine.scale import Curve, hyperbola
from pybridge.limits import require_columns
from pybridge.numerics.linalg import Array, standardise

# A weak normal prior keeps every fit finite under separation, collinearity and empty levels. On
# the logit scale, or in SDs of a continuous target:
SLOPE_SD = 5.0  # per SD of a predictor
_LEVEL_SD = 2.5  # of a level's effect about the mean level, so no level is special


class Layout:
    """An intercept, complete columns, incomplete ones, then the analysis formula's nonlinear terms.

    The first `fixed` terms are the same in every chain. A column's block is its span, followed by
    its curve if it has one, and then by a hyperbola if it is `flexible`.
    """

    def __init__(
        self,
        table: Table,
        names: Sequence[str],
        formula: Formula | None,
        curves: Mapping[str, Curve] | None = None,
        flexible: Collection[str] = (),
    ) -> None:
        self.table = table
        self.curves = curves or {}
        self.flexible = flexible
        self.blocks: dict[str, slice] = {}
        self.columns: dict[str, Column] = dict(zip(names, table.columns(names), strict=True))
        self.spans: dict[str, slice] = {}
        self._origin: dict[str, tuple[Array | float, float]] = {}
        priors = [np.zeros((1, 1))]
        start = 1
        for name, column in sorted(
            self.columns.items(), key=lambda pair: pair[1].missing_rows.size > 0
        ):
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
            if bends := (name in self.curves) + (name in flexible):
                start += bends
                priors.append(np.eye(bends) / SLOPE_SD**2)
            self.blocks[name] = slice(self.spans[name].start, start)
        complete = (
            self.blocks[name] for name, c in self.columns.items() if not c.missing_rows.size
        )
        self.fixed = max((block.stop for block in complete), default=1)
        self.extra = slice(start, start)
        self.extra_columns: list[str] = []
        self._parts: dict[str | None, tuple[ModelMatrix, Array]] = {}
        if formula is not None and formula.nonlinear:
            design = ModelMatrix(replace(formula, offsets=(), pair=None, intercept=True))
            self._divide(design.restricted_to(formula.nonlinear))
            sample = self._parts[None][0].build(table.observed, 1, table.rows)[0]
            self.extra = slice(start, start + len(sample))
            _, mean, scale = standardise(np.where(np.isfinite(sample), sample, np.nan))
            self._extra_origin = mean[:, None], scale[:, None]
            priors.append(np.eye(len(mean)) / SLOPE_SD**2)
        self.width = self.extra.stop
        require_columns(self.width - 1, table.rows)
        self.prior = block_diag(*priors)

    def _divide(self, design: ModelMatrix) -> None:
        """The nonlinear terms, and for each column those that it enters, with their positions."""
        self.extra_columns = design.formula.predictors
        self._parts[None] = design, np.arange(len(design.names))
        for name in self.extra_columns:
            terms = [t for t in design.formula.terms if any(name in v.columns for v in t)]
            positions = [j for term in terms for j in design.spans[term]]
            self._parts[name] = design.restricted_to(terms), np.array(positions)

    def encode(self, name: str, values: Array) -> Array:
        """Values (..., n) as the design holds them: (..., terms, n)."""
        centre, scale = self._origin[name]
        return (self.columns[name].encode(values) - centre) / scale

    def block(self, name: str, values: Array) -> Array:
        terms = self.encode(name, values)
        if name not in self.curves:
            return terms
        parts = [terms, self.curves[name](values)[..., None, :]]
        return np.concatenate([*parts, hyperbola(terms)] if name in self.flexible else parts, -2)

    def effect(self, name: str, slopes: Array, values: Array) -> Array:
        """The part of a linear predictor that values (chains or 1, ..., n) of a column make."""
        terms = self.encode(name, values)
        if terms.shape[-2] > 1:
            return (slopes[:, None, None] @ terms)[..., 0, :]
        effect = slopes[:, :1, None] * terms[..., 0, :]
        if slopes[:, 1:].any():
            effect = effect + slopes[:, 1:2, None] * self.curves[name](values)
        return effect

    @cached_property
    def shared(self) -> Array:
        """The fixed terms, (fixed, rows)."""
        terms = np.ones((self.fixed, self.table.rows), np.float32)
        for name, column in self.columns.items():
            if not column.missing_rows.size:
                terms[self.blocks[name]] = self.block(name, column.values)
        return terms

    def own(self, span: slice) -> slice:
        """Where these terms are among those that are not fixed."""
        return slice(span.start - self.fixed, span.stop - self.fixed)

    def decode(self, name: str, standardised: Array) -> Array:
        centre, scale = self._origin[name]
        return centre + scale * standardised

    def nonlinear_terms(self, values: dict[str, Array], name: str | None = None) -> Array:
        """All of them, or those that the column named enters."""
        sets, rows = np.broadcast_shapes(*(array.shape for array in values.values()))
        design, positions = self._parts[name]
        mean, scale = self._extra_origin
        with np.errstate(all="ignore"):
            x = design.build(values.__getitem__, sets, rows)
            x -= mean[positions]
            x /= scale[positions]
        return x

    def extra_with(self, name: str) -> Array:
        """The positions of the nonlinear terms that this column enters."""
        return self.extra.start + self._parts[name][1] if name in self._parts else np.arange(0)

    def terms(
        self,
        names: Collection[str],
        *,
        curved: Collection[str] = (),
        logged: Collection[str] = (),
        nonlinear: bool = False,
    ) -> Array:
        """The positions of the intercept and these columns, in the data's order.

        Those `curved` come with their curve, and those `logged` as their curve alone.
        """
        positions = [0]
        wanted = set(names)
        for name in filter(wanted.__contains__, self.columns):
            span = self.spans[name]
            start = span.stop if name in logged else span.start
            positions += range(start, span.stop + (name in curved or name in logged))
        return np.array([*positions, *(range(self.width)[self.extra] if nonlinear else ())])
