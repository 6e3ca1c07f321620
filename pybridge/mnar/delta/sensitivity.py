"""pb.sensitivity: impute under MAR, then see how far the conclusion can be pushed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import as_names
from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.impute import impute
from pybridge.mnar.delta.adjustment import Sensitivity, Visits, adjust
from pybridge.mnar.delta.shifts import usual_columns
from pybridge.mnar.reference import METHODS, ReferenceImputer
from pybridge.models.arms import with_differences
from pybridge.models.fitting import fit_regression
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated, require_visits
from pybridge.models.result import Fit
from pybridge.models.visits import analysed_table
from pybridge.parallel import Progress, open_workers, settle_seed, silent
from pybridge.results import recorded
from pybridge.screens.dropout import describe_dropout

_M = 100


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
    """
    options: dict[str, Any] = {
        "family": family,
        "weights": weights,
        "offset": offset,
        "event": event,
    }
    table = data.table if isinstance(data, Imputations) else analysed_table(formula, data, model)
    regression = Regression.parse(formula, table, **options)
    if model is None:  # Long data lack more than their cells show, so they must wait.
        _wanted(delta, table, regression)
    if reference is not None and (arm is None or isinstance(data, Imputations)):
        raise DataError("A reference arm needs the column of arms, and the incomplete data.")
    if isinstance(data, Imputations):
        if any(
            given not in (None, ()) for given in (columns, exclude, method, m, iterations, seed)
        ):
            raise DataError("These are imputations already; give options of imputing to impute.")
        imputed = data
    else:
        id, time = require_visits(model, "Imputing long data") if model else (None, None)
        extra = [*regression.columns, *filter(None, [arm])]
        imputed = impute(
            table.declarations.attached_to(table.frame),
            m=_M if m is None else m,
            iterations=iterations,
            columns=None if columns is None and not model else [*as_names(columns), *extra],
            exclude=exclude,
            formula=formula,
            family=regression.family,
            event=event,
            method=method,
            id=id,
            time=time,
            seed=settle_seed(seed),
            workers=workers,
            progress=progress,
        )
    with open_workers(workers) as pool:
        regression = Regression.parse(formula, imputed.table, **options)
        result = adjust(
            fit_regression(imputed, regression, model),
            _wanted(delta, imputed.table, regression),
            arm=arm,
            reference=reference,
            visits=visits,
            cumulative=cumulative,
            terms=as_names(terms),
            workers=pool,
            progress=progress,
        )
        notices: list[Notice] = []
        others = dict(_alternatives(result, regression, arm, reference, notices, progress))
    outcome = regression.formula.response[0]
    retention = (
        describe_dropout(imputed.table, outcome.label, model.id, model.time, arm, event)
        if model and model.time and outcome.is_column
        else None
    )
    return replace(
        result,
        alternatives=tuple(others.items()),
        dropout=retention,
        original=table.original,
        drawn_seed=None if imputed is data else imputed.seed,
        notices=distinct(imputed.notices, result.notices, notices),
    )


def _wanted(delta: Any, table: Table, regression: Regression) -> dict[str, Any]:
    if isinstance(delta, Mapping):
        wanted = dict(delta)
    elif delta is not None and np.asarray(delta).dtype.kind in "UO":
        wanted = dict.fromkeys(as_names(delta))
    else:
        wanted = dict.fromkeys(usual_columns(table, regression), delta)
    if not wanted:
        raise DataError("No column of the formula has missing values that can be shifted.")
    table.columns(wanted)
    return wanted


def _alternatives(
    result: Sensitivity,
    regression: Regression,
    arm: str | None,
    reference: object,
    notices: list[Notice],
    progress: Progress,
) -> Iterator[tuple[str, Fit]]:
    table, model = result.imputations.table, result.fit.model
    try:
        observed = fit_regression(table, regression, model)
        label = "Observed visits" if model else "Complete cases"
        yield label, with_differences(observed, arm, reference)
    except ModelError as error:
        notices.append(Notice("no_complete_case_fit", f"There is no complete-case fit to compare with. {error}"))
    if reference is not None and arm:
        progress("Imputing from the reference arm", 0, 1)
        require_visits(model, "Reference-based imputation")
        assert model is not None
        imputer = ReferenceImputer(
            table, regression, model, arm, reference, result.fit.m, result.seed
        )
        for method in (method for method in METHODS if method != "mar"):
            yield METHODS[method], imputer.fit(method)
