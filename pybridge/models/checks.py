"""Fit checks: residuals, influence, collinearity, discrimination and calibration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pybridge.models.performance import calibration_curve, calibration_groups, checkable
from pybridge.numerics.cox import Cox
from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.linalg import Array, combine, gram
from pybridge.numerics.performance import performance
from pybridge.numerics.regression import Problem, orthonormal
from pybridge.parallel import one_blas_thread
from pybridge.results import Result
from pybridge.text import counted, text_table

if TYPE_CHECKING:
    from pybridge.models.fit import Fit

_TRUE_BY_FITTING = ("calibration_intercept", "calibration_slope")  # 0 and 1 on the rows fitted


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitChecks(Result):
    """Residuals, influence, collinearity, discrimination and calibration, over all imputations.

    >>> list(pb.fit("delirium ~ male", pb.demo_cohort()).checks().inflation)
    ['term', 'df', 'vif']
    """

    fit: Fit
    each: pd.DataFrame
    """A row for each imputation, under its own coefficients."""
    inflation: pd.DataFrame
    """Each term's variance inflation factor; for a factor the generalised one, per df."""
    calibration: pd.DataFrame
    rows: pd.DataFrame
    """Each row's standardised residual, leverage and Cook's distance, averaged. Never reported."""

    def heading(self) -> str:
        over = f", over {counted(self.fit.m, 'imputation')}" if self.fit.pooled else ""
        return f"Fit checks of {self.fit.formula}{over}"

    def tidy(self) -> pd.DataFrame:
        table = self.each.dropna(axis=1, how="all").agg(["mean", "median", "min", "max"]).T
        names = ["measure", "mean", "median", "lowest", "highest"]
        return table.reset_index().set_axis(names, axis=1)

    def shown(self) -> pd.DataFrame:
        table = self.tidy()
        return (
            table if self.fit.pooled else table.iloc[:, :2].set_axis(["measure", "value"], axis=1)
        )

    def text(self) -> str:
        return f"{super().text()}\n\n{text_table(self.inflation)}".rstrip()

    def summary(self) -> dict[str, Any]:
        return {"formula": self.fit.formula, "n": self.fit.n, "m": self.fit.m}

    def details(self) -> dict[str, Any]:
        return {"table": self.tidy(), "inflation": self.inflation, "calibration": self.calibration}


def check_fit(fit: Fit) -> FitChecks:
    sample = checkable(fit)
    figures = []
    groups = list[pd.DataFrame]()
    totals, counts = np.zeros((3, sample.table.rows)), np.zeros(sample.table.rows)
    with one_blas_thread():
        for draws in sample.batches():
            problem = sample.problem(draws)
            eta = combine(np.nan_to_num(fit.estimates[draws.start : draws.stop]), problem.x)
            found = performance(problem, eta)
            by_row, others = _influence(problem, eta)
            used = sample.used(draws)
            totals[:, used] += by_row.sum(axis=1)
            counts[used] += len(draws)
            if problem.time is None:
                sets = (problem.take(sets=slice(i, i + 1)) for i in range(len(draws)))
                groups += map(calibration_groups, sets, eta)
            if problem.family is BINOMIAL and (problem.weights == 1).all():
                found["hosmer_lemeshow_p"] = np.array([*map(_hosmer_lemeshow, groups[-len(eta) :])])
            own = {name: values for name, values in found.items() if name not in _TRUE_BY_FITTING}
            figures.append(pd.DataFrame(own | others))
    rows = pd.DataFrame(
        (totals[:, counts > 0] / counts[counts > 0]).T,
        sample.table.frame.index[counts > 0],
        ["residual", "leverage", "cooks_distance"],
    )
    return FitChecks(
        fit=fit,
        each=pd.concat(figures, ignore_index=True),
        inflation=_inflation(fit),
        calibration=calibration_curve(groups) if groups else pd.DataFrame(),
        rows=rows,
        **fit.origin,
    )


