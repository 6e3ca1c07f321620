"""Imputation under the joint multivariate normal model, by data augmentation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pybridge.errors import ModelError
from pybridge.imputation.engine.chains import Chains, Streams
from pybridge.imputation.engine.layout import Layout
from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import Incomplete, moments_of
from pybridge.numerics.normal import em as run_em

_RIDGE = 1e-6  # per row: keeps redundant indicators from making the covariance singular


class DataAugmentation:
    """Tanner and Wong's (1987) sampler for all the `targets` at once, started from EM.

    Incomplete categorical columns take part as indicators, and then get a level of their own
    from their usual method.
    """

    def __init__(self, layout: Layout, names: Sequence[str], targets: Sequence[str]) -> None:
        parts = [layout.encode(name, layout.columns[name].values) for name in names]
        starts = np.cumsum([0, *map(len, parts)])
        z = np.concatenate(parts)
        self.targets = {name: starts[names.index(name)] for name in targets}
        if z.shape[1] <= 2 * len(z):
            raise ModelError(
                f"Normal imputation of {len(z)} columns needs more than {2 * len(z)} rows, and "
                f"there are {z.shape[1]}. Name fewer columns, or use chained equations."
            )
        self.data = Incomplete(z)
        self.start = run_em(self.data, tolerance=1e-4, limit=200, ridge=_RIDGE * self.data.rows)

    def __call__(self, chains: Chains) -> dict[str, Array]:
        """New values for the targets."""
        memory = chains.state.memory["joint"]
        layout = chains.layout
        if "sums" in memory:
            mean, precision = self._draw_parameters(chains.random, *memory["sums"])
        else:
            mean = np.tile(self.start.mean[:, None], (chains.count, 1, 1))
            precision = np.tile(np.linalg.inv(self.start.covariance), (chains.count, 1, 1))
        residual = self.data.observed - mean
        self.data.complete(residual, precision, chains.random.normal(len(self.data.missing_rows)))
        shift, scatter = moments_of(residual)
        memory["sums"] = mean + shift, scatter
        cells = {}
        for name, term in self.targets.items():
            drawn = mean[:, term] + residual[:, term].take(
                layout.columns[name].missing_rows, axis=1
            )
            cells[name] = layout.decode(name, drawn)
        return cells

    def _draw_parameters(self, random: Streams, mean: Array, scatter: Array) -> tuple[Array, Array]:
        """μ and the precision RR' ~ Wishart(n - 1, scatter⁻¹), after Bartlett."""
        p, n = self.data.terms, self.data.rows
        bartlett = np.tril(random.normal(p * p).reshape(-1, p, p), -1)
        bartlett[:, range(p), range(p)] = np.sqrt(random.chi_square(n - 1 - np.arange(p)))
        root = np.linalg.solve(np.linalg.cholesky(scatter + _RIDGE * n * np.eye(p)).mT, bartlett)
        deviation = np.linalg.solve(root.mT, random.normal(p)[..., None])
        return mean + deviation / np.sqrt(n), root @ root.mT
