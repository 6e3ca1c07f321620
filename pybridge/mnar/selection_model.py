"""pb.selection_model: the whole curve of which ISNI is the tangent."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.imputation.imputations import Imputations
from pybridge.mnar.grids import as_grid, log_odds_ratios, refined
from pybridge.mnar.tipping import MOST_SHOWN, Scale, TippingCurve, nearest_root
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.numerics.descent import minimise
from pybridge.numerics.families import BINOMIAL, GAUSSIAN, POISSON
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import binary_problem, estimate, orthonormal
from pybridge.numerics.selection import Selection
from pybridge.parallel import Progress, open_workers, silent
from pybridge.results import Result, recorded
from pybridge.screens.isni.glm import Isni
from pybridge.screens.isni.isni import isni
from pybridge.text import bullets, listed, text_table

GOOD_GUIDE = 0.25  # standard errors between the tangent and the curve
_THINNING = 5  # of a grid too long to print


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SelectionModel(Result):
    """The fit at each gamma. `tipping_points` also says how far ISNI is a good guide to it.

    >>> pb.selection_model("delirium ~ male", pb.demo_cohort()).tipping_points["term"].tolist()
    ['male']
    """

    isni: Isni
    fit: Fit
    """Under MAR."""
    asked: Array
    grid: Array
    """The gammas asked for, and any more that the tipping points need."""
    fits: tuple[Fit, ...]
    scale: Scale

    @property
    def terms(self) -> tuple[str, ...]:
        return self.fit.slopes or self.fit.terms

    @cached_property
    def curve(self) -> TippingCurve:
        outcome = self.fit.regression.formula.outcome_label
        asked = {"gamma": self.asked}
        return TippingCurve(outcome, self.scale, asked, self.grid[:, None], self.fits)

    def along(self, term: str) -> pd.DataFrame:
        return self.curve.along(0, term)[1]

    def tangent(self, term: str) -> Array:
        j = self.fit.terms.index(term)
        return self.isni.estimate[j] + self.grid * self.isni.isni[j]

    def guide_ends(self, term: str) -> float:
        """The gamma nearest to zero at which ISNI's tangent is off by a quarter of an SE."""
        gap = np.abs(self.along(term)["estimate"].to_numpy() - self.tangent(term))
        error = self.fit.combined.std_error[self.fit.terms.index(term)]
        return nearest_root(self.grid, gap - GOOD_GUIDE * error)

    def sentence(self, term: str, word: Callable[[str], str] = str) -> str:
        guide = "throughout"
        if not np.isnan(end := self.guide_ends(term)):
            guide = f"until those odds are {self.scale.size(end)} as high"
        return f"{self.curve.sentence(0, term, word)} ISNI is a good guide {guide}."

    @property
    def tipping_points(self) -> pd.DataFrame:
        return pd.DataFrame(
            asdict(self.curve.tipping(0, term))
            | {"guide_ends": self.guide_ends(term), "sentence": self.sentence(term)}
            for term in self.terms
        )

    def heading(self) -> str:
        index = self.isni
        return (
            f"Selection model ({index.family}): {index.formula}\nLog-odds of being missing "
            f"{index.missing_model} + gamma x outcome; {index.rows_used()}"
        )

    def tidy(self) -> pd.DataFrame:
        return self.curve.tidy()

    def shown(self) -> pd.DataFrame:
        table = pd.concat(self.along(t).assign(by_isni=self.tangent(t)) for t in self.terms)
        too_long = len(self.asked) * len(self.terms) > MOST_SHOWN
        few = self.asked[::_THINNING] if too_long else self.asked
        names = ["term", "gamma", "estimate", "by_isni", "conf_low", "conf_high", "p_value"]
        return table.loc[table["gamma"].isin(few), names]

    def text(self) -> str:
        sentences = bullets(map(self.sentence, self.terms))
        return "\n\n".join([self.heading(), sentences, text_table(self.shown())])

    def summary(self) -> dict[str, Any]:
        keys = ("formula", "family", "missing_model", "n", "n_missing", "m")
        return {key: getattr(self.isni, key) for key in keys}

    def details(self) -> dict[str, Any]:
        return super().details() | {"tipping_points": self.tipping_points, "isni": self.isni.tidy()}


