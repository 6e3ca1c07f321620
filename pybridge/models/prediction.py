"""Predictions for new rows, and average marginal effects."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pybridge.data.audit import CODES
from pybridge.data.declarations import Declarations, spell
from pybridge.data.table import Table
from pybridge.errors import DataError, ModelError, require_known
from pybridge.formula.expression import Lookup
from pybridge.formula.formula import term_label
from pybridge.models.repeated import Mixed
from pybridge.models.result import Estimand, Fit
from pybridge.models.sample import Sample
from pybridge.numerics.families import FAMILIES, Family
from pybridge.numerics.linalg import Array, apply, combine
from pybridge.numerics.rubin import between, pool_moments
from pybridge.numerics.tails import critical_t
from pybridge.text import listed


@dataclass(frozen=True)
class Effects(Estimand):
    column: str
    scale: str
    levels: tuple[float, ...]
    """Each is compared with the first. There are none for a slope."""


def predict(fit: Fit, data: pd.DataFrame, scale: str, level: float) -> pd.DataFrame:
    """A row with a missing predictor gets NaN. A Cox model gives the hazard relative to zeros."""
    require_known(scale, ("response", "link"), "scale")
    sample, family = _predictable(fit)
    table = coded_like(data, sample.table, sample.regression.formula.predictors)
    x, offset = _inputs(sample, table.observed, 1, table.rows)
    estimable = ~np.isnan(fit.estimates[0])
    unseen = ~estimable & ~sample.problem(range(1)).x[0].any(axis=1)
    x[0, :, (x[0, unseen] != 0).any(axis=0)] = np.nan  # a level about which the fit knows nothing
    df = fit.df_of(np.nan_to_num(x[0].T))
    x, estimates = x[0, estimable], fit.estimates[:, estimable]
    within = fit.covariances.mean(axis=0)[np.ix_(estimable, estimable)]
    variances = [((matrix @ x) * x).sum(axis=0) for matrix in (within, between(estimates))]
    eta = estimates.mean(axis=0) @ x + offset[0]
    pooled = pool_moments(eta, variances[0], variances[1], fit.m, df)
    margin = critical_t(pooled.df, 1 - level) * pooled.std_error
    centre, ends, error = eta, np.array([eta - margin, eta + margin]), pooled.std_error
    if scale == "response":
        centre, ends = family.mean(eta), np.sort(family.mean(ends), axis=0)
        error = error * np.abs(family.variance(centre) / family.k)
    columns = {"estimate": centre, "std_error": error, "conf_low": ends[0], "conf_high": ends[1]}
    return pd.DataFrame(columns, index=data.index)


def coded_like(data: pd.DataFrame, model: Table, names: list[str]) -> Table:
    """New rows, with the types and level codes of the table that the model was fitted to."""
    types = {c.name: "nominal" if c.levels else "continuous" for c in model.columns(names)}
    known = Declarations.of(data) if isinstance(data, pd.DataFrame) else Declarations()
    table = Table(data)
    real = {}
    for column in model.columns(
        names
    ):  # A code is judged against the rows fitted, not the new ones.
        low, high = column.support[[0, -1]]
        real[column.name] = [
            spell(code)
            for code in CODES.tolist()
            if low - (high - low) <= code <= 2 * high - low and (code >= 0 or low < 0)
        ] + model.declarations.real.get(column.name, [])
    table.declarations = replace(known, types=known.types | types, real=real | known.real)
    columns = []
    for new, old in zip(table.columns(names), model.columns(names), strict=True):
        values = new.values
        if old.levels:
            codes = {level.casefold(): float(j) for j, level in enumerate(old.spellings)}
            codes |= {level: float(j) for j, level in enumerate(old.spellings)}
            mapping = np.array(
                [codes.get(level, codes.get(level.casefold(), np.nan)) for level in new.levels]
            )
            if unknown := [
                level for level, code in zip(new.levels, mapping, strict=True) if np.isnan(code)
            ]:
                raise DataError(
                    f"'{old.name}' has levels that the model never saw: {listed(unknown)}."
                )
            values = np.append(mapping, np.nan)[np.nan_to_num(values, nan=-1).astype(np.intp)]
        columns.append(old.with_values(values))
    return table.with_columns(columns)


def marginal_effects(fit: Fit, name: str, scale: str) -> Fit:
    """Standardise over the rows of each imputation, by the delta method, then pool."""
    require_known(scale, ("difference", "ratio"), "scale")
    sample, family = _predictable(fit)
    require_known(name, sample.regression.formula.predictors, "predictor")
    if fit.family == "cox":
        raise ModelError("A Cox model has no mean outcome to average; read its hazard ratios.")
    column = sample.table[name]
    formula = sample.regression.formula
    categorical = column.kind != "continuous" or formula.takes_as_factor(name)
    variables = [variable for variable in formula.variables if name in variable.columns]
    if not categorical and (stepped := [v.label for v in variables if v.has_steps]):
        raise ModelError(
            f"{stepped[0]} changes in steps, so '{name}' has no slope to average. Make it a "
            "column, and ask for its effects."
        )
    step = 1e-5 * float(np.nanstd(column.values))
    settings = np.unique(column.values[sample.rows]) if categorical else np.array([-step, step])
    settings = settings[~np.isnan(settings)]
    spans = (fit.groups[term_label(t)] for t in formula.terms if set(t) & set(variables))
    if categorical and any(np.isnan(fit.estimates[0, span]).any() for span in spans):
        raise ModelError(f"Some effect of '{name}' is not estimable, so neither is its average.")
    means = np.empty((fit.m, len(settings)))
    gradients = np.zeros((fit.m, len(settings), len(fit.terms)))
    for draws in sample.batches():
        actual, block = sample.lookup(draws), slice(draws.start, draws.stop)
        weights = sample.regression.weights.values(actual) if sample.regression.weights else 1.0
        for j, setting in enumerate(settings):
            changed = 0 * actual(name) + setting if categorical else actual(name) + setting
            lookup = lambda other: changed if other == name else actual(other)  # noqa: B023, E731
            x, offset = _inputs(sample, lookup, len(draws), len(sample.rows))
            mean = family.mean(combine(np.nan_to_num(fit.estimates[block]), x) + offset)
            share = np.nan_to_num(weights + 0 * mean)
            share, mean = share / share.sum(axis=1, keepdims=True), np.nan_to_num(mean)
            means[block, j] = (share * mean).sum(axis=1)
            gradients[block, j] = apply(np.nan_to_num(x), share * family.variance(mean) / family.k)
    what = "risk" if fit.family == "binomial" else "mean"
    if scale == "ratio":
        if (means <= 0).any():
            raise ModelError("A ratio needs positive mean outcomes.")
        means, gradients = np.log(means), gradients / means[..., None]
    width = 1.0 if categorical else 2 * step
    words = list(map(column.word, settings))
    terms = (
        tuple(f"{name}: {word} vs {words[0]}" for word in words[1:])
        if categorical
        else (f"{name}: per unit",)
    )
    title = f"Average marginal {'log ' * (scale == 'ratio')}{what} {scale}"
    values, slopes = (
        (means[:, 1:] - means[:, :1]) / width,
        (gradients[:, 1:] - gradients[:, :1]) / width,
    )
    ratio = f"{what} ratio" if scale == "ratio" else None
    estimand = Effects(name, scale, tuple(settings) if categorical else ())
    return fit.derive(title, terms, values, slopes, ratio=ratio, estimand=estimand)


def _predictable(fit: Fit) -> tuple[Sample, Family]:
    if fit.sample is None or fit.family not in FAMILIES:
        raise ModelError("Predictions and marginal effects need a GLM or Cox model from pb.fit.")
    if isinstance(fit.model, Mixed) and fit.family == "binomial":
        raise ModelError(
            "A logistic mixed model's coefficients are within a subject. For average risks, use "
            "GEE."
        )
    return fit.sample, FAMILIES[fit.family]


def _inputs(sample: Sample, lookup: Lookup, sets: int, rows: int) -> tuple[Array, Array]:
    offsets = (offset.values(lookup) for offset in sample.regression.formula.offsets)
    return sample.matrix.build(lookup, sets, rows), sum(offsets, np.zeros((1, rows)))
