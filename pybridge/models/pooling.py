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

    >>> round(float(pb.pool([1.1, 0.9, 1.2], [0.04, 0.05, 0.04]).coefficients.iloc[0]), 2)
    1.07
    """
    results = _each(results)
    if covariances is not None:
        covariances = _each(covariances)
        if len(covariances) != len(results):
            raise DataError(
                f"There are {len(results)} estimates but {len(covariances)} covariances."
            )
        results = list(zip(results, covariances, strict=True))
    if len(results) < 2:
        raise ModelError("Pooling needs the results of at least two imputations.")
    parts = [_unpack(result, number) for number, result in enumerate(results)]
    first = parts[0]
    parts = [_in_order(part, first.terms, number) for number, part in enumerate(parts)]
    if terms is not None and len(terms) != len(first.terms):
        raise DataError(f"There are {len(first.terms)} estimates but {len(terms)} names for them.")
    if df is not None and not df > 0:
        raise DataError(f"df must be positive, not {df}.")
    covariance = np.array([part.covariance for part in parts])
    unknown = np.isnan(np.diagonal(covariance, axis1=1, axis2=2)).any(axis=0)
    lacking = sorted(np.array(first.terms)[unknown])
    fact = f"Some results have no variance for {listed(lacking)}, so there is no pooled one."
    parameters = tuple(map(_parameter, first.terms if terms is None else terms))
    if terms is None and isinstance(results[0], Estimates):
        parameters = results[0].parameters
    return Estimates(
        title="Pooled estimates",
        parameters=parameters,
        estimates=np.array([part.estimate for part in parts]),
        covariances=covariance,
        complete_df=first.df if df is None else float(df),
        n=first.n,
        pooled=True,
        notices=(Notice("no_variance", fact),) if lacking else (),
    )


def _each(given: Iterable[Any]) -> list[Any]:
    """A DataFrame has a row for each imputation."""
    return [row for _, row in given.iterrows()] if isinstance(given, pd.DataFrame) else list(given)


def _in_order(part: _One, terms: list[str], number: int) -> _One:
    if odd := sorted(set(part.terms) ^ set(terms)):
        raise ModelError(
            f"Result {number} differs from the first in its terms ({listed(odd)}). Fit one model "
            "to every imputation."
        )
    order = [part.terms.index(term) for term in terms]
    return _One(terms, part.estimate[order], part.covariance[np.ix_(order, order)])


def _parameter(name: str) -> Parameter:
    """Other programs tell their intercept by its name alone."""
    return Parameter(name, Role.INTERCEPT if name in _INTERCEPTS else Role.SLOPE)


def _unpack(result: Any, number: int) -> _One:
    if isinstance(result, Estimates) and not result.pooled:
        terms = list(result.terms)
        df = result.residual_df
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
    optimiser = getattr(result, "mle_retvals", None) or {}
    if not getattr(result, "converged", optimiser.get("converged", True)):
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
    df = getattr(result, "df_resid", np.inf)
    if hasattr(model, "status"):  # a Cox model, whose information is in its events
        df = model.status.sum() - len(params)
    return one._replace(df=float(df), n=len(model.endog))


def _from_numbers(estimate: Any, covariance: Any) -> _One:
    estimate = pd.Series(estimate) if isinstance(estimate, dict) else estimate
    named = isinstance(estimate, pd.Series)
    if (
        named
        and isinstance(covariance, pd.DataFrame)
        and set(covariance.index) == set(estimate.index)
    ):
        covariance = covariance.loc[estimate.index, estimate.index]
    try:
        values = np.atleast_1d(np.asarray(estimate, float))
        spread = np.atleast_1d(np.asarray(covariance, float))
    except (TypeError, ValueError):
        raise DataError("Estimates and covariances must be numbers.") from None
    if spread.shape == values.shape:
        spread = np.where(np.eye(len(values)), spread, np.nan)  # Joint tests are then undefined.
    if values.ndim != 1 or spread.shape != (len(values), len(values)):
        raise DataError(
            f"A covariance of shape {spread.shape} does not go with estimates of shape "
            f"{values.shape}."
        )
    names = estimate.index if named else [f"x{j + 1}" for j in range(len(values))]
    return _One(list(map(str, names)), values, spread)
