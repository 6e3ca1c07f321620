"""pb.pattern_mixture: a repeated-measures model for each time of dropout, and their average."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.design.panel import DROPPED, Panel
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.formula.expression import Expression
from pybridge.models.estimates import Derived
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample, fit_visits
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.families import GAUSSIAN
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import orthonormal
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded
from pybridge.text import counted, listed, text_table

SMALLEST_PATTERN = 10  # subjects


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MixtureFit(Fit):
    """Its own coefficients are the average over patterns."""

    patterns: pd.DataFrame
    """Each pattern's subjects, share and coefficients."""
    under_mar: Fit
    starts: tuple[int, ...]
    """The position of each pattern's earliest last visit."""

    def details(self) -> dict[str, Any]:
        return super().details() | {"patterns": self.patterns, "under_mar": self.under_mar.tidy()}

    def text(self) -> str:
        table = self.patterns[["pattern", "subjects", "term", "estimate", "std_error"]]
        return f"{super().text()}\n\nBy pattern\n{text_table(table)}"


@recorded
def pattern_mixture(
    formula: str,
    data: pd.DataFrame,
    *,
    model: Repeated,
    arm: str | None = None,
    reference: object = None,
) -> MixtureFit:
    """Coefficients by the last visit attended, and their average (Hedeker and Gibbons, 1997).

    Each pattern's fitted trend is carried on past its dropout. A coefficient that a pattern cannot
    estimate is borrowed from those who completed. The average projects every subject's fitted means
    on the design, so each arm gets its own shares, and the errors allow for estimating them.

    arm, reference: the column of arms, and the arm with which the others are compared.
    """
    regression = Regression.of(formula, data, model=model, arm=arm, reference=reference)
    regression.design.require_visits("A pattern-mixture model")
    if regression.family is not GAUSSIAN:
        raise DataError("A pattern-mixture model takes a continuous outcome.")
    with one_blas_thread():
        return _fit_mixture(regression)


def _fit_mixture(regression: Regression) -> MixtureFit:
    panel = regression.panel(*regression.design.columns)
    plain = fit_visits(panel, regression)
    sample = plain.sample
    pattern, labels, starts = _patterns(panel, sample)
    kept = np.flatnonzero(~np.isnan(plain.estimates[0]))
    # Covariates of a missed visit only weight the average, so the last known values will do.
    carried = {n: panel.carried(panel.table[n].values)[None] for n in regression.formula.predictors}
    x = sample.matrix.build(carried.__getitem__, 1, panel.table.rows)[0, kept]
    x = np.where(np.isfinite(x).all(axis=0) & (pattern[panel.subject] >= 0), x, 0)
    stratified = _stratified(sample, x, pattern[panel.subject], len(labels))
    # Pattern k's coefficients are select[k] @ the stratified ones.
    select = np.zeros((len(labels), len(kept), len(stratified.terms)))
    own = np.array([stratified.terms.index(plain.terms[j]) for j in kept])
    select[:, range(len(kept)), own] = 1
    for k, j in np.ndindex(len(labels) - 1, len(kept)):
        select[k, j, stratified.terms.index(_deviation(k, j))] = 1
    theta, spread = (np.nan_to_num(a[0]) for a in (stratified.estimates, stratified.covariances))
    gradient, influence = _average(x, panel, pattern, select, theta)
    estimates, covariances = plain.estimates.copy(), plain.covariances.copy()
    estimates[0, kept] = gradient @ theta
    covariances[0][np.ix_(kept, kept)] = gradient @ spread @ gradient.T + influence.T @ influence
    counts, terms = np.bincount(pattern[pattern >= 0]), tuple(plain.terms[j] for j in kept)
    tables = [
        _within_pattern(stratified, terms, rows)
        .tidy()
        .assign(pattern=label, subjects=count, share=count / counts.sum())
        for label, count, rows in zip(labels, counts, select, strict=True)
    ]
    patterns = pd.concat(tables, ignore_index=True)
    average = replace(
        plain,
        title=f"Pattern-mixture model, averaged over {len(labels)} patterns; {plain.title}",
        estimates=estimates,
        covariances=covariances,
        complete_df=np.inf,
        covariance_errors=None,
        figures={"subjects": plain.figures["subjects"]},
        components=stratified.components,
        notices=distinct(plain.notices, _borrowed(stratified, terms, labels)),
    )
    mixture = MixtureFit.from_fit(
        average,
        patterns=patterns[[*patterns.columns[-3:], *patterns.columns[:-3]]],
        under_mar=plain.with_arms(),
        starts=starts,
    )
    return mixture.with_arms()


