"""pb.em: the multivariate normal model of incomplete data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.relations.normal_model import NormalModel, fit_normal
from pybridge.results import Result, recorded


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NormalEstimates(Result):
    """The `mean` and the `covariance` of the columns, by maximum likelihood.

    >>> pb.em(pb.demo_cohort(), ["delirium", "apache"]).covariance.shape
    (2, 2)
    """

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

    >>> list(pb.em(pb.demo_cohort(), ["delirium", "apache"]).mean.index)
    ['delirium', 'apache']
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
