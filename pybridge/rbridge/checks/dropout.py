"""The R checks of the models of dropout: weighted, reference-based, mixture and joint."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from pybridge.mnar.joint import JointFit
from pybridge.mnar.mixture import MixtureFit
from pybridge.mnar.reference import ReferenceFit
from pybridge.models.fit import Fit
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.checks.estimand import arm_contrasts, value_in_r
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
    model = replace(model, also=attendance.columns)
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
    weights = fit.weights
    model = Model(replace(fit.regression, model=None))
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
    imputer = fit.imputer
    model = Model.of(fit)
    table = imputer.panel.table
    imputation = Model(imputer.sample.regression)
    reference = value_in_r(table, table[imputer.arm], imputer.reference)
    given = r("formula"), model.data(), r("long"), column(imputer.arm), reference, fit.method
    estimates = r("fitted$estimate")
    if fit.by_arm:
        contrasts = arm_contrasts(fit.by_arm.estimand)
        estimates = call("c", estimates, r("@rows %*% fitted$estimate", rows=contrasts))
    rule, known = imputer.conditional_mean_fit(fit.method).reported, fit.reported.estimable
    labels = [f"{term} with no draws" for term in np.array(rule.terms)[known]]
    errors = fit.reported.combined.std_error[known]
    arms = [value_in_r(table, table[imputer.arm], arm) for arm in table[imputer.arm].support]
    means = call("conditional_means", *given, r("imputation_model"))
    yield Job(
        "mmrm",
        "conditional means",
        block(
            model.definitions(),
            imputation.function("imputation_model"),
            r("completed <- @means\nfitted <- analyse(completed)", means=means),
        ),
        r(
            "with(list(data = completed), list(estimate = @estimates, mean = @means))",
            estimates=estimates,
            means=call("means_by_visit", r("data, long"), column(imputer.arm), arms),
        ),
        [
            expect("estimate", labels, rule.estimates[0, known], "optimiser", errors),
            _completed_means(fit),
        ],
        cost=model.cost,
        why_not=imputation.why_not,
    )


def _completed_means(fit: ReferenceFit) -> Expected:
    """Each arm's mean at each visit is linear in the draws, so it tends to that of the rule.

    A coefficient need not: it depends on the covariance, which conditional means understate.
    """
    panel = fit.imputer.panel
    arms = panel.design.arms
    outcome = fit.regression.formula.outcomes[0]
    values = fit.imputations.stack(outcome, range(fit.m))
    labels, cells = [], []
    for arm, (j, visit) in product(arms.support, enumerate(panel.visits)):
        labels.append(f"mean of arm {arms.word(arm)} at {panel.time} {visit}")
        cells.append(values[:, (arms.values == arm) & (panel.visit == j)])
    means = np.array([cell.mean(axis=1) for cell in cells])
    errors = np.array([cell.std() / np.sqrt(cell.shape[1]) for cell in cells])
    critical = critical_t(fit.m - 1, FALSE_ALARM / len(cells))
    # Covariance parameters are drawn on one side and fixed on the other: a twentieth of an SE.
    margin = critical * means.std(axis=1) / np.sqrt(fit.m - 1) + errors / 20
    return Expected("mean", labels, means.mean(axis=1), lambda _: margin)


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
