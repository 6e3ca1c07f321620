"""pb.pool: Rubin's rules for models fitted elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.errors import DataError, ModelError, Notice
from pybridge.formula.parameters import INTERCEPT, Parameter, Role
from pybridge.models.estimates import Estimates
from pybridge.numerics.linalg import Array
from pybridge.text import listed

_INTERCEPTS = (INTERCEPT, "Intercept", "const")


class _One(NamedTuple):
    terms: list[str]
    estimate: Array
    covariance: Array
    df: float = np.inf
    n: int | None = None


def pool(
    results: Iterable[Any],
    covariances: Iterable[Any] | None = None,
    *,
    terms: Sequence[str] | None = None,
    df: float | None = None,
) -> Estimates:
    """Pool one result per imputation, as mice::pool.

    Each is a statsmodels result, a Fit, or a pair (estimates, covariance); or give all the
    estimates and all the `covariances`. Variances will do for a covariance. `df` is the
    complete-data degrees of freedom: by default a model's own, or infinite for plain numbers.
    """
    results = (
        [row for _, row in results.iterrows()]
        if isinstance(results, pd.DataFrame)
        else list(results)
    )
    if covariances is not None:
        covariances = list(
            covariances.to_numpy() if isinstance(covariances, pd.DataFrame) else covariances
        )
        if len(covariances) != len(results):
            raise DataError(
                f"There are {len(results)} estimates but {len(covariances)} covariances."
            )
        results = list(zip(results, covariances, strict=True))
    if len(results) < 2:
        raise ModelError("Pooling needs the results of at least two imputations.")
    parts = [_unpack(result, number) for number, result in enumerate(results)]
    first = parts[0]
    for number, part in enumerate(parts):
        if odd := sorted(set(part.terms) ^ set(first.terms)):
            raise ModelError(
                f"Result {number} differs from the first in its terms ({listed(odd)}). Fit one "
                "model to every imputation."
            )
    if terms is not None and len(terms) != len(first.terms):
        raise DataError(f"There are {len(first.terms)} estimates but {len(terms)} names for them.")
    if df is not None and not df > 0:
        raise DataError(f"df must be positive, not {df}.")
    lacking = {
        t
        for part in parts
        for t, v in zip(part.terms, np.diagonal(part.covariance), strict=True)
        if np.isnan(v)
    }
    fact = (
        f"Some results have no variance for {listed(sorted(lacking))}, so there is no pooled one."
    )
    orders = [[part.terms.index(term) for term in first.terms] for part in parts]
    return Estimates(
        title="Pooled estimates",
        parameters=tuple(map(_parameter, first.terms if terms is None else terms)),
        estimates=np.array(
            [part.estimate[order] for part, order in zip(parts, orders, strict=True)]
        ),
        covariances=np.array(
            [
                part.covariance[np.ix_(order, order)]
                for part, order in zip(parts, orders, strict=True)
            ]
        ),
        complete_df=first.df if df is None else float(df),
        n=first.n,
        pooled=True,
        notices=(Notice("no_variance", fact),) * bool(lacking),
    )


def _parameter(name: str) -> Parameter:
    """Other programs tell their intercept by its name alone."""
    return Parameter(name, Role.INTERCEPT if name in _INTERCEPTS else Role.SLOPE)


def _unpack(result: Any, number: int) -> _One:
    if isinstance(result, Estimates) and not result.pooled:
        terms, df = list(result.terms), result.residual_df
        return _One(terms, result.estimates[0], result.covariances[0], df, result.n)
    if hasattr(result, "params") and hasattr(result, "cov_params"):
        one = _from_statsmodels(result, number)
    elif isinstance(result, tuple | list) and len(result) == 2:
        one = _from_numbers(*result)
    else:
        raise DataError(
            f"Cannot pool a {type(result).__name__}: give statsmodels results, or estimates with "
            "covariances."
        )
    sound = np.isfinite(one.estimate) & ~(np.diagonal(one.covariance) < 0)
    if not sound.all():
        raise ModelError(
            f"Result {number} has no valid estimate or variance for "
            f"{listed(np.array(one.terms)[~sound])}."
        )
    return one


def _from_statsmodels(result: Any, number: int) -> _One:
    if not getattr(
        result, "converged", (getattr(result, "mle_retvals", None) or {}).get("converged", True)
    ):
        raise ModelError(f"Result {number} did not converge, so it cannot be pooled.")
    params, model = result.params, result.model
    if np.ndim(params) == 2:  # multinomial: a column for each level
        frame = pd.DataFrame(params)
        names = [f"{level}: {term}" for level in frame.columns for term in frame.index]
        params = pd.Series(frame.to_numpy().ravel("F"), index=names)
    elif not isinstance(params, pd.Series) and len(model.exog_names or ()) == len(params):
        params = pd.Series(params, index=model.exog_names)
    covariance = np.array(result.cov_params())
    lost = ~(np.diagonal(covariance) >= 0)  # as for a variance component on its boundary
    covariance[lost], covariance[:, lost] = np.nan, np.nan
    one = _from_numbers(params, covariance)
    df = (
        model.status.sum() - len(params)
        if hasattr(model, "status")
        else getattr(result, "df_resid", np.inf)
    )
    return one._replace(df=float(df), n=len(model.endog))


def _from_numbers(estimate: Any, covariance: Any) -> _One:
    estimate = pd.Series(estimate) if isinstance(estimate, dict) else estimate
    if (
        isinstance(estimate, pd.Series)
        and isinstance(covariance, pd.DataFrame)
        and set(covariance.index) == set(estimate.index)
    ):
        covariance = covariance.loc[estimate.index, estimate.index]
    try:
        values, spread = (
            np.atleast_1d(np.asarray(estimate, float)),
            np.atleast_1d(np.asarray(covariance, float)),
        )
    except (TypeError, ValueError):
        raise DataError("Estimates and covariances must be numbers.") from None
    if spread.shape == values.shape:
        spread = np.where(np.eye(len(values)), spread, np.nan)  # Joint tests are then undefined.
    if values.ndim != 1 or spread.shape != (len(values), len(values)):
        raise DataError(
            f"A covariance of shape {spread.shape} does not go with estimates of shape "
            f"{values.shape}."
        )
    names = (
        estimate.index
        if isinstance(estimate, pd.Series)
        else [f"x{j + 1}" for j in range(len(values))]
    )
    return _One(list(map(str, names)), values, spread)
