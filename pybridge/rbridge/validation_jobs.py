"""The R checks of fit checks and validation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.models.checks import FitChecks
from pybridge.models.performance import checkable, linear_predictor
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.jobs import Expected, Job, expect, model_cells, model_frame, problem_frame
from pybridge.rbridge.tolerances import FALSE_ALARM
from pybridge.study.external import ExternalValidation
from pybridge.study.result import Study

_PLAIN_ROWS = "The check covers one unweighted outcome in each row, without Firth's penalty."


def fit_check_jobs(checks: FitChecks) -> Iterator[Job]:
    fit, sample = checks.fit, checkable(checks.fit)
    problem, first = sample.problem(range(1)), checks.each.iloc[0].dropna()
    names = ["concordance", "auc", "brier", "largest_residual", "largest_leverage"]
    names += ["largest_cooks_distance"] * (fit.family != "cox")
    estimable = ~np.isnan(fit.estimates[0])
    yield Job(
        "survival" if fit.family == "cox" else "stats",
        "fit checks" + " of the first imputation" * fit.pooled,
        "validation",
        "check_fit_checks",
        lambda: {"data": problem_frame(problem, estimable), "family": fit.family},
        [expect(name, [name], first[name], "glm") for name in names if name in first],
        problem.x.size,
        _PLAIN_ROWS * bool(fit.firth or (problem.weights != 1).any()),
    )


def external_jobs(result: ExternalValidation) -> Iterator[Job]:
    fit, sample = result.fit, result.sample
    found = result.measures.set_index("measure")["external"].dropna()

    def arguments() -> dict[str, Any]:
        problems = (sample.problem(range(i, i + 1)) for i in range(sample.source.m))
        parts = (replace(p, x=linear_predictor(fit, p)[:, None]) for p in problems)
        frames = (
            problem_frame(p, np.ones(1, bool)).assign(imputation=i) for i, p in enumerate(parts)
        )
        return {"data": pd.concat(frames, ignore_index=True), "family": fit.family}

    names = [name for name in ("auc", "brier", "calibration_slope") if name in found]
    yield Job(
        "survival",
        "external validation",
        "validation",
        "check_external",
        arguments,
        [expect(name, [name], found[name], "glm", 1e-3) for name in names],
        model_cells(sample),
        _PLAIN_ROWS * bool(not names or (sample.problem(range(1)).weights != 1).any()),
    )


def optimism_jobs(study: Study) -> Iterator[Job]:
    """rms can neither impute nor select as we do, so it checks only a prespecified model."""
    validation, fit, question = study.validation, study.final.fit, study.question
    fixed = set(question.keep) == set(question.candidates) and not study.imputations
    if not (validation and fixed and fit.family == "binomial" and validation.unit == "rows"):
        return
    rows = validation.measures.set_index("measure").loc[["auc", "brier", "calibration_slope"]]
    sample, count = checkable(fit), validation.resamples
    margin = critical_t(max(1, count - 1), FALSE_ALARM / len(rows)) * np.sqrt(2) * rows["mc_error"]
    labels = [f"optimism of {name}" for name in rows.index]
    yield Job(
        "rms",
        "validate",
        "validation",
        "check_optimism",
        lambda: {
            "data": model_frame(sample, ~np.isnan(fit.estimates[0])),
            "resamples": count,
            "seed": study.seed % 2**31,
        },
        [Expected("optimism", labels, rows["optimism"].to_numpy(), margin.to_numpy())],
        count * model_cells(sample),
        _PLAIN_ROWS * fit.firth,
    )