def _influence(problem: Problem, eta: Array) -> tuple[Array, dict[str, Array]]:
    """(3, B, n): R's rstandard, hatvalues and cooks.distance; and their summaries.

    A Cox model has deviance residuals, no leverage, and the score residual's distance for Cook's.
    """
    family, y, weights = problem.family, problem.y, problem.weights
    z = orthonormal(problem.x, baseline=problem.time is not None).z
    eta = eta if problem.offset is None else eta + problem.offset
    terms = max(1, z.shape[1])
    figures: dict[str, Array] = {}
    with np.errstate(all="ignore"):
        if problem.time is not None:
            weights = weights / weights.mean()
            model = Cox(z, problem.time[0], y[0], weights[0], eta)
            origin = np.zeros(z.shape[:2])
            martingale, score = model.residuals(origin)
            inverse = np.linalg.pinv(model(origin).information(slice(None)), hermitian=True)
            cook = ((inverse @ score) * score).sum(axis=1) / terms
            martingale = martingale / weights
            deviance = -2 * (martingale + np.where(y > 0, np.log(y - martingale), 0))
            residual = np.sign(martingale) * np.sqrt(deviance.clip(0))
            leverage = np.nan * cook
        else:
            mean, likelihood = family.evaluate(y, eta)
            working = weights * family.variance(mean)
            inverse = np.linalg.pinv(gram(z, working), hermitian=True)
            leverage = working * ((inverse @ z) * z).sum(axis=1)
            pearson = weights * (y - mean) ** 2 / family.variance(mean)
            dispersion = pearson.sum(axis=1) / (eta.shape[1] - terms)
            free = np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
            scale = free * (dispersion[:, None] if family.free_dispersion else 1)
            deviance = 2 * weights * (family.saturated(y) - likelihood)
            residual = np.sign(y - mean) * np.sqrt(deviance.clip(0) / scale)
            cook = pearson * leverage / (scale * free * terms)
            figures = {"dispersion": dispersion} if family is not BINOMIAL else {}
    rows = eta.shape[1]
    return np.array([residual, leverage, cook]), figures | {
        "largest_residual": np.fmax.reduce(np.abs(residual), axis=1),
        "residuals_beyond_3": (np.abs(residual) > 3).sum(axis=1),
        "largest_leverage": leverage.max(axis=1),
        "high_leverage_rows": np.heaviside(leverage - 3 * terms / rows, 0).sum(axis=1),
        "largest_cooks_distance": np.fmax.reduce(cook, axis=1),
        "influential_rows": (cook > 4 / rows).sum(axis=1),
    }


def _hosmer_lemeshow(groups: pd.DataFrame) -> float:
    rows, predicted, observed = groups.to_numpy().T
    variance = np.maximum(predicted * (1 - predicted), 1e-300)
    statistic = (rows * (observed - predicted) ** 2 / variance).sum()
    return chdtrc(len(groups) - 2, statistic) if len(groups) > 2 else np.nan


def _inflation(fit: Fit) -> pd.DataFrame:
    """Fox and Monette (1992), from the correlations of the coefficients, as car::vif."""
    slopes = np.array([fit.terms.index(term) for term in fit.slopes], int)
    covariance = fit.covariances[:, slopes[:, None], slopes]
    scale = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    correlation = covariance / (scale[:, None] * scale[..., None])
    inverse = np.linalg.pinv(correlation, hermitian=True)
    rows = []
    for label, span in fit.groups.items():
        if (own := np.flatnonzero(np.isin(slopes, span))).size:
            blocks = (
                np.linalg.det(matrix[:, own[:, None], own]) for matrix in (correlation, inverse)
            )
            rows.append((label, len(own), np.mean(np.multiply(*blocks) ** (1 / len(own)))))
    return pd.DataFrame(rows, columns=["term", "df", "vif"])
