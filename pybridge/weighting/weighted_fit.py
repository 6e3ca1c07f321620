"""pb.ipw: a regression on the complete rows, weighted to stand for all of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.design.panel import PREVIOUS
from pybridge.errors import DataError, Notice, distinct
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula
from pybridge.models.fitting import fit_sample
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Repeated
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.models.visits import analysed_table
from pybridge.numerics.families import FAMILIES
from pybridge.numerics.linalg import at_least
from pybridge.numerics.regression import orthonormal
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded
from pybridge.screens.attendance import Attendance, columns_in
from pybridge.text import listed, text_table
from pybridge.weighting.weights import PositivityError, Weights

_WEIGHT = "(weight)"
_LEVERAGE_CAP = 0.75


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WeightedFit(Fit):
    weights: Weights

    @property
    def balance(self) -> pd.DataFrame:
        return self.weights.balance()

    def details(self) -> dict[str, Any]:
        return super().details() | {"balance": self.balance}

    def heading(self) -> str:
        figures = self.figures
        return (
            f"{super().heading()}\nBeing observed {figures['missing_model']}; weights "
            f"{figures['weight_min']:.2f} to "
            f"{figures['weight_max']:.2f}, effective N {figures['effective_n']:,.0f}"
        )

    def text(self) -> str:
        balance = text_table(self.balance)
        return (
            super().text()
            + f"\n\nStandardized difference of the observed rows from all\n{balance}"
            * bool(balance)
        )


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
    trim: cap the weights at this quantile, such as 0.99. That trades bias for precision.
    ignore_positivity: give the estimate even if some kind of subject is never observed.
    """
    table = analysed_table(formula, data, model)
    if model is None:
        table.require_independent()
    regression = Regression.parse(formula, table, family=family, event=event)
    with one_blas_thread():
        return weighted(
            table,
            regression,
            missing_model,
            model,
            stabilise=stabilise,
            trim=trim,
            ignore_positivity=ignore_positivity,
        )


def weighted(
    table: Table,
    regression: Regression,
    missing_model: str | None,
    model: Repeated | None,
    *,
    stabilise: bool = True,
    trim: float | None = None,
    ignore_positivity: bool = False,
) -> WeightedFit:
    if model is not None and not (isinstance(model, GEE) and model.time):
        raise DataError("Weighting for dropout takes model=pb.GEE(id, time).")
    id, time = (model.id, model.time) if model else (None, None)
    attendance = Attendance.of(
        table, regression, regression.columns, id, time, columns_in(missing_model, table)
    )
    if missing_model:
        missing = attendance.parse(missing_model)
    else:
        outcome = (
            [attendance.term(PREVIOUS)]
            if model
            else [(part,) for part in regression.formula.response]
        )
        missing = Formula((), attendance.known([*regression.formula.terms, *outcome]))
    weights = Weights(attendance, missing, stabilise, trim)
    notices = list(table.notices(regression.columns))
    unknown = attendance.incomplete(regression.columns)
    if not model and len(unknown) > 1:
        fact = (
            f"The weights cannot depend on {listed(unknown)}, which are incomplete; if one's "
            "being missing depends on another, they are biased."
        )
        notices.append(Notice("weights_lack_column", fact, "Imputation allows for that.", tuple(unknown)))
    if failure := weights.positivity_failure():
        if not ignore_positivity:
            raise PositivityError(failure)
        notices.append(Notice("positivity", failure, "This estimate is biased: do not report it as a result."))
    if model and model.correlation != "independence":
        notices.append(
            Notice("independence_correlation", 
                "Weighted GEE uses the independence working correlation, under which weights by "
                "visit are valid."
            )
        )
    fit = fit_weighted(weights, regression)
    return replace(
        fit,
        title=fit.title + " (positivity fails)" * bool(failure),
        notices=distinct(notices, fit.notices),
    )


def fit_weighted(weights: Weights, regression: Regression) -> WeightedFit:
    if regression.family not in FAMILIES.keys() - {"cox"} or regression.formula.pair:
        raise DataError(
            "Weighting takes a GLM with one outcome in each row, not "
            f"{regression.formula.outcome_label} ({regression.family})."
        )
    attendance, family = weights.attendance, FAMILIES[regression.family]
    table = attendance.table.with_columns([Column(_WEIGHT, "continuous", weights.values)])
    sample = Sample.of(table, replace(regression, weights=Expression.parse(_WEIGHT, table)))
    plain, problem = fit_sample(sample, robust="HC0"), sample.problem(range(1))
    basis = orthonormal(problem.x)
    mean = family.mean(
        np.nan_to_num(plain.estimates[0]) @ problem.x[0]
        + (0 if problem.offset is None else problem.offset[0])
    )
    z, w = basis.z[0], problem.weights[0]
    bread = np.linalg.inv(z * (w * family.variance(mean)) @ z.T / family.k)
    scores = np.zeros((len(z), table.rows))
    # Heavy rows pull the fit towards themselves; inflating their residuals undoes that (HC3).
    leverage = np.minimum(
        w * family.variance(mean) / family.k * ((bread @ z) * z).sum(axis=0), _LEVERAGE_CAP
    )
    scores[:, sample.rows] = z * w * (problem.y[0] - mean) / (1 - leverage)
    influence = bread @ weights.influence(scores)
    subjects = len(np.unique(weights.subject[attendance.observed | attendance.at_risk]))
    sandwich = influence @ influence.T * subjects / (subjects - 1)
    if plain.firth:
        sandwich = at_least(sandwich, bread * w.mean())
    covariances = plain.covariances.copy()
    covariances[0][np.ix_(basis.kept, basis.kept)] = (
        basis.to_coefficients @ sandwich @ basis.to_coefficients.T
    )
    figures = {"missing_model": str(weights.model), **weights.figures()}
    title = (
        f"Weighted GEE ({family.name})"
        if attendance.panel
        else f"{plain.title}, inverse probability weighted"
    )
    panel = attendance.panel
    return WeightedFit.of(
        plain,
        model=panel and GEE(panel.id, panel.time, correlation="independence"),
        title=title,
        covariances=covariances,
        complete_df=np.inf,
        robust=None,
        figures=figures,
        notices=distinct(plain.notices, attendance.notices),
        weights=weights,
    )