def _patterns(panel: Panel, sample: Sample) -> tuple[Array, list[str], tuple[int, ...]]:
    """Each subject's pattern (completers last, -1 with no usable row); its label; its start."""
    used = np.isin(np.arange(panel.table.rows), sample.rows)
    last = (panel.statuses(used)[0] != DROPPED).reshape(panel.shape).sum(axis=1) - 1
    counts = np.bincount(last[last >= 0], minlength=len(panel.visits))
    if min(counts[:-1].sum(), counts[-1]) < SMALLEST_PATTERN:
        raise ModelError(
            f"With {counted(int(counts[:-1].sum()), 'dropout')} and {counts[-1]:,} who completed "
            f"there are no patterns to compare: each needs {SMALLEST_PATTERN} subjects."
        )
    groups: list[list[int]] = [[]]
    for j in np.flatnonzero(counts[:-1]).tolist():
        if min(counts[groups[-1]].sum(), counts[j:-1].sum()) >= SMALLEST_PATTERN:
            groups.append([])
        groups[-1].append(j)
    labels = [
        f"Last seen at {panel.time} "
        + " to ".join(dict.fromkeys(panel.visits[g[j]] for j in (0, -1)))
        for g in groups
    ]
    starts = (*(group[0] for group in groups), len(counts) - 1)
    return np.searchsorted(starts, last, side="right") - 1, [*labels, "Completed"], starts


def _within_pattern(stratified: Fit, terms: tuple[str, ...], select: Array) -> Derived:
    """A deviation that is not estimable counts as zero."""
    names = np.array(stratified.terms)
    sums = (names[(row != 0) & stratified.estimable].tolist() for row in select)
    return stratified.contrast({t: dict.fromkeys(s, 1) for t, s in zip(terms, sums, strict=True)})


def _deviation(pattern: int, term: int) -> str:
    return f"pattern_{pattern + 1}_term_{term + 1}"


def _stratified(sample: Sample, x: Array, pattern: Array, count: int) -> Fit:
    columns = [
        Column(_deviation(k, j), "continuous", x[j] * (pattern == k))
        for k, j in np.ndindex(count - 1, len(x))
    ]
    table, formula = sample.table.with_columns(columns), sample.regression.formula
    terms = [*formula.terms, *((Expression.parse(column.name, table),) for column in columns)]
    regression = replace(sample.regression, formula=formula.with_terms(terms))
    return fit_sample(Sample.of(table, regression))


def _average(
    x: Array, panel: Panel, pattern: Array, select: Array, theta: Array
) -> tuple[Array, Array]:
    """β = (Σ X'X)⁻¹ Σ X'X β_pattern: its gradient in θ, and each subject's influence on it."""
    basis = orthonormal(x[None])
    z, back = basis.z[0].reshape(len(x), *panel.shape), basis.to_coefficients
    weights = back @ np.einsum("isv,jsv->sij", z, z) @ basis.to_theta / x.shape[1]
    gradient = np.sum(
        [weights[pattern == k].sum(axis=0) @ rows for k, rows in enumerate(select)], 0
    )
    gaps = (select @ theta)[pattern] - gradient @ theta
    return gradient, np.einsum("sij,sj->si", weights, gaps)


def _borrowed(stratified: Fit, terms: tuple[str, ...], labels: list[str]) -> list[Notice]:
    found = stratified.coefficients
    lacking = {
        label: [term for j, term in enumerate(terms) if np.isnan(found[_deviation(k, j)])]
        for k, label in enumerate(labels[:-1])
    }
    return [
        Notice(
            "borrowed_coefficients",
            f"{label}: taken to equal those who completed in {listed(names)}.",
        )
        for label, names in lacking.items()
        if names
    ]