@recorded
def selection_model(
    formula: str,
    data: pd.DataFrame | Imputations,
    *,
    gamma: Iterable[float] | None = None,
    family: str | None = None,
    missing_model: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    event: object = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> SelectionModel:
    """Maximum likelihood under logit P(y missing) = s'α + γy, at each fixed γ.

    gamma: per unit of the outcome. By default, odds ratios from 1/20 to 20 for the event, or for
        each standard deviation of a gaussian or poisson outcome.
    The other options are those of `isni`. At γ = 0 this is `fit` on the observed outcomes.

    >>> found = pb.selection_model("delirium ~ male", pb.demo_cohort(), gamma=[-1, 1])
    >>> found.tidy()["gamma"].unique().tolist()
    [-1.0, 1.0]
    """
    options: dict[str, Any] = {"weights": weights, "offset": offset, "event": event}
    index = isni(formula, data, family=family, missing_model=missing_model, **options)
    sample = index.sample
    y = sample.problem(range(1)).y[0]
    _require_suitable(index, y[~np.isnan(y)])
    binary = sample.regression.family is BINOMIAL
    per = 1.0 if binary else float(np.nanstd(y, ddof=1))
    asked = log_odds_ratios() / per if gamma is None else as_grid(gamma, "gamma")
    grid = refined(asked)
    draws = range(index.m)
    with open_workers(workers) as pool:
        under_mar = fit_sample(sample)
        progress("Fitting the selection model", 0, len(draws))
        paths = list(pool.local(len(y)).map(partial(_path, index, grid), draws))
    estimates, covariances = (np.stack(part, axis=1) for part in zip(*paths, strict=True))
    reached = np.isfinite(estimates).any(axis=2).all(axis=1)
    if not reached[np.isin(grid, asked)].any():
        raise ModelError("The selection model did not converge. Try gammas nearer to zero.")
    fits = [
        replace(under_mar, estimates=e, covariances=c, figures={}) if g else under_mar
        for g, e, c in zip(grid[reached], estimates[reached], covariances[reached], strict=True)
    ]
    notices = [*index.notices, *under_mar.notices]
    if lost := listed((f"{g:.3g}" for g in grid[~reached]), quote=""):
        fact = f"The likelihood did not converge at gamma {lost}, which is left out."
        notices.append(Notice("gamma_not_converged", fact))
    premise = "the odds of {column} being missing are {size} as high "
    if binary:
        premise += "when the event occurs"
    else:
        premise += f"for each standard deviation ({per:.3g}) that it is higher"
    return SelectionModel(
        isni=index,
        fit=under_mar,
        asked=asked,
        grid=grid[reached],
        fits=tuple(fits),
        scale=Scale(premise, ratio=True, per=per),
        notices=distinct(notices),
        **index.origin,
    )


def _require_suitable(index: Isni, seen: Array) -> None:
    family = index.sample.regression.family
    if family not in (GAUSSIAN, BINOMIAL, POISSON):
        raise DataError("A selection model takes a gaussian, binomial or poisson outcome.")
    if family is not GAUSSIAN and (seen != np.rint(seen)).any():
        raise DataError(
            "A selection model needs one outcome in each row, not a proportion or rate."
        )
    if index.sample.regression.weight_kind == "sampling":
        raise DataError(
            "A selection model takes frequency weights, and these cannot be counts of people. "
            "For sampling weights, use delta adjustment."
        )
    if not index.n_missing:
        raise DataError("No outcome is missing in the rows used, so gamma would change nothing.")
    if index.firth:
        raise ModelError(
            "A predictor separates the outcome, so the likelihood has no maximum. Merge levels, "
            "or leave it out."
        )


def _path(index: Isni, grid: Array, draw: int) -> tuple[Array, Array]:
    """Estimates and covariances at each gamma, each search starting from its neighbour's end."""
    draws = range(draw, draw + 1)
    problem = index.sample.problem(draws)
    absent = np.isnan(problem.y[0])
    gaussian = problem.family is GAUSSIAN
    terms = problem.x.shape[1]
    seen = problem.take(~absent)
    basis = orthonormal(seen.x)
    start = estimate(seen)
    s = orthonormal(index.missing_matrix.build(index.sample.lookup(draws), 1, len(absent))).z
    alpha = estimate(replace(binary_problem(s, absent), weights=problem.weights)).coefficients[0]
    # The MAR fit goes into the offset, and a gaussian outcome is measured in residual SDs.
    unit = np.sqrt(start.deviance[0] / seen.weights.sum()) if gaussian else 1.0
    level = np.nanmean(problem.y) if gaussian else 0.0
    offset = np.nan_to_num(start.coefficients[0]) @ problem.x[0]
    offset += 0 if problem.offset is None else problem.offset[0]
    x = basis.to_coefficients.T @ problem.x[0, basis.kept]
    y = (problem.y[0] - level) / unit
    model = Selection(x, s[0], y, problem.family, (offset - level) / unit, problem.weights[0])
    back = np.full((terms, len(x)), np.nan)
    back[basis.kept] = unit * basis.to_coefficients
    # As in an ordinary linear model, the variance is estimated on its residual df.
    inflation = start.pearson[0] / unit**2 if gaussian else 1.0
    estimates = np.full((len(grid), terms), np.nan)
    covariances = np.full((len(grid), terms, terms), np.nan)
    log_sd = [0.0] if gaussian else []
    zero = int(np.searchsorted(grid, 0))
    for side in (range(zero, len(grid)), range(zero - 1, -1, -1)):
        theta = np.r_[np.zeros(len(x)), alpha, log_sd]
        for j in side:
            try:
                theta, spread = _maximum(model, theta, grid[j] * unit)
            except ModelError:
                break
            estimates[j] = start.coefficients[0] + back @ theta[: len(x)]
            covariances[j] = inflation * back @ spread[: len(x), : len(x)] @ back.T
    return estimates, covariances


def _maximum(model: Selection, start: Array, gamma: float) -> tuple[Array, Array]:
    @lru_cache(1)  # The search asks for the gradient and the curvature at the same point.
    def at(theta: bytes) -> tuple[float, Array, Array]:
        return model(np.frombuffer(theta), gamma)

    theta = minimise(lambda t: at(t.tobytes())[:2], start, "", lambda t: at(t.tobytes())[2])
    _, gradient, curvature = model(theta, gamma)
    inverse = np.linalg.pinv(curvature, 1e-10, hermitian=True)
    return theta - inverse @ gradient, 2 * inverse
