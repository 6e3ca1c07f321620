"""The R check of imputations: mice's own, compared within Monte Carlo error."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pybridge.data.columns import Column
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import COMPUTED
from pybridge.models.result import Fit
from pybridge.numerics.linalg import Array
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.jobs import Expected, Job, safe_frame
from pybridge.rbridge.tolerances import FALSE_ALARM

_MICE_M, _MICE_SWEEPS = 10, 10  # at most: mice is slow, and the tolerance allows for its m
_AUGMENTATION = (
    "mice's pseudo-observations flatten the models of categorical columns with strong predictors. "
    "With a hundredth of their weight, mice agrees with us."
)
_MICE_CELLS = 300_000
_IN_MICE = {name: name for name in ("pmm", "norm", "logreg", "polyreg", "polr", "cart")} | {
    "mvn": "norm"
}


def imputation_jobs(imputed: Imputations, fit: Fit | None = None) -> Iterator[Job]:
    """With a `fit` of plain columns, its coefficients are compared too."""
    plan, table = imputed.plan, imputed.modelled or imputed.table
    steps = {step.column: step for step in plan.steps if step.method != "derived"}
    title = "its own imputations"
    if why_not := _why_not(imputed):
        yield Job("mice", title, why_not=why_not)
        return
    predictors = (name for step in steps.values() for name in step.predictors)
    names = list(
        dict.fromkeys(
            [*steps, *predictors, *(fit.sample.regression.columns if fit and fit.sample else ())]
        )
    )
    used = ~table.empty_rows(names)
    columns = table.columns(names)
    coded = [c.kind != "continuous" for c in columns]
    values = [
        _codes(c, c.values) if discrete else c.values
        for c, discrete in zip(columns, coded, strict=True)
    ]
    tracked = [
        np.bincount(v[~np.isnan(v)].astype(int)).argmax() if d else 0
        for v, d in zip(values, coded, strict=True)
    ]
    m = min(imputed.m, _MICE_M)
    arguments: dict[str, Any] = {
        "data": safe_frame("v", np.array(values)[:, used]),
        "levels": [len(c.support) * discrete for c, discrete in zip(columns, coded, strict=True)],
        "ordered": [c.kind == "ordinal" for c in columns],
        "methods": [_IN_MICE[steps[name].method] if name in steps else "" for name in names],
        "predictors": [
            name in steps and other in steps[name].predictors for name in names for other in names
        ],
        "tracked": tracked,
        "m": m,
        "sweeps": min(imputed.iterations or 1, _MICE_SWEEPS),
        "seed": (imputed.seed or 0) % 2**31,
    }
    labels, ours = [], []
    for column, discrete, level in zip(columns[: len(steps)], coded, tracked, strict=False):
        holes = imputed.table[column.name].holes
        cells = imputed.cells[column.name][:, (column.missing & used)[holes]]
        word = column.levels[level] if column.levels else f"{column.support[level]:g}"
        labels.append(
            f"share of imputed {column.name} = {word}"
            if discrete
            else f"mean of imputed {column.name}"
        )
        ours.append((_codes(column, cells) == level if discrete else cells).mean(axis=1))
    draws = {"mean": (labels, np.array(ours).T)}
    if (
        fit
        and fit.sample
        and len(fit.terms) > 1
        and fit.family != "cox"
        and not fit.firth
        and np.isfinite(fit.estimates).all()
    ):
        regression = fit.sample.regression
        outcome = table[regression.formula.outcomes[0]]
        # R sees a two-valued number as codes 0 and 1, so its slope is per step between the two.
        step = [
            np.ptp(c.support) if c.kind == "binary" and c.numeric else 1.0
            for c in table.columns(regression.formula.predictors)
            for _ in range(c.width)
        ]
        if regression.event is not None or outcome.kind == "continuous":
            draws["estimate"] = (
                [f"estimate of {term}" for term in fit.terms[1:]],
                fit.estimates[:, 1:] * step,
            )
            arguments |= {
                "outcome": names.index(outcome.name) + 1,
                "terms": [names.index(name) + 1 for name in regression.formula.predictors],
                "family": fit.family,
                "event": np.nan
                if regression.event is None
                else np.searchsorted(outcome.support, regression.event),
            }
    comparisons = sum(len(labels) for labels, _ in draws.values())
    expected = [
        Expected(
            key, labels, figures.mean(axis=0), partial(_monte_carlo, key, figures, m, comparisons)
        )
        for key, (labels, figures) in draws.items()
    ]
    yield Job(
        "mice",
        title,
        "mice",
        "check_mice",
        lambda: arguments,
        expected,
        fault=_AUGMENTATION * bool({"logreg", "polyreg", "polr"} & set(arguments["methods"])),
        without_fault={"light": 1},
        columns=names[: len(steps)],
    )


def _codes(column: Column, values: Array) -> Array:
    return np.searchsorted(column.support, values) + 0 * values


def _monte_carlo(key: str, ours: Array, m: int, comparisons: int, reply: dict[str, Any]) -> Array:
    """The two-sample t limit, with Bonferroni's allowance for the number of comparisons."""
    df = len(ours) + m - 2
    variance = (
        len(ours) * ours.var(axis=0) + (m - 1) * np.array(reply[f"{key}_variance"], float)
    ) / df
    margin = critical_t(df, FALSE_ALARM / comparisons) * np.sqrt(variance * (1 / len(ours) + 1 / m))
    return margin + 1e-12 * np.abs(ours).max(axis=0)


def _why_not(imputed: Imputations) -> str:
    plan = imputed.plan
    steps = [step for step in plan.steps if step.method != "derived"]
    known = imputed.modelled or all(
        n in imputed.table.names for step in steps for n in step.predictors
    )
    if not steps or imputed.m < 2:
        return "There are no imputations to compare."
    if plan.subject:
        return "The check does not cover long data; reshape to wide to have it checked."
    if plan.imported or not known or (not imputed.modelled and len(steps) < len(plan.steps)):
        return "The imputation model is not fully known for imputations read from a file."
    passive = any(step.detail.startswith(COMPUTED) for step in plan.steps)
    if plan.by or passive or any(step.detail or step.method not in _IN_MICE for step in steps):
        return (
            "The check covers mice's own methods, without groups, bounds, conditions, derived "
            "columns or compatible imputation."
        )
    if imputed.table.rows * len(plan.columns) > _MICE_CELLS:
        return f"mice would take too long beyond {_MICE_CELLS:,} cells."
    return ""
