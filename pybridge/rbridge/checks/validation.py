"""The R checks of fit checks and validation. The first two continue from the fit's own check."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pybridge.imputation.imputations import Imputations
from pybridge.models.checks import FitChecks
from pybridge.models.performance import checkable
from pybridge.numerics.families import BINOMIAL, COX
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.code import block, call, r
from pybridge.rbridge.jobs import Expected, Job, expect, not_covered
from pybridge.rbridge.model_code import Model, family_in_r
from pybridge.rbridge.tolerances import FALSE_ALARM
from pybridge.study.result import Study
from pybridge.validation.external import ExternalValidation

_PLAIN_ROWS = "The check covers one unweighted outcome in each row, without Firth's penalty."


def fit_checks_job(checks: FitChecks) -> Job:
    fit = checks.fit
    first = checks.each.iloc[0].dropna()
    names = ["concordance", "auc", "brier", "largest_residual", "largest_leverage"]
    if fit.regression.family is not COX:
        names.append("largest_cooks_distance")
    weighted = (checkable(fit).problem(range(1)).weights != 1).any()
    return Job(
        fit.regression.family.in_r[0],
        "fit checks of the first imputation" if fit.pooled else "fit checks",
        answer=r("fit_checks(found[[1]]$fit)"),
        expected=[expect(name, [name], first[name], "glm") for name in names if name in first],
        continues=True,
        why_not=_PLAIN_ROWS if fit.firth or weighted else "",
    )


def external_job(result: ExternalValidation) -> Job:
    sample = result.sample
    found = result.measures.set_index("measure")["external"].dropna()
    names = [name for name in ("auc", "brier", "calibration_slope") if name in found]
    model = Model(sample.regression)
    data = model.data(sample.source)
    prepared = model.prepared(sample)[0]
    sets = (
        call("lapply", data, r("prepared"))
        if isinstance(sample.source, Imputations)
        else call("list", data)
    )
    given = r("found, formula"), family_in_r(sample.regression), r("sets[[1]]"), sets
    weighted = (sample.problem(range(1)).weights != 1).any()
    return Job(
        "survival",
        "external validation",
        prepared,
        call("external_performance", *given),
        [expect(name, [name], found[name], Model.of(result.fit).kind, 1e-3) for name in names],
        continues=True,
        why_not=_PLAIN_ROWS if weighted or not names else "",
    )


def optimism_jobs(study: Study) -> Iterator[Job]:
    """rms can neither impute nor select as we do, so it checks only a prespecified model."""
    validation, fit, question = study.validation, study.final.fit, study.question
    if not validation:
        return
    fixed = set(question.keep) == set(question.candidates) and not study.imputations
    if not (fixed and fit.regression.family is BINOMIAL and validation.unit == "rows"):
        yield not_covered("the bootstrap validation")
        return
    rows = validation.measures.set_index("measure").loc[["auc", "brier", "calibration_slope"]]
    model = Model.of(fit)
    count = validation.resamples
    margin = critical_t(max(1, count - 1), FALSE_ALARM / len(rows)) * np.sqrt(2) * rows["mc_error"]
    labels = [f"optimism of {name}" for name in rows.index]
    yield Job(
        "rms",
        "validate",
        block(model.formula(), call("set.seed", study.seed % 2**31)),
        call("optimism_by_rms", r("formula"), model.data(), resamples=count),
        [Expected("optimism", labels, rows["optimism"].to_numpy(), lambda _: margin.to_numpy())],
        headline=False,
        cost=count,
        why_not=_PLAIN_ROWS if fit.firth else "",
    )
