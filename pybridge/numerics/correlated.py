"""Normal models for repeated measures, by ML or REML.

The data d = (X, y) are reduced once to sums of squares by pattern. After that, the likelihood
needs only log|V| and W = d'V⁻¹d, at a cost that does not grow with the number of subjects.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.limits import require_room
from pybridge.numerics.descent import TOO_COMPLEX, derivatives, hessian, minimise
from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import group_patterns
from pybridge.numerics.structures import Structure


class Reduced(NamedTuple):
    log_det: float
    w: Array
    slope: Callable[[Array], Array]
    """Given M: the derivative of log|V| + tr(MW) in the structure's matrix."""


class Correlated(ABC):
    """d is (terms + 1, rows), with zeros in rows that are not `observed`."""

    def __init__(self, d: Array, observed: Array, subject: Array, structure: Structure) -> None:
        self.d, self.observed, self.subject, self.structure = d, observed, subject, structure
        self.terms, self.rows = len(d) - 1, int(observed.sum())

    @abstractmethod
    def reduce(self, matrix: Array) -> Reduced: ...

    @abstractmethod
    def smooth(self, matrix: Array, residual: Array) -> Array:
        """For each unobserved row, its expected residual given the subject's observed ones."""

    def matrix(self, theta: Array) -> Array:
        return self.structure.matrix(theta[None])[0]

    def deviance(
        self, theta: Array, beta: Array | None = None, *, reml: bool = False
    ) -> tuple[float, Array]:
        """-2 log-likelihood and its gradient: in θ alone, or in β and θ if β is given."""
        matrix, by_theta = self.structure.with_derivatives(theta)
        try:
            log_det, w, slope = self.reduce(matrix)
            inverse = np.linalg.inv(w[:-1, :-1])
        except np.linalg.LinAlgError:
            return np.inf, np.full(len(theta), np.nan)
        residual = np.append(-(inverse @ w[:-1, -1] if beta is None else beta), 1.0)
        m = np.outer(residual, residual)
        value = log_det + residual @ w @ residual + self.rows * np.log(2 * np.pi)
        if reml:
            m[:-1, :-1] += inverse
            value -= np.linalg.slogdet(2 * np.pi * inverse)[1]
        gradient = by_theta.reshape(len(theta), -1) @ slope(m).ravel()
        return value, gradient if beta is None else np.append(-2 * w[:-1] @ residual, gradient)

    def fit(
        self, reml: bool, start: Array | None = None, memory: list[Array] | None = None
    ) -> Array:
        start = self.structure.start if start is None else start
        return minimise(
            lambda theta: self.deviance(theta, reml=reml), start, TOO_COMPLEX, memory=memory
        )

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        w = self.reduce(self.matrix(theta)).w
        covariance = np.linalg.inv(w[:-1, :-1])
        return covariance @ w[:-1, -1], covariance

    def information(self, theta: Array, reml: bool) -> Array:
        return hessian(lambda at: self.deviance(at, reml=reml), theta) / 2

    def covariance_errors(self, theta: Array, spread: Array) -> Array:
        """Matrices E_k with Var(c'Φc) = Σ (c'E_k c)², Φ being β's covariance: for Satterthwaite.

        The covariance of θ is spread' spread.
        """
        return np.tensordot(spread, derivatives(lambda at: self.coefficients(at)[1], theta), 1)


def _sums_by_group(blocks: Array, group: Array) -> Array:
    """From (subjects, t, c): for each group Σ block ⊗ block, as (groups x t², c²)."""
    _, t, c = blocks.shape
    counts = np.bincount(group)
    require_room(
        "The repeated-measures model",
        16.0 * len(counts) * (t * c) ** 2,
        "Use fewer visits or terms.",
    )
    flat, ends = blocks.reshape(len(blocks), -1)[np.argsort(group)], counts.cumsum()
    sums = flat[ends - 1, :, None] * flat[ends - 1, None]
    for j in np.flatnonzero(counts > 1):
        members = flat[ends[j] - counts[j] : ends[j]]
        sums[j] = members.T @ members
    return sums.reshape(-1, t, c, t, c).swapaxes(2, 3).reshape(-1, c * c)


