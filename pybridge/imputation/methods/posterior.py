"""Drawing a regression's parameters, which is what makes an imputation proper."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.errors import ModelError
from pybridge.imputation.engine.visit import Visit, exponentiated
from pybridge.numerics.linalg import Array, Cholesky, apply, combine
from pybridge.numerics.newton import ALL, Likelihood, Optimum, maximise, with_prior

Model = Callable[[slice], Likelihood]
"""The likelihood of some of the chains."""


class LinearDraw(NamedTuple):
    """Coefficients span the whole design, and are zero where a term is not a predictor."""

    estimate: Array
    drawn: Array
    sigma: Array  # (chains, 1)


def draw_linear(visit: Visit, response: Array | None = None) -> LinearDraw:
    """σ*² = RSS / χ²(n - p), then β* ~ N(β̂, σ*² (X'X)⁻¹), from cross-products alone.

    A `response` (chains or 1, rows), with 0 in the rows not fitted, takes the column's place.
    """
    step = visit.step
    gram = visit.gram()
    basis = visit.basis
    if response is None:
        span = visit.chains.layout.spans[step.column.name]
        scores = np.arange(1.0, step.column.width + 1)  # an ordinal's codes, from its indicators
        cross = gram[:, :, span] @ scores
        total = cross[:, span] @ scores
    else:
        cross = visit.chains.cross(response)
        total = np.vecdot(response, response)
    if basis is None:
        cross = cross.take(step.terms, axis=1)
        square = gram.take(step.terms, axis=1).take(step.terms, axis=2)
    else:
        cross = apply(basis, cross)
        square = basis @ gram @ basis.mT
    # The prior weighs in at the last sweep's residual variance, so it never blunts a tight fit.
    precision = Cholesky(square + visit.memory.get("variance", 1.0) * visit.prior())
    estimate = precision.solve(cross)
    deviation = precision.draw(visit.random.normal(len(step.terms)))
    residual = total + (estimate * (apply(square, estimate) - 2 * cross)).sum(axis=-1)
    df = max(1, len(step.rows) - len(step.terms))
    residual = np.maximum(residual, 1e-15 * len(step.rows))[:, None]
    visit.memory["variance"] = np.maximum(residual / df, 1e-10 * len(step.rows))[:, None]
    sigma = np.sqrt(residual / visit.random.chi_square(df))
    if basis is not None:
        drawn = combine(estimate + sigma * deviation, basis)
        return LinearDraw(combine(estimate, basis), drawn, sigma)
    both = np.zeros((2, *gram.shape[:2]))
    both[:, :, step.terms] = estimate, estimate + sigma * deviation
    return LinearDraw(both[0], both[1], sigma)


def draw_near_mode(visit: Visit, model: Model, prior: Array, start: Array) -> Array:
    """θ* ~ N(mode, information⁻¹). The search starts at the last sweep's mode.

    A sweep barely changes the information, so it may serve up to five. The last sweep, whose
    draws are kept, always has its own.
    """
    rows = len(visit.step.rows)
    memory = visit.memory
    chains = visit.chains
    only_sweep = "mode" not in memory and not chains.sweeps_left

    def climb(sets: slice, start: Array, information: Cholesky | None) -> Optimum:
        return maximise(
            # The ridge outweighs single-precision rounding, and nothing else.
            with_prior(model(sets), prior + 1e-6 * rows * np.eye(len(prior))),
            start,
            # A small part of the sampling variance, before a last step that removes most of it.
            tolerance=0.2 + 0.005 * len(prior),
            reuse_below=0 if only_sweep else max(0.05 * rows, 0.5 * len(prior)),
            information=information,
        )

    if "mode" not in memory:  # The first chain finds the way for all.
        first = climb(slice(1), start[None], None)
        memory["mode"] = np.repeat(first.estimate, chains.count, axis=0)
        memory["information"] = first.information.repeated(chains.count)
    fresh = chains.sweeps_left % 5 == 0
    optimum = climb(ALL, memory["mode"], None if fresh else memory.get("information"))
    if not optimum.converged.all():  # One extreme imputation can put the last mode far off.
        optimum = climb(ALL, np.tile(start, (chains.count, 1)), None)
    if not optimum.converged.all():
        raise not_converged(visit)
    visit.memory["mode"] = optimum.estimate
    if visit.chains.sweeps_left:
        visit.memory["information"] = optimum.information
    else:
        visit.memory.pop("information", None)
    return optimum.estimate + optimum.information.draw(visit.random.normal(len(prior)))


def not_converged(visit: Visit) -> ModelError:
    return ModelError(
        f"The imputation model for '{visit.step.column.name}' did not converge. Give it "
        "fewer predictors, or look for extreme values among them."
    )


def draw_levels(visit: Visit, probabilities: Array) -> Array:
    """One value per row from probabilities (chains, levels, rows)."""
    support = visit.step.support
    if visit.likelihood:
        with np.errstate(divide="ignore"):
            prior = np.log(probabilities.clip(0))
        probabilities = exponentiated(prior + visit.likelihood(support[None, :, None]))
    return support[visit.lot(probabilities)]


def of_codes(visit: Visit, model: Callable[[Array, Array], Likelihood]) -> Model:
    """From a likelihood of the predictors and the column's codes."""
    x, codes = visit.x_single(), visit.codes()
    return lambda sets: model(x[sets], codes[sets])


def level_counts(visit: Visit) -> Array:
    if "counts" not in visit.memory:
        visit.memory["counts"] = np.unique(visit.y[~np.isnan(visit.y)], return_counts=True)[1]
    return visit.memory["counts"]
