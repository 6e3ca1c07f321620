"""The joint multivariate normal model: its EM estimates, and imputation by data augmentation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import ModelError
from pybridge.imputation.engine.chains import Chains, Streams
from pybridge.imputation.engine.layout import Layout
from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import Incomplete, moments_of
from pybridge.numerics.normal import em as run_em
from pybridge.relations.normal_model import NormalModel, fit_normal
from pybridge.results import Result, recorded

_RIDGE = 1e-6  # per row: keeps redundant indicators from making the covariance singular


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NormalEstimates(Result):
    mean: pd.Series
    covariance: pd.DataFrame
    n: int
    iterations: int
    model: NormalModel

    def heading(self) -> str:
        return f"Multivariate normal model by EM: {self.n:,} rows, {self.iterations} iterations"

    def tidy(self) -> pd.DataFrame:
        deviation = np.sqrt(np.diagonal(self.covariance))
        return pd.DataFrame(
            {"term": self.mean.index, "mean": self.mean.to_numpy(), "sd": deviation}
        )

    def summary(self) -> dict[str, Any]:
        return {"n": self.n, "iterations": self.iterations}

    def details(self) -> dict[str, Any]:
        return {"table": self.tidy(), "covariance": self.covariance.to_numpy()}


@recorded
def em(
    data: pd.DataFrame, columns: Iterable[str] | None = None, *, exclude: Iterable[str] = ()
) -> NormalEstimates:
    """The maximum-likelihood mean and covariance (divisor n) of incomplete data, as norm::em.norm.

    Factors enter as indicators.
    """
    table = Table(data)
    StudyDesign(table).require_independent()
    model = fit_normal(table, columns, exclude)
    mean, scale, terms = model.centre, model.scale, model.terms
    covariance = model.moments.covariance * np.outer(scale, scale)
    covariance[model.apart] = np.nan
    return NormalEstimates(
        mean=pd.Series(mean + scale * model.moments.mean, index=terms),
        covariance=pd.DataFrame(covariance, index=terms, columns=terms),
        n=model.data.rows,
        iterations=model.moments.iterations,
        model=model,
        notices=model.notices,
        **table.origin,
    )


class DataAugmentation:
    """Tanner and Wong's (1987) sampler for all the `targets` at once, started from EM.

    Incomplete categorical columns take part as indicators, and then get a level of their own
    from their usual method.
    """

    def __init__(self, layout: Layout, names: Sequence[str], targets: Sequence[str]) -> None:
        parts = [layout.encode(name, layout.columns[name].values) for name in names]
        starts, z = np.cumsum([0, *map(len, parts)]), np.concatenate(parts)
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
        memory, layout = chains.state.memory["joint"], chains.layout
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
