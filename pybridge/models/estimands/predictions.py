"""Predictions for new rows: a grid in which each row is a population of its own.

Only their variances are formed, since a covariance would grow as the square of the rows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.data.recoding import coded_like
from pybridge.errors import require_known
from pybridge.models.estimands.estimand import Population, predicting_family
from pybridge.numerics.linalg import Array
from pybridge.numerics.rubin import between, pool_moments
from pybridge.numerics.tails import critical_t

if TYPE_CHECKING:
    from pybridge.models.fit import Fit


def predictions(fit: Fit, data: pd.DataFrame, scale: str, level: float) -> pd.DataFrame:
    """A row with a missing predictor gets NaN. A Cox model gives the hazard relative to zeros."""
    require_known(scale, ("response", "link"), "scale")
    family = predicting_family(fit)
    sample = fit.sample
    table = coded_like(data, sample.table, sample.regression.formula.predictors)
    rows = Population.of_columns(table.observed, table.rows, range(1))
    (x,), (offset,) = rows.inputs(sample.matrix, table.observed)
    known = fit.estimable
    unseen = ~known & ~sample.problem(range(1)).x[0].any(axis=1)
    x[:, (x[unseen] != 0).any(axis=0)] = np.nan  # a level about which the fit knows nothing
    df = fit.df_of(np.nan_to_num(x.T))
    x = x[known]
    estimates = fit.estimates[:, known]
    within = fit.covariances.mean(axis=0)[np.ix_(known, known)]
    eta = estimates.mean(axis=0) @ x + offset
    pooled = pool_moments(eta, _variances(within, x), _variances(between(estimates), x), fit.m, df)
    error = pooled.std_error
    margin = critical_t(pooled.df, 1 - level) * error
    centre = eta
    ends = np.array([eta - margin, eta + margin])
    if scale == "response":
        centre = family.mean(eta)
        ends = np.sort(family.mean(ends), axis=0)
        error = error * np.abs(family.variance(centre) / family.k)
    columns = {"estimate": centre, "std_error": error, "conf_low": ends[0], "conf_high": ends[1]}
    return pd.DataFrame(columns, index=data.index)


def _variances(covariance: Array, x: Array) -> Array:
    return ((covariance @ x) * x).sum(axis=0)
