"""ISNI and MISNI for repeated measures, with dropout and intermittent gaps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.design.panel import DROPPED, GAP, OBSERVED, PREVIOUS, START, Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.formula.expression import Expression, columns_in
from pybridge.formula.formula import Formula, parse_formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.models.estimators.standardised import Standardised
from pybridge.models.regression import Regression
from pybridge.models.repeated import MMRM, Mixed, Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.categorical import Multinomial
from pybridge.numerics.descent import Deviance, derivatives, hessian
from pybridge.numerics.linalg import Array
from pybridge.numerics.newton import maximise, with_prior
from pybridge.numerics.regression import orthonormal
from pybridge.screens.isni.glm import Isni
from pybridge.text import counted, listed

TRANSITIONS = ("gap_after_observed", "dropout", "gap_after_gap")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LongitudinalIsni(Isni):
    """`isni` has one γ for every kind of missed visit; `misni` lets each kind have its own sign."""

    by_transition: Array
    """(parameters, 3), in the order of TRANSITIONS."""
    model: Repeated
    panel: Panel
    convention: Array
    """What isnimgm's n/(n - p) block of the covariance would add to `isni`."""

    @property
    def misni(self) -> Array:
        return np.abs(self.by_transition).sum(axis=1)

    def tidy(self) -> pd.DataFrame:
        return (
            super()
            .tidy()
            .assign(
                misni=self.misni, misni_standardized=self.misni / (self.sd_outcome * self.std_error)
            )
        )

    def largest(self, among: tuple[str, ...] | None = None) -> tuple[str, float]:
        return super().largest(among or tuple(self.sample.matrix.names))

    def details(self) -> dict[str, Any]:
        return {"table": self.tidy().join(pd.DataFrame(self.by_transition, columns=TRANSITIONS))}


def longitudinal_isni(regression: Regression, missing_model: str | None) -> LongitudinalIsni:
    """M = J⁻¹ Σ_missing (∂m/∂θ) a', with J the observed information of the ML fit.

    m is a missed outcome's mean given the subject's observed ones, and a its three weights.
    """
    model = regression.model
    if not isinstance(model, Mixed | MMRM) or model.time is None:
        raise DataError(
            "Longitudinal ISNI needs a likelihood model with its visits: pb.Mixed(id, time) or "
            "pb.MMRM(id, time)."
        )
    if regression.weights:
        design = _replicated(regression.design, regression.weights)
        regression = replace(regression, design=design, weights=None, weight_kind=None, robust=None)
    table = regression.table
    texts = filter(None, [missing_model, model.random if isinstance(model, Mixed) else None])
    named = [name for text in texts for name in columns_in(text, table)]
    panel = regression.panel(*named, varying=[PREVIOUS])
    y = regression.response(panel.table.observed)[0][0]
    source = panel.with_previous(y)
    missing = (
        parse_formula(missing_model, source, one_sided=True)
        if missing_model
        else Formula((), regression.formula.terms)
    )
    if overlap := [name for name in missing.predictors if name in regression.formula.outcomes]:
        raise DataError(
            f"The missingness model cannot hold {listed(overlap)}; for the last observed outcome "
            "write yp."
        )
    sample = Sample.of(source, regression, keep_missing_outcome=True)
    status, before = panel.statuses(~np.isnan(y))
    data = Standardised(sample)
    matrix = ModelMatrix(missing)
    weights = _weights(sample, matrix, status[sample.rows], before[sample.rows])

    parameters, deviance, expected, components = (
        _logistic(data) if data.problem.family.discrete else _normal(data)
    )
    terms, information = len(data.x), hessian(deviance, parameters) / 2
    if np.linalg.eigvalsh(information)[0] < 1e-6:
        raise ModelError(
            "A variance is estimated on its boundary, so ISNI is undefined. Use fewer random "
            "effects."
        )
    inverse = np.linalg.inv(information)
    pull = derivatives(lambda at: weights @ expected(at), parameters) * data.scale
    natural = derivatives(lambda at: np.array(list(components(at[terms:]).values())), parameters).T
    back = np.vstack([np.pad(data.jacobian, ((0, 0), (0, len(parameters) - terms))), natural])
    as_in_r, n = inverse.copy(), int(data.observed.sum())
    if isinstance(model, MMRM):
        as_in_r[:terms, :terms] = np.linalg.inv(information[:terms, :terms]) * n / (n - terms)
    lost = np.delete((status != OBSERVED) & (before != DROPPED), sample.rows).sum()
    fact = (
        f"{counted(int(lost), 'missed visit')} also lack a predictor and were left out, which "
        "understates the index."
    )
    found, by_transition = components(parameters[terms:]), back @ inverse @ pull
    return LongitudinalIsni(
        terms=(*sample.matrix.names, *found),
        estimate=np.append(data.coefficients(parameters[:terms]), list(found.values())),
        std_error=np.sqrt(((back @ inverse) * back).sum(axis=1)),
        isni=by_transition.sum(axis=1),
        by_transition=by_transition,
        convention=(back @ (as_in_r - inverse) @ pull).sum(axis=1),
        sd_outcome=1.0
        if data.problem.family.discrete
        else float(np.nanstd(data.problem.y, ddof=1)),
        formula=str(regression.formula),
        family=regression.family.name,
        missing_model=str(missing),
        n=len(sample.rows),
        n_missing=len(sample.rows) - n,
        m=1,
        firth=False,
        sample=sample,
        missing_matrix=matrix,
        model=model,
        panel=panel,
        notices=distinct(
            regression.notices,
            panel.notices,
            sample.notices,
            [Notice("isni_understated", fact, "Use baseline values as predictors.")] * bool(lost),
        ),
        **table.origin,
    )


