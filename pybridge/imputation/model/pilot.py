"""A first look at each regression, before any imputing: which predictors, curves and scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pybridge.imputation.engine.layout import Layout
from pybridge.imputation.engine.scale import Curve, LogScale
from pybridge.imputation.engine.support import Support
from pybridge.numerics.linalg import Array, standardise

_ROWS = 2500  # evenly spaced: what these do not show is too slight to matter
_SPARE_ROWS = 10  # beyond the terms, for anything to be chosen
_FEWEST_DONORS = 30  # in each group, for donors to be kept within groups
_CURVE = 10.83  # χ² at p = 0.001
_LOGARITHM = 10.0  # twice the log-likelihood by which a logarithm must beat the column's own scale


class Shape(NamedTuple):
    """The form of a numeric column's regression."""

    scale: LogScale | None = None
    curved: tuple[str, ...] = ()
    """The predictors that enter with their curve."""
    logged: tuple[str, ...] = ()
    """The predictors that enter by their logarithm alone."""
    within: str | None = None
    """The two-valued predictor whose value a donor must share with its recipient."""


class Pilot:
    """Least squares on a sample of the rows, with each predictor's holes at its mean."""

    def __init__(self, layout: Layout, given: Mapping[str, Curve]) -> None:
        """`given` has the curves that observed values alone could not show."""
        self.layout = layout
        table = layout.table
        self._given = given
        size = min(table.rows, _ROWS)
        self.rows = np.arange(size) * table.rows // size

    @cached_property
    def _design(self) -> Array:
        """The layout's terms with NaN for holes, then a curve for each column that can have one."""
        layout = self.layout
        x = np.ones((layout.width + len(self.curves), len(self.rows)))
        for name, column in layout.columns.items():
            x[layout.spans[name]] = layout.encode(name, column.values[self.rows])
        if layout.extra_columns:
            values = {n: layout.table[n].values[None, self.rows] for n in layout.extra_columns}
            x[layout.extra] = layout.nonlinear_terms(values)[0]
        for j, (name, curve) in enumerate(self.curves.items(), layout.width):
            x[j] = curve(layout.columns[name].values[self.rows])
        return x

    @cached_property
    def _filled(self) -> Array:
        return np.where(np.isfinite(self._design), self._design, 0.0)

    @cached_property
    def _gram(self) -> Array:
        return self._filled @ self._filled.T

    @cached_property
    def curves(self) -> dict[str, Curve]:
        found = {}
        for name, column in self.layout.columns.items():
            values = column.values[self.rows]
            candidates = Curve.candidates(values) if column.kind == "continuous" else []
            if len(candidates) > 1:
                usual, sigmoid = (self._best_gain(name, curve) for curve in candidates)
                candidates = candidates[:1] if usual > sigmoid + _CURVE else candidates[1:]
            if curve := self._given.get(name) or next(iter(candidates), None):
                found[name] = curve
        return found

    def _best_gain(self, name: str, curve: Curve) -> float:
        """The largest χ² of the curve beside a straight line, in any incomplete column."""
        x = self.layout.columns[name].values[self.rows]
        gains = [0.0]
        for other in self.layout.columns.values():
            y = other.values[self.rows]
            both = ~np.isnan(x + y)
            wanted = other.name != name and other.kind == "continuous" and other.missing.any()
            if wanted and both.sum() > _SPARE_ROWS:
                z = standardise(np.array([x[both], curve(x[both]), y[both]]))[0]
                inverse = np.linalg.inv(z @ z.T + 1e-6 * np.eye(3))
                explained = inverse[1, 2] ** 2 / inverse[1, 1] / inverse[2, 2]
                gains.append(float(_gain(explained, both.sum())))
        return max(gains)

    def useful(
        self, name: str, fitted: Array, kept: Sequence[str], others: Sequence[str]
    ) -> list[str]:
        """Those `others` that add to `kept` in predicting the column, or its being missing.

        Leaving out one that does neither cannot bias the imputations (Belloni et al., 2014).
        """
        layout = self.layout
        fitted = fitted[self.rows]
        given = layout.terms(kept)
        offered = layout.terms(others)[1:]
        chosen = set[int]()
        values = self._filled[layout.spans[name]] * fitted
        for responses, rows in ((values, fitted), (fitted[None] * 1.0, np.ones_like(fitted))):
            left = self._partial(responses, rows, given, offered)
            for j in range(len(responses)):
                own = np.append(np.arange(len(offered)), len(offered) + j)
                threshold = 2 * np.log(max(len(offered), 7))
                found = _forward(left[np.ix_(own, own)], rows.sum() - len(given), threshold)
                chosen.update(offered[found].tolist())
        return [o for o in others if chosen.intersection(layout.terms([o])[1:].tolist())]

    def explained_by(self, name: str, other: str, fitted: Array, rest: Sequence[str]) -> float:
        """The share that another column explains of what the rest leave, all with their curves."""
        layout = self.layout
        rows = fitted[self.rows] & ~layout.columns[other].missing[self.rows]
        given = self._with_curves(rest)
        offered = self._with_curves([other])[1:]
        if rows.sum() < 2 * (len(given) + len(offered)) + _SPARE_ROWS:
            return 0.0
        left = self._partial(self._filled[layout.spans[name]] * rows, rows, given, offered)
        k = len(offered)
        explained = left[k:, :k] @ np.linalg.solve(left[:k, :k], left[:k, k:])
        return float(np.trace(explained) / max(np.trace(left[k:, k:]), 1e-300))

    def _with_curves(self, names: Sequence[str]) -> Array:
        bends = [j for j, name in enumerate(self.curves, self.layout.width) if name in names]
        return np.append(self.layout.terms(names), np.array(bends, np.intp))

    def skewed(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(n for n in names if n in self.curves and self.curves[n].form == "logarithm")

    def shape(
        self,
        name: str,
        fitted: Array,
        terms: Array,
        predictors: Sequence[str],
        plain: Sequence[str],
    ) -> Shape:
        """The scale on which the residuals are most nearly normal, and the curves that it needs.

        A logarithm is regressed on the logarithms of skewed predictors, unless they must stay
        `plain`: on the values themselves, predictions would grow exponentially.
        """
        column = self.layout.columns[name]
        rows = self._with_closest_predictor(name, fitted, terms)
        # A pile at a floor would pass for skewness.
        free = rows & ~Support.of(column.values[fitted]).is_spike(column.values[self.rows])
        rows = free if free.sum() - len(terms) >= _SPARE_ROWS else rows
        y = column.values[self.rows[rows]]
        if len(y) - len(terms) < _SPARE_ROWS or not np.ptp(y):
            return Shape()
        curved = [other for other in self.curves if other in predictors]
        skewed = [other for other in self.skewed(curved) if other not in plain]
        scales = [None, *LogScale.candidates(column.values[fitted])]
        rising = [scale for scale in scales if scale and scale.sign > 0 and skewed]
        rest = [scale for scale in scales if scale not in rising]
        found = [self._best(y, rows, terms, curved, rest, [])]
        if rising:
            found.append(self._best(y, rows, terms, curved, rising, skewed))
        shape = max(found, key=lambda pair: pair[0])[1]
        if shape.scale is None:
            return shape
        scale = shape.scale.standardised_on(y)
        return shape._replace(
            scale=scale, within=self._group(scale.forward(y), rows, terms, predictors)
        )

    def _group(self, y: Array, rows: Array, terms: Array, predictors: Sequence[str]) -> str | None:
        """The two-valued predictor that matters most.

        On a log scale groups differ by a multiple, but skewed values often differ in the tail.
        """
        columns = self.layout.table.columns(predictors)
        binary = [column for column in columns if column.kind == "binary"]
        if not binary:
            return None
        response = np.zeros((1, len(rows)))
        response[0, rows] = y
        square = self._partial(response, rows, terms[:1], terms[1:])
        inverse = np.linalg.inv(square + 1e-9 * np.eye(len(square)))
        explained = inverse[-1, :-1] ** 2 / np.diagonal(inverse)[:-1]  # but for a common factor
        gains = dict(zip(terms[1:].tolist(), explained, strict=True))
        found = {}
        for column in binary:
            values = column.values[self.rows[rows]]
            if min(np.sum(values == value) for value in column.support) >= _FEWEST_DONORS:
                found[column.name] = gains[self.layout.spans[column.name].start]
        return max(found, key=found.__getitem__, default=None)

    def _best(
        self,
        y: Array,
        rows: Array,
        terms: Array,
        curved: list[str],
        scales: Sequence[LogScale | None],
        logged: list[str],
    ) -> tuple[float, Shape]:
        """Twice the log-likelihood of the best of these scales, with its best curve; its shape."""
        bends = {name: j for j, name in enumerate(self.curves, self.layout.width)}
        given = terms.copy()
        offered = np.array([bends[name] for name in curved], np.intp)
        for name in logged:
            raw = self.layout.spans[name].start
            given[terms == raw] = bends[name]
            offered[curved.index(name)] = raw
        responses, log_slope = np.zeros((len(scales), len(rows))), np.zeros(len(scales))
        for j, scale in enumerate(scales):
            values = np.log(np.abs(y - scale.origin)) if scale else y
            mean = values.mean()
            responses[j, rows] = values - mean
            log_slope[j] = -mean if scale else 0
        k = len(offered)
        spare = len(y) - len(terms)
        left = self._partial(responses, rows, given, offered)
        squares = np.maximum(np.diagonal(left), 1e-300)
        gains = _gain(left[k:, :k] ** 2 / squares[k:, None] / squares[:k], spare)
        fit = spare * (2 * log_slope - np.log(squares[k:])) + gains.max(axis=1, initial=_CURVE)
        fit -= _LOGARITHM * np.array([scale is not None for scale in scales])
        best = int(fit.argmax())
        own = np.append(np.arange(k), k + best)
        both = tuple(curved[j] for j in sorted(_forward(left[np.ix_(own, own)], spare, _CURVE)))
        return fit[best], Shape(scales[best], both, tuple(n for n in logged if n not in both))

    def _with_closest_predictor(self, name: str, fitted: Array, terms: Array) -> Array:
        """The rows to learn from. Those that lack the best predictor would drown the others."""
        rows = fitted[self.rows]
        own = self.layout.spans[name].start
        closeness = self._gram[own, terms] ** 2 / np.maximum(np.diagonal(self._gram)[terms], 1e-9)
        both = rows & np.isfinite(self._design[terms[closeness.argmax()]])
        return both if 2 * both.sum() >= rows.sum() else rows

    def _partial(self, responses: Array, rows: Array, given: Array, offered: Array) -> Array:
        """Cross-products of the terms offered and the responses, less what those given explain."""
        terms = np.append(given, offered)
        out = self._filled.compress(~rows, axis=1)
        square = (self._gram - out @ out.T).take(terms, axis=0).take(terms, axis=1)
        square += 1e-9 * len(rows) * np.eye(len(terms))
        cross = (responses @ self._filled.T).take(terms, axis=1)
        whole = np.vstack(
            [np.hstack([square, cross.T]), np.hstack([cross, responses @ responses.T])]
        )
        k = len(given)
        return whole[k:, k:] - whole[k:, :k] @ np.linalg.solve(whole[:k, :k], whole[:k, k:])


def _gain(explained: Array, spare: int) -> Array:
    """The likelihood-ratio χ² of a term that explains this share of the residual variance."""
    return -spare * np.log1p(-np.minimum(explained, 1 - 1e-12))


def _forward(left: Array, spare: int, threshold: float) -> list[int]:
    """Forward selection from cross-products, whose last row and column are the response's."""
    chosen: list[int] = []
    floor = 1e-6 * np.abs(np.diagonal(left)) + 1e-300
    while len(chosen) < min(len(left) - 1, (spare - _SPARE_ROWS) // 3):
        squares = np.maximum(np.diagonal(left), floor)
        explained = left[-1, :-1] ** 2 / squares[:-1] / squares[-1]
        best = int(explained.argmax())
        if _gain(explained[best], spare - len(chosen)) < threshold:
            break
        chosen.append(best)
        left = left - np.outer(left[best], left[best]) / squares[best]
    return chosen
