"""pb.ipw: a regression on the complete rows, weighted to stand for all of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.design.panel import PREVIOUS
from pybridge.errors import DataError, Notice, distinct
from pybridge.formula.expression import columns_in
from pybridge.models.estimators.glm import Glm
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_with
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.families import ExponentialFamily
from pybridge.numerics.sandwich import Sandwich
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded
from pybridge.screens.attendance import Attendance
from pybridge.text import listed, text_table
from pybridge.weighting.weights import PositivityError, Weights

_LEVERAGE_CAP = 0.75


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WeightedFit(Fit):
    """A `Fit` with its `weights`. `balance` shows how far they make the observed rows like all.

    >>> fit = pb.ipw("delirium ~ male", pb.demo_cohort(), missing_model="~ male + depression")
    >>> fit.balance["term"].tolist()
    ['male', 'depression']
    """

    weights: Weights

    @property
    def balance(self) -> pd.DataFrame:
        return self.weights.balance()

    def details(self) -> dict[str, Any]:
        return super().details() | {"balance": self.balance}

    def heading(self) -> str:
        spread = "weights {weight_min:.2f} to {weight_max:.2f}, effective N {effective_n:,.0f}"
        weights = spread.format_map(self.figures)
        return f"{super().heading()}\nBeing observed {self.weights.model}; {weights}"

    def text(self) -> str:
        if not (balance := text_table(self.balance)):
            return super().text()
        title = "Standardized difference of the observed rows from all"
        return f"{super().text()}\n\n{title}\n{balance}"


@recorded
def ipw(
    formula: str,
    data: pd.DataFrame,
    *,
    missing_model: str | None = None,
    model: Repeated | None = None,
    family: str | None = None,
    event: object = None,
    stabilise: bool = True,
    trim: float | None = None,
    ignore_positivity: bool = False,
) -> WeightedFit:
    """Inverse probability weighting, with standard errors that allow for estimating the weights.

    missing_model: predictors of a row's being complete, as "~ x + z". By default, the formula's
        complete terms, and its outcome if that is complete.
    model: pb.GEE(id, time) weights each visit by the cumulative chance of not having dropped out.
        The missingness model then has an intercept for each visit, may use `yp` for the previous
        outcome (as it does by default), and takes other changing columns at the previous visit.
    stabilise: multiply the weights by the share of rows observed (in long data, the share still
        there at each visit), so that they average about 1. With independent rows that changes no
        estimate; in long data it keeps the late visits from outweighing the early ones.
    trim: cap the weights at this quantile, such as 0.99. That trades bias for precision.
    ignore_positivity: give the estimate even if some kind of subject is never observed.

    >>> pb.ipw("score ~ arm * visit", pb.demo_trial(), model=pb.GEE("id", "visit")).title
    'Weighted GEE (gaussian)'
    """
    regression = Regression.of(formula, data, model=model, family=family, event=event)
    regression.design.require_independent()
    with one_blas_thread():
        return weighted(regression, missing_model, stabilise, trim, ignore_positivity)


def weighted(
    regression: Regression,
    missing_model: str | None,
    stabilise: bool = True,
    trim: float | None = None,
    ignore_positivity: bool = False,
) -> WeightedFit:
    table = regression.table
    model = regression.model
    if model is not None and not (isinstance(model, GEE) and model.time):
        raise DataError("Weighting for dropout takes model=pb.GEE(id, time).")
    attendance = Attendance.of(regression, regression.columns, columns_in(missing_model, table))
    formula = regression.formula
    outcome = [attendance.term(PREVIOUS)] if model else [(part,) for part in formula.response]
    missing = attendance.parse(missing_model, [*formula.terms, *outcome])
    weights = Weights(attendance, missing, stabilise, trim)
    notices = list(table.notices(regression.columns))
    unknown = attendance.incomplete(regression.columns)
    if not model and len(unknown) > 1:
        fact = (
            f"The weights cannot depend on {listed(unknown)}, which are incomplete; if one's "
            "being missing depends on another, they are biased."
        )
        remedy = "Imputation allows for that."
        notices.append(Notice("weights_lack_column", fact, remedy, tuple(unknown)))
    if failure := weights.positivity_failure(formula.outcome_label):
        if not ignore_positivity:
            raise PositivityError(failure)
        remedy = "This estimate is biased: do not report it as a result."
        notices.append(Notice("positivity", failure, remedy))
    if model and model.correlation != "independence":
        fact = (
            "Weighted GEE uses the independence working correlation, under which weights by "
            "visit are valid."
        )
        notices.append(Notice("independence_correlation", fact))
    fit = fit_weighted(weights, regression)
    title = f"{fit.title} (positivity fails)" if failure else fit.title
    return replace(fit, title=title, notices=distinct(notices, fit.notices))


class _InverseProbability(Glm):
    """Heavy rows pull the fit towards themselves; inflating their residuals undoes that (HC3)."""

    def __init__(self, sample: Sample, weights: Weights) -> None:
        super().__init__(sample)
        self.weights = weights
        self.title += ", inverse probability weighted"
        if sample.design.id:
            self.title = f"Weighted GEE ({self.regression.family})"
        mean_weight = float(weights.values[sample.rows].mean())
        totals = partial(weights.totals, sample.rows)
        self.sandwich = Sandwich("HC3", totals, _LEVERAGE_CAP, mean_weight)

    def finish(self) -> None:
        super().finish()
        self.complete_df = np.inf
        self.figures = {"missing_model": str(self.weights.model), **self.weights.figures()}
        self.notices += self.weights.attendance.notices


def fit_weighted(weights: Weights, regression: Regression) -> WeightedFit:
    if not isinstance(regression.family, ExponentialFamily) or regression.formula.pair:
        raise DataError(
            "Weighting takes a GLM with one outcome in each row, not "
            f"{regression.formula.outcome_label} ({regression.family})."
        )
    if isinstance(regression.model, GEE):
        independent = replace(regression.model, correlation="independence")
        regression = replace(regression, model=independent)
    sample = Sample.of(weights.attendance.table, regression, within=weights.values > 0)
    sample = replace(sample, estimated_weights=weights.values)
    return WeightedFit.from_fit(fit_with(_InverseProbability(sample, weights)), weights=weights)
