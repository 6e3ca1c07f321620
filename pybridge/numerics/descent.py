"""Minimising a deviance that need not be convex, given its gradient."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pybridge.errors import ModelError
from pybridge.numerics.linalg import Array

Deviance = Callable[[Array], tuple[float, Array]]
TOO_COMPLEX = (
    "The repeated-measures model did not converge. Try a simpler covariance or fewer random "
    "effects, and look for a visit with very few observed values."
)
_BORROWED_STEPS = 12
_STEP = 1e-5  # parameters are on the scale of 1


def derivatives(function: Callable[[Array], Array], theta: Array) -> Array:
    """Central differences, with the parameter on the first axis."""
    steps = _STEP * np.eye(len(theta))
    return np.array([function(theta + h) - function(theta - h) for h in steps]) / (2 * _STEP)


def hessian(deviance: Deviance, theta: Array) -> Array:
    rough = derivatives(lambda at: deviance(at)[1], theta)
    return (rough + rough.T) / 2


def minimise(
    deviance: Deviance,
    theta: Array,
    failure: str,
    curvature: Callable[[Array], Array] | None = None,
    memory: list[Array] | None = None,
) -> Array:
    """Newton's method, with the Hessian's eigenvalues made positive and the step halved.

    Without a `curvature` function, the Hessian is taken by differences. `memory` keeps it for a
    similar problem, whose first steps then update it by BFGS instead.
    """
    steps, memory = _STEP / 10 * np.eye(len(theta)), [] if memory is None else memory
    borrowed = _BORROWED_STEPS if memory else 0
    with np.errstate(all="ignore"):
        value, gradient = deviance(theta)
        for turn in range(100):
            if turn >= borrowed:
                rough = (
                    curvature(theta)
                    if curvature
                    else np.array([deviance(theta + h)[1] - gradient for h in steps]) / (_STEP / 10)
                )
                memory[:] = [(rough + rough.T) / 2]
            if not np.isfinite(matrix := memory[0]).all():
                break
            sizes, axes = np.linalg.eigh(matrix)
            step = -axes @ (gradient @ axes / np.maximum(np.abs(sizes), 1e-7))
            near = -step @ gradient < (1e-7 if turn >= borrowed else 1e-10)
            if near and sizes[0] > -1e-4 * sizes[-1]:
                if sizes[0] < 1e-4 * sizes[-1]:
                    memory.clear()  # At a boundary it tells nothing of the next problem.
                return theta + step
            step /= max(1.0, np.abs(step).max())
            for _ in range(30):
                trial = deviance(theta + step)
                if trial[0] <= value + 1e-6 + 1e-9 * abs(value):
                    break
                step /= 2
            change, pushed = trial[1] - gradient, matrix @ step
            if turn < borrowed and change @ step > 0:
                memory[0] = matrix + np.outer(change, change / (change @ step))
                memory[0] -= np.outer(pushed, pushed / (pushed @ step))
            theta, (value, gradient) = theta + step, trial
    raise ModelError(failure)
