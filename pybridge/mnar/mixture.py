"""pb.pattern_mixture: a repeated-measures model for each time of dropout, and their average."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.design.panel import Panel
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
from pybridge.screens.dropout import last_visits
from pybridge.text import counted, listed, text_table

SMALLEST_PATTERN = 10  # subjects


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MixtureFit(Fit):
    """A `Fit` whose coefficients are the average over `patterns`.

    >>> fit = pb.pattern_mixture("score ~ visit", pb.demo_trial(), model=pb.Mixed("id", "visit"))
    >>> fit.patterns["pattern"].iloc[-1]
    'Completed'
    """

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

    >>> model = pb.Mixed("id", "visit")
    >>> fit = pb.pattern_mixture("score ~ arm * visit", pb.demo_trial(), model=model, arm="arm")
    >>> fit.at_last_visit
    ('placebo vs drug at visit 3',)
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
    kept = np.flatnonzero(plain.estimable)
    terms = tuple(plain.terms[j] for j in kept)
    # Covariates of a missed visit only weight the average, so the last known values will do.
    carried = {n: panel.carried(panel.table[n].values)[None] for n in regression.formula.predictors}
    x = sample.matrix.build(carried.__getitem__, 1, panel.table.rows)[0, kept]
    x = np.where(np.isfinite(x).all(axis=0) & (pattern[panel.subject] >= 0), x, 0)
    stratified = _stratified(sample, x, pattern[panel.subject], len(labels))
    # Pattern k's coefficients are select[k] @ the stratified ones.
    select = np.zeros((len(labels), len(kept), len(stratified.terms)))
    own = [stratified.terms.index(term) for term in terms]
    select[:, range(len(kept)), own] = 1
    for k, j in np.ndindex(len(labels) - 1, len(kept)):
        select[k, j, stratified.terms.index(_deviation(k, j))] = 1
    theta = np.nan_to_num(stratified.estimates[0])
    spread = np.nan_to_num(stratified.covariances[0])
    gradient, influence = _average(x, panel, pattern, select, theta)
    estimates = plain.estimates.copy()
    estimates[0, kept] = gradient @ theta
    covariances = plain.covariances.copy()
    covariances[0][np.ix_(kept, kept)] = gradient @ spread @ gradient.T + influence.T @ influence
    counts = np.bincount(pattern[pattern >= 0])
    sizes = pd.DataFrame({"pattern": labels, "subjects": counts, "share": counts / counts.sum()})
    tables = (_within_pattern(stratified, terms, rows).tidy() for rows in select)
    coefficients = pd.concat(tables, keys=range(len(labels))).droplevel(1)
    mixture = MixtureFit.from_fit(
        plain,
        title=f"Pattern-mixture model, averaged over {len(labels)} patterns; {plain.title}",
        estimates=estimates,
        covariances=covariances,
        complete_df=np.inf,
        covariance_errors=None,
        figures={"subjects": plain.figures["subjects"]},
        components=stratified.components,
        notices=distinct(plain.notices, _borrowed(stratified, terms, labels)),
        patterns=sizes.join(coefficients).reset_index(drop=True),
        under_mar=plain.with_arms(),
        starts=starts,
    )
    return mixture.with_arms()


def _patterns(panel: Panel, sample: Sample) -> tuple[Array, list[str], tuple[int, ...]]:
    """Each subject's pattern (completers last, -1 with no usable row); its label; its start."""
    used = np.isin(np.arange(panel.table.rows), sample.rows)
    last = last_visits(panel, used)
    counts = np.bincount(last[last >= 0], minlength=len(panel.visits))
    if min(counts[:-1].sum(), counts[-1]) < SMALLEST_PATTERN:
        raise ModelError(
            f"With {counted(int(counts[:-1].sum()), 'dropout')} and {counts[-1]:,} who completed "
            f"there are no patterns to compare: each needs {SMALLEST_PATTERN} subjects."
        )
    # Neighbouring times of dropout are merged until they, and those left, have enough subjects.
    groups: list[list[int]] = [[]]
    for j in np.flatnonzero(counts[:-1]).tolist():
        if min(counts[groups[-1]].sum(), counts[j:-1].sum()) >= SMALLEST_PATTERN:
            groups.append([])
        groups[-1].append(j)
    spans = (dict.fromkeys([panel.visits[group[0]], panel.visits[group[-1]]]) for group in groups)
    labels = [f"Last seen at {panel.time} {' to '.join(span)}" for span in spans]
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
    table = sample.table.with_columns(columns)
    formula = sample.regression.formula
    terms = [*formula.terms, *((Expression.parse(column.name, table),) for column in columns)]
    regression = replace(sample.regression, formula=formula.with_terms(terms))
    return fit_sample(Sample.of(table, regression))


def _average(
    x: Array, panel: Panel, pattern: Array, select: Array, theta: Array
) -> tuple[Array, Array]:
    """β = (Σ X'X)⁻¹ Σ X'X β_pattern: its gradient in θ, and each subject's influence on it."""
    basis = orthonormal(x[None])
    z = basis.z[0].reshape(len(x), *panel.shape)
    weights = basis.to_coefficients @ np.einsum("isv,jsv->sij", z, z) @ basis.to_theta / x.shape[1]
    parts = [weights[pattern == k].sum(axis=0) @ rows for k, rows in enumerate(select)]
    gradient = np.sum(parts, axis=0)
    gaps = (select @ theta)[pattern] - gradient @ theta
    return gradient, np.einsum("sij,sj->si", weights, gaps)


def _borrowed(stratified: Fit, terms: tuple[str, ...], labels: list[str]) -> Iterator[Notice]:
    found = stratified.coefficients
    for k, label in enumerate(labels[:-1]):
        if lacking := [term for j, term in enumerate(terms) if np.isnan(found[_deviation(k, j)])]:
            fact = f"{label}: taken to equal those who completed in {listed(lacking)}."
            yield Notice("borrowed_coefficients", fact)
