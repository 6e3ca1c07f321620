"""Differences between the arms of a trial, visit by visit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.errors import DataError, require_known
from pybridge.models.clustered import Clusters
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array

MAX_ARMS = 12


def arm_column(table: Table, arm: str) -> Column:
    column = table[arm]
    if column.holes.size or not column.modelled or len(column.support) > MAX_ARMS:
        raise DataError(f"The arm '{arm}' must be complete, and have 2 to {MAX_ARMS} values.")
    return column


def design_under(sample: Sample, arm: str, value: float) -> Array:
    """The first data set's design (terms, rows), had everyone been in one arm."""
    actual, rows = sample.lookup(range(1)), len(sample.rows)
    forced = np.full((1, rows), value)
    return sample.design.matrix(lambda name: forced if name == arm else actual(name), 1, rows)[0]


def by_arm(fit: Fit, arm: str | None) -> Callable[[Fit], Fit]:
    """Adds the arms' differences to this fit and others like it, if it has arms and visits."""
    timed = fit.sample and fit.model and fit.model.time
    if not (arm and timed and fit.sample and arm in fit.sample.regression.formula.predictors):
        return lambda other: other
    contrasts = arm_contrasts(fit, arm)
    return lambda other: replace(other, additions=(arm_differences(other, contrasts),))


def arm_differences(fit: Fit, contrasts: dict[str, Array]) -> Fit:
    matrix = np.array(list(contrasts.values()))
    values = np.nan_to_num(fit.estimates) @ matrix.T
    return fit.derive("Differences between arms", tuple(contrasts), values, matrix, ratio=fit.ratio)


def arm_contrasts(fit: Fit, arm: str) -> dict[str, Array]:
    """On the scale of the coefficients, averaged over the covariates."""
    sample, model = fit.sample, fit.model
    if sample is None or model is None or model.time is None:
        raise DataError("Differences by visit need a repeated-measures model with its time.")
    require_known(arm, sample.regression.formula.predictors, "predictor")
    column, clusters = arm_column(sample.table, arm), Clusters.of(sample, model)
    first, *others = column.support
    baseline, contrasts = design_under(sample, arm, first), {}
    for value in others:
        change = design_under(sample, arm, value) - baseline
        for j in np.unique(np.asarray(clusters.visit)):
            if (contrast := change[:, clusters.visit == j].mean(axis=1)).any():
                label = f"{column.word(value)} vs {column.word(first)}"
                known = _estimable(fit, sample, contrast)
                contrasts[f"{label} at {model.time} {clusters.visits[j]}"] = (
                    contrast if known else np.nan * contrast
                )
    return contrasts


def _estimable(fit: Fit, sample: Sample, contrast: Array) -> bool:
    """Whether it weights the aliased terms as the rows that were fitted do."""
    if not (aliased := np.isnan(fit.estimates[0])).any():
        return True
    x = sample.problem(range(1)).x[0]
    implied = contrast[~aliased] @ np.linalg.lstsq(x[~aliased].T, x[aliased].T)[0]
    return np.allclose(implied, contrast[aliased], atol=1e-8 * np.abs(contrast).max())


def with_contrasts(*fits: Fit) -> pd.DataFrame:
    """Each fit's table, followed by that of the differences which `by_arm` added."""
    parts = [p.inference() for fit in fits for p in (fit, *fit.additions) if isinstance(p, Fit)]
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def at_last_visit(fit: Fit) -> tuple[str, ...]:
    terms = fit.additions[0].tidy()["term"].tolist() if fit.additions else []
    return tuple(t for t in terms if t.rpartition(" at ")[2] == terms[-1].rpartition(" at ")[2])