class Marginal(Correlated):
    """One covariance matrix over the visits, of which each subject observes a part."""

    def __init__(
        self,
        d: Array,
        observed: Array,
        subject: Array,
        structure: Structure,
        visit: Array,
        visits: int,
    ) -> None:
        super().__init__(d, observed, subject, structure)
        self.visit, self.shape = visit, (subject.max() + 1, visits)
        grid, seen = np.zeros((*self.shape, len(d))), np.zeros(self.shape, bool)
        grid[subject, visit], seen[subject, visit] = d.T, observed
        self.pattern, masks = group_patterns(seen.T)
        self.counts, self.sums = np.bincount(self.pattern), _sums_by_group(grid, self.pattern)
        self.pairs = masks[:, None] & masks[:, :, None]

    def reduce(self, matrix: Array) -> Reduced:
        blocks = np.where(self.pairs, matrix, np.eye(len(matrix)))
        log_det = (
            2
            * self.counts
            @ np.log(np.linalg.cholesky(blocks).diagonal(axis1=1, axis2=2)).sum(axis=1)
        )
        precision = np.linalg.inv(blocks) * self.pairs

        def slope(m: Array) -> Array:
            scatter = (self.sums @ m.ravel()).reshape(precision.shape)
            return (self.counts[:, None, None] * precision - precision @ scatter @ precision).sum(
                axis=0
            )

        return Reduced(log_det, (precision.ravel() @ self.sums).reshape(len(self.d), -1), slope)

    def smooth(self, matrix: Array, residual: Array) -> Array:
        precision = np.linalg.inv(np.where(self.pairs, matrix, np.eye(len(matrix)))) * self.pairs
        grid = np.zeros(self.shape)
        grid[self.subject, self.visit] = residual
        return np.einsum("gst,gt->gs", (matrix @ precision)[self.pattern], grid)[
            self.subject, self.visit
        ]


class RandomEffects(Correlated):
    """V = ZGZ' + σ²I. With A = Z'Z and B = (σ²I + AG)⁻¹, V⁻¹ = (I - ZGBZ')/σ² and Z'V⁻¹ = BZ'."""

    def __init__(
        self, d: Array, observed: Array, subject: Array, structure: Structure, z: Array
    ) -> None:
        super().__init__(d, observed, subject, structure)
        self.z, self.total = z, d @ d.T
        self.own = self._by_subject(z * observed)
        # Subjects with the same Z'Z share their matrices.
        keys = np.round(
            self.own.reshape(len(self.own), -1) @ np.cos(1 + np.arange(len(z) ** 2)), 11
        )
        _, first, group, self.counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        self.a, self.sums = self.own[first], _sums_by_group(self._by_subject(d), group)

    def reduce(self, matrix: Array) -> Reduced:
        g, variance = matrix[:-1, :-1], matrix[-1, -1]
        inner = variance * np.eye(len(g)) + self.a @ g
        b = np.linalg.inv(inner)
        log_det = self.counts @ np.linalg.slogdet(inner / variance)[1] + self.rows * np.log(
            variance
        )
        w = (self.total - ((g @ b).ravel() @ self.sums).reshape(self.total.shape)) / variance

        def slope(m: Array) -> Array:
            scatter = (self.sums @ m.ravel()).reshape(b.shape)
            found = np.zeros_like(matrix)
            found[:-1, :-1] = (self.counts[:, None, None] * b @ self.a - b @ scatter @ b.mT).sum(
                axis=0
            )
            # Scaling G and σ² together adds n log c to log|V| and divides W by c.
            found[-1, -1] = (self.rows - (m * w).sum() - (found * matrix).sum()) / variance
            return found

        return Reduced(log_det, w, slope)

    def smooth(self, matrix: Array, residual: Array) -> Array:
        g = matrix[:-1, :-1]
        inner = matrix[-1, -1] * np.eye(len(g)) + self.own @ g
        effects = g @ np.linalg.solve(inner, self._by_subject(residual[None]))
        return (effects[self.subject, :, 0].T * self.z).sum(axis=0)

    def _by_subject(self, columns: Array) -> Array:
        """Z'columns for each subject: (subjects, effects, columns)."""
        return np.array(
            [[np.bincount(self.subject, z * column) for column in columns] for z in self.z]
        ).transpose(2, 0, 1)
