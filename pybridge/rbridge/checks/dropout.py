"""The R checks of the models of dropout: weighted, reference-based, mixture and joint."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pybridge.mnar.joint import JointFit
from pybridge.mnar.mixture import MixtureFit
from pybridge.mnar.reference import ReferenceFit
from pybridge.models.arms import Differences
from pybridge.models.repeated import GEE
from pybridge.models.result import Fit
from pybridge.numerics.rubin import Pooled
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.checks.estimand import arm_contrasts, value_in_r
from pybridge.rbridge.checks.figures import estimable
from pybridge.rbridge.checks.model import figures_of
from pybridge.rbridge.code import Code, block, call, column, columns, r
from pybridge.rbridge.jobs import Expected, Job, expect
from pybridge.rbridge.model_code import Model, family_in_r, one_sided
from pybridge.rbridge.tolerances import FALSE_ALARM
from pybridge.screens.attendance import Attendance
from pybridge.weighting.weighted_fit import WeightedFit


def attendance_in_r(model: Model, attendance: Attendance) -> Code:
    """Defines `formula` and `attendance`, from the user's rows."""
    panel = attendance.panel
    model = replace(
        model, model=GEE(panel.id, panel.time) if panel else None, also=attendance.columns
    )
    data = model.data()
    found = call(
        "attendance_of",
        r("formula"),
        r("@data[@names]", data=data, names=columns(data.names)),
        needed=columns(attendance.needed),
        set_aside=columns(attendance.stray) if attendance.stray else None,
        long=r("long") if panel else None,
    )
    return block(model.formula(), r("attendance <- @found", found=found))


def weighted_job(fit: WeightedFit) -> Job:
    assert fit.sample is not None
    weights = fit.weights
    model = Model(replace(fit.sample.regression, weights=None))
    options = {"stabilise": weights.stabilise, "trim": weights.trim or 1}
    given = r("formula"), family_in_r(model.regression), r("attendance"), one_sided(weights.model)
    sets = "attendance$data" if fit.model else "found[[1]]$rows"
    why_not = "Nothing is missing." if weights.responded.all() else ""
    return Job(
        "sandwich",
        "weighted glm",
        block(
            attendance_in_r(model, weights.attendance),
            r("found <- list(@fit)", fit=call("weighted_fit", *given, **options)),
            r(f"sets <- list({sets})"),
            r('sets[[1]]$.weight <- found[[1]]$rows[rownames(sets[[1]]), ".weight"]')
            if fit.model
            else None,
        ),
        r("combined(found)"),
        figures_of(fit, "glm"),
        why_not="R has no counterpart under Firth's penalty." if fit.firth else why_not,
        conventions=model.conventions,
    )


def reference_jobs(fit: ReferenceFit) -> Iterator[Job]:
    """R applies the rule itself, to the user's rows."""
    imputer, model = fit.imputer, Model.of(fit)
    table = imputer.panel.table
    imputation = replace(model, model=imputer.mmrm)
    reference = value_in_r(table, table[imputer.arm], imputer.reference)
    given = r("formula"), model.data(), r("long"), column(imputer.arm), reference, fit.method
    estimates = r("fitted$estimate")
    for part in fit.additions:
        if isinstance(part, Fit) and isinstance(part.estimand, Differences):
            contrasts = arm_contrasts(fit, part.estimand)
            estimates = call("c", estimates, r("@rows %*% fitted$estimate", rows=contrasts))
    terms, drawn = _known(fit)
    rule = _known(imputer.conditional_mean_fit(fit.method))[1].estimate
    # Covariance parameters are drawn on one side and fixed on the other: a twentieth of an SE.
    critical = critical_t(fit.m - 1, FALSE_ALARM / len(terms))
    margin = critical * drawn.mc_error + drawn.std_error / 20
    means = call("conditional_means", *given, r("imputation_model"))
    yield Job(
        "mmrm",
        "conditional means",
        block(
            model.definitions(),
            imputation.function("imputation_model"),
            r("completed <- @means\nfitted <- analyse(completed)", means=means),
        ),
        r("with(list(data = completed), list(estimate = @estimates))", estimates=estimates),
        [
            expect(
                "estimate",
                [f"{term} with no draws" for term in terms],
                rule,
                "optimiser",
                drawn.std_error,
            ),
            Expected(
                "estimate",
                [f"estimate of {term}" for term in terms],
                drawn.estimate,
                lambda _: margin,
            ),
        ],
        cost=model.cost,
        why_not=imputation.why_not,
    )


def _known(fit: Fit) -> tuple[list[str], Pooled]:
    """The estimable coefficients and differences, and their figures."""
    parts = [part for part in (fit, *fit.additions) if isinstance(part, Fit)]
    terms = [term for part in parts for term in np.array(part.terms)[estimable(part)]]
    figures = np.hstack([np.array(part.combined)[:, estimable(part)] for part in parts])
    return terms, Pooled(*figures)


def mixture_job(fit: MixtureFit) -> Job:
    model = Model.of(fit)
    starts = [start + 1 for start in fit.starts]
    average = call("pattern_mixture", r("formula"), model.data(), r("long"), starts, r("analyse"))
    return _of_all_visits(fit, model, "pattern-mixture model", average)


def joint_job(fit: JointFit) -> Job:
    model = Model.of(fit, *fit.missing_model.predictors)
    terms = r("formula"), one_sided(model.random), one_sided(fit.missing_model)
    joint = call("joint_model", *terms, model.data(), r("long"), r("analyse"))
    job = _of_all_visits(fit, model, "joint likelihood", joint)
    value = fit.figures["log_likelihood"]
    return replace(
        job,
        reference="base",
        answer=r('c(combined(found), found[[1]]["log_likelihood"])'),
        expected=[*job.expected, expect("log_likelihood", ["log-likelihood"], value, "glm")],
        cost=500,
    )


def _of_all_visits(fit: Fit, model: Model, title: str, estimates: Code) -> Job:
    text = "found <- list(@estimates)\nsets <- list(all_visits(@data, long))"
    return Job(
        model.names[0],
        title,
        block(model.definitions(), r(text, estimates=estimates, data=model.data())),
        r("combined(found)"),
        figures_of(fit, "optimiser"),
        cost=model.cost,
        why_not=model.why_not,
        conventions=model.conventions,
    )