_Parts = tuple[Array, Deviance, Callable[[Array], Array], Callable[[Array], dict[str, float]]]


def _logistic(data: Standardised) -> _Parts:
    model, found = data.logistic
    return found, model.deviance, model.expected, lambda theta: {"sd((Intercept))": theta[0]}


def _normal(data: Standardised) -> _Parts:
    model, terms = data.normal, len(data.x)
    theta = model.fit(reml=False)

    def expected(at: Array) -> Array:
        mean = at[:terms] @ data.x
        return mean + model.smooth(model.matrix(at[terms:]), (data.y - mean) * data.observed)

    parameters = np.append(model.coefficients(theta)[0], theta)
    return (
        parameters,
        lambda at: model.deviance(at[terms:], at[:terms]),
        expected,
        data.variance_components,
    )


def _weights(sample: Sample, design: ModelMatrix, status: Array, before: Array) -> Array:
    """(3, rows): a multinomial model of this visit's status, for each status of the one before."""
    lookup = sample.lookup(range(1))
    s, weights = design.build(lookup, 1, len(status)), np.zeros((3, len(status)))
    if incomplete := [
        n
        for n in design.formula.predictors
        if n != PREVIOUS and np.isnan(lookup(n)[0, before != DROPPED]).any()
    ]:
        raise DataError(
            f"{listed(incomplete)} in the missingness model has missing values. Use its baseline "
            "value, or leave it out."
        )
    for previous in (OBSERVED, START, GAP):
        rows = np.flatnonzero(before == previous)
        present, codes = np.unique(status[rows], return_inverse=True)
        if len(present) > 1 and present[0] == OBSERVED:
            x = s[..., rows]
            z = orthonormal(x[:, np.isfinite(x[0]).all(axis=1)]).z  # yp is undefined at the start
            size = z.shape[1] * (len(present) - 1)
            likelihood = with_prior(
                Multinomial(z, codes[None], len(present), np.ones((1, len(rows)))),
                1e-10 * np.eye(size),
            )
            chances = Multinomial.evaluate(
                maximise(likelihood, np.zeros((1, size)), tolerance=1e-8).estimate, z
            )[0][0]
            for j, kind in enumerate(present[1:], 1):
                weights[2 if previous == GAP else kind - 1, rows] = ((codes == j) - chances[j]) * (
                    codes > 0
                )
    return weights


def _replicated(design: StudyDesign, weights: Expression) -> StudyDesign:
    """Frequency weights: each subject stands for that many."""
    table, subject = design.table, design.subject
    counts = weights.values(table.observed)[0]
    if (
        not (counts == np.rint(counts)).all()
        or counts.min() < 0
        or counts.mean() > 1000
        or len(np.unique(subject + 1j * counts)) > subject.max() + 1
    ):
        raise DataError(
            "Here weights are frequencies: whole numbers up to about 1,000, the same for all of "
            "a subject's rows."
        )
    rows = np.repeat(np.arange(table.rows), counts.astype(int))
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    replicated = table.take(rows)
    replicated.frame = replicated.frame.assign(
        **{str(design.id): subject[rows] * counts.max() + copy}
    )
    return design.on(replicated)
