"""pb.sensitivity: impute under MAR, then see how far the conclusion can be pushed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.impute import impute_afresh
from pybridge.mnar.delta.adjustment import Sensitivity, Visits, adjust
from pybridge.mnar.delta.shifts import usual_columns
from pybridge.mnar.reference import METHODS, ReferenceImputer
from pybridge.models.fitting import fit_regression
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.parallel import Progress, open_workers, silent
from pybridge.results import recorded
from pybridge.screens.dropout import dropout_in

_USUAL_M = 100


@recorded
def sensitivity(
    formula: str,
    data: pd.DataFrame | Imputations,
    *,
    delta: Mapping[str, Any] | Sequence[Any] | None = None,
    arm: str | None = None,
    visits: Visits = None,
    cumulative: bool = False,
    reference: object = None,
    terms: str | Iterable[str] = (),
    family: str | None = None,
    model: Repeated | None = None,
    weights: str | None = None,
    offset: str | None = None,
    event: object = None,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    method: str | Mapping[str, str] | None = None,
    m: int | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Sensitivity:
    """Delta adjustment (Rubin, 1987; van Buuren, 2018, section 3.8), with tipping points.

    Imputed values of a continuous column move by delta; for a binary or ordinal one, the log-odds
    of the event or of a higher level do. Other columns keep their imputations, so delta is the gap
    between the true and the MAR-imputed values. Delta 0 is `fit` on `impute(data, formula=...)`.

    delta: {column: deltas}, {column: {arm: deltas}}, or the columns or the deltas alone. By
        default the outcome, or if that is complete the incomplete predictors, each in turn.
    arm: the column of arms. Two arms' deltas are crossed, which gives a map.
    visits: the only visits shifted, or {visit: multiple of delta}.
    cumulative: delta adds up over a subject's successive missed visits.
    reference: the arm with which the others are compared. It adds reference-based imputation.
    terms: the effects whose tipping points are sought. By default the arm's, or all.
    columns, exclude, method, m (100), iterations, seed: as in `impute`. For long data `columns`
        adds to the formula's own, as a trial's plan would. Or pass imputations as the data.

    >>> found = pb.sensitivity("delirium ~ male", pb.demo_cohort(), delta=[-1, 1], m=2, seed=1)
    >>> found.tidy()["delta"].unique().tolist()
    [-1.0, 1.0]
    """
    specify = partial(Regression.of, formula, model=model, arm=arm, reference=reference)
    specify = partial(specify, family=family, weights=weights, offset=offset, event=event)
    regression = specify(data)
    table = regression.table
    design = regression.design
    if model is None:  # Long data lack more than their cells show, so they must wait.
        _wanted(delta, table, regression)
    if reference is not None and (arm is None or isinstance(data, Imputations)):
        raise DataError("A reference arm needs the column of arms, and the incomplete data.")
    if isinstance(data, Imputations):
        imputing = (columns, exclude, method, m, iterations, seed)
        if any(option not in (None, ()) for option in imputing):
            raise DataError("These are imputations already; give options of imputing to impute.")
        imputed = data
    else:
        if model:
            design.require_visits("Imputing long data")
        if model or columns is not None:
            columns = [*as_names(columns), *regression.columns, *as_names(arm)]
        options = regression.imputation_options(columns, exclude=exclude, method=method)
        m = _USUAL_M if m is None else m
        imputed = impute_afresh(design, options, m, iterations, seed, workers, progress)
    with open_workers(workers) as pool:
        regression = specify(imputed)
        result = adjust(
            fit_regression(imputed, regression),
            _wanted(delta, imputed.table, regression),
            visits=visits,
            cumulative=cumulative,
            terms=as_names(terms),
            workers=pool,
            progress=progress,
        )
        result = _with_alternatives(result, progress)
    return replace(
        result,
        dropout=dropout_in(regression),
        original=table.original,
        drawn_seed=None if imputed is data else imputed.seed,
        notices=distinct(imputed.notices, result.notices),
    )


def _wanted(delta: Any, table: Table, regression: Regression) -> dict[str, Any]:
    if isinstance(delta, Mapping):
        wanted = dict(delta)
    elif delta is not None and np.asarray(delta).dtype.kind in "UO":  # Names, not numbers.
        wanted = dict.fromkeys(as_names(delta))
    else:
        wanted = dict.fromkeys(usual_columns(table, regression), delta)
    if not wanted:
        raise DataError("No column of the formula has missing values that can be shifted.")
    table.columns(wanted)
    return wanted


def _with_alternatives(result: Sensitivity, progress: Progress) -> Sensitivity:
    regression = result.fit.regression
    label = "Observed visits" if regression.model else "Complete cases"
    fits = {}
    try:
        fits[label] = fit_regression(regression.table, regression).with_arms()
    except ModelError as error:
        fact = f"There is no complete-case fit to compare with. {error}"
        result = replace(result, notices=(*result.notices, Notice("no_complete_case_fit", fact)))
    if regression.design.reference is not None:
        progress("Imputing from the reference arm", 0, 1)
        imputer = ReferenceImputer(regression, result.fit.m, result.seed)
        fits |= {title: imputer.fit(key) for key, title in METHODS.items() if key != "mar"}
    return replace(result, alternatives=tuple(fits.items()))
