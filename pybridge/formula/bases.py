"""Polynomials and splines, with the columns that R's poly, bs and ns give."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pybridge.errors import DataError
from pybridge.formula.values import Terms, constants, flag, numeric
from pybridge.numerics.linalg import Array

_MAX_BASIS = 30
Basis = Callable[[Any], Terms]


def poly(x: Array, degree: float = 1, *, raw: Any = False) -> Basis:
    size = _size(degree)
    seen = present(x)
    if flag(raw):
        return partial(_basis, partial(_powers, 0, 1, size), np.eye(size + 1)[:, 1:])
    if len(np.unique(seen)) <= size:
        raise DataError("poly() needs more distinct values than its degree.")
    powers = partial(_powers, seen.mean(), seen.std(), size)
    r = np.linalg.qr(powers(seen), mode="r")
    return partial(_basis, powers, (np.linalg.inv(r) * np.sign(np.diagonal(r)))[:, 1:])


def bs(
    x: Array,
    df: float = 0,
    knots: Any = None,
    degree: float = 3,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Basis:
    first = 0 if flag(intercept) else 1  # the first B-spline that is kept
    inner = _size(df or degree) + first - _size(degree) - 1
    spline = _b_splines(present(x), inner, knots, boundary_knots, int(degree))
    return partial(_basis, spline, spline.c[:, first:])


def ns(
    x: Array, df: float = 1, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Basis:
    """Cubic splines with no curvature at the boundary: the null space of that constraint."""
    first = 0 if flag(intercept) else 1
    spline = _b_splines(present(x), _size(df) + first - 2, knots, boundary_knots, degree=3)
    used = spline.c[:, first:]
    curvature = spline(spline.t[[0, -1]], nu=2) @ used
    free = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return partial(_basis, partial(_straight_tails, spline), used @ free)


def present(x: Any) -> Array:
    """The numbers of a column that are not missing."""
    x = numeric(x)
    return x[~np.isnan(x)]


def _size(count: float) -> int:
    if not 1 <= count <= _MAX_BASIS:
        raise DataError(f"A polynomial or spline takes 1 to {_MAX_BASIS} terms, not {count:g}.")
    return int(count)


def _basis(evaluate: Callable[[Array], Array], rotation: Array, x: Any) -> Terms:
    values = (evaluate(numeric(x)) @ rotation).mT
    return Terms(values, tuple(str(j + 1) for j in range(rotation.shape[1])))


def _powers(centre: float, scale: float, degree: int, x: Array) -> Array:
    return ((x - centre) / scale)[..., None] ** np.arange(degree + 1)


def _b_splines(seen: Array, inner: int, knots: Any, boundary: Any, degree: int) -> Any:
    """Every B-spline between the boundary knots, with the inner ones given or at quantiles."""
    from scipy.interpolate import BSpline

    low, high = (seen.min(), seen.max()) if boundary is None else sorted(constants(boundary))
    if knots is None:
        at = _quantile_knots(seen[(low <= seen) & (seen <= high)], max(0, inner), low, high)
    else:
        at = np.sort(np.array(constants(knots), float))
    if not ((low < at) & (at < high)).all():
        raise DataError(
            f"A spline's knots must lie strictly between its boundary knots, {low:g} and {high:g}. "
            "Where most values are at one end, give knots = c(...), or use fewer terms."
        )
    grid = np.r_[np.full(degree + 1, low), at, np.full(degree + 1, high)]
    return BSpline(grid, np.eye(len(grid) - degree - 1), degree)


def _quantile_knots(inside: Array, count: int, low: float, high: float) -> Array:
    """As in R, one that falls on the boundary moves an eighth of the way to the next."""
    if not inside.size:
        raise DataError("No value lies between a spline's boundary knots.")
    at = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    if (at > low).any():
        at[at == low] += (at[at > low].min() - low) / 8
    if (at < high).any():
        at[at == high] -= (high - at[at < high].max()) / 8
    return at


def _straight_tails(spline: Any, x: Array) -> Array:
    inside = np.clip(x, spline.t[0], spline.t[-1])
    values = spline(inside)
    beyond = np.abs(x - inside) > 0
    values[beyond] += (x - inside)[beyond][:, None] * spline(inside[beyond], nu=1)
    return values
