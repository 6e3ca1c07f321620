"""The R checks of fitted and pooled models.

The first job of a fit leaves `found`, R's estimates from each data set, and `sets`, those data.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from pybridge.imputation.imputations import Imputations
from pybridge.models.estimates import Derived, Estimates
from pybridge.models.fit import Fit
from pybridge.rbridge.checks.figures import inference
from pybridge.rbridge.code import Code, Data, block, call, r
from pybridge.rbridge.jobs import Expected, Job, expect
from pybridge.rbridge.model_code import Model


def figures_of(fit: Fit, kind: str) -> list[Expected]:
    return [expect("n", ["rows"], fit.n or 0, "exact"), *inference(fit, kind)]


def model_job(fit: Estimates, made: Code | None = None) -> Job:
    """With `made`, R fits the data that this code makes, and not the fit's own."""
    if not isinstance(fit, Fit):
        return _numbers_job(fit)
    sample = fit.sample
    model = Model.of(fit)
    package, title = model.names
    notes: tuple[str, ...] = ()
    if isinstance(sample.source, Imputations):
        prepared, notes = model.prepared(sample)
        sets = r("sets <- lapply(@sets, prepared)", sets=model.data(sample.source))
        setup = block(model.definitions(), prepared, sets)
    elif made:
        setup = block(made, model.definitions(r("made")), r("sets <- list(made)"))
    else:
        setup = block(model.definitions(), r("sets <- list(@data)", data=model.data(sample.table)))
    by_mice = fit.pooled and not fit.robust and package in ("stats", "survival")
    if fit.pooled:
        package, title = ("mice", "pool") if by_mice else (package, f"{title}, pooled")
    return Job(
        package,
        title,
        block(setup, r("found <- lapply(sets, analyse)")),
        r("pooled_by_mice(found)" if by_mice else "combined(found)"),
        figures_of(fit, model.kind),
        cost=model.cost,
        why_not=model.why_not,
        conventions=(*model.conventions, *notes),
    )


def _numbers_job(fit: Estimates) -> Job:
    """Estimates from elsewhere: R can only pool them."""
    known = np.flatnonzero(fit.estimable)
    covariances = fit.covariances[:, known[:, None], known].reshape(-1, len(known))
    numbers = pd.DataFrame(covariances).add_prefix("covariance")
    numbers.insert(0, "estimate", fit.estimates[:, known].ravel())
    numbers.insert(0, "imputation", np.repeat(np.arange(fit.m) + 1.0, len(known)))
    found = call("estimates_from", Data(numbers, tuple(numbers)), df=float(np.min(fit.complete_df)))
    setup = r("found <- @found", found=found)
    return Job("mice", "pool.scalar", setup, r("combined(found)"), inference(fit, "pool"))


def kind_of(fit: Estimates) -> str:
    """The entry in the table of tolerances for a fit, or for the one that it comes from."""
    if isinstance(fit, Fit):
        return Model.of(fit).kind
    return kind_of(fit.basis) if isinstance(fit, Derived) else "pool"
