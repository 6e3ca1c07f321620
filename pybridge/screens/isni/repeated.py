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
from pybridge.screens.attendance import missingness_model
from pybridge.screens.isni.glm import Isni
from pybridge.text import counted, listed

TRANSITIONS = ("gap_after_observed", "dropout", "gap_after_gap")
_FIRST_GAP, _DROPOUT, _FURTHER_GAP = range(len(TRANSITIONS))
_FLAT = 1e-6  # information
_RIDGE = 1e-10  # keeps the model of missed visits finite under separation
_MOST_COPIES = 1000  # of a subject, on average


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LongitudinalIsni(Isni):
    """`isni` has one γ for every kind of missed visit; `misni` lets each kind have its own sign.

    >>> found = pb.isni("score ~ visit", pb.demo_trial(), model=pb.Mixed("id", "visit"))
    >>> list(found.tidy())[-2:]
    ['misni', 'misni_standardized']
    """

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
        standardized = self.misni / (self.sd_outcome * self.std_error)
        return super().tidy().assign(misni=self.misni, misni_standardized=standardized)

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
    missing = missingness_model(missing_model, source, regression.formula.terms)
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
    discrete = data.problem.family.discrete
    parameters, deviance, expected, components = _logistic(data) if discrete else _normal(data)
    terms = len(data.x)
    information = hessian(deviance, parameters) / 2
    if np.linalg.eigvalsh(information)[0] < _FLAT:
        raise ModelError(
            "A variance is estimated on its boundary, so ISNI is undefined. Use fewer random "
            "effects."
        )
    inverse = np.linalg.inv(information)
    pull = derivatives(lambda at: weights @ expected(at), parameters) * data.scale
    # `back` takes the parameters to the coefficients and the SDs and correlations that are shown.
    natural = derivatives(lambda at: np.array(list(components(at[terms:]).values())), parameters).T
    back = np.vstack([np.pad(data.jacobian, ((0, 0), (0, len(parameters) - terms))), natural])
    n = int(data.observed.sum())
    as_in_r = inverse.copy()
    if isinstance(model, MMRM):
        as_in_r[:terms, :terms] = np.linalg.inv(information[:terms, :terms]) * n / (n - terms)
    notices = [*regression.notices, *panel.notices, *sample.notices]
    if lost := int(np.delete((status != OBSERVED) & (before != DROPPED), sample.rows).sum()):
        fact = (
            f"{counted(lost, 'missed visit')} also lack a predictor and were left out, which "
            "understates the index."
        )
        notices.append(Notice("isni_understated", fact, "Use baseline values as predictors."))
    found = components(parameters[terms:])
    by_transition = back @ inverse @ pull
    return LongitudinalIsni(
        terms=(*sample.matrix.names, *found),
        estimate=np.append(data.coefficients(parameters[:terms]), list(found.values())),
        std_error=np.sqrt(((back @ inverse) * back).sum(axis=1)),
        isni=by_transition.sum(axis=1),
        by_transition=by_transition,
        convention=(back @ (as_in_r - inverse) @ pull).sum(axis=1),
        sd_outcome=1.0 if discrete else float(np.nanstd(data.problem.y, ddof=1)),
        n_missing=len(sample.rows) - n,
        sample=sample,
        missing_matrix=matrix,
        model=model,
        panel=panel,
        notices=distinct(notices),
        **table.origin,
    )


# The estimates; at any parameters, the deviance and each row's expected outcome; the components.
_Fitted = tuple[Array, Deviance, Callable[[Array], Array], Callable[[Array], dict[str, float]]]


def _logistic(data: Standardised) -> _Fitted:
    model, found = data.logistic
    return found, model.deviance, model.expected, lambda theta: {"sd((Intercept))": theta[0]}


def _normal(data: Standardised) -> _Fitted:
    model = data.normal
    terms = len(data.x)

    def deviance(at: Array) -> tuple[float, Array]:
        return model.deviance(at[terms:], at[:terms])

    def expected(at: Array) -> Array:
        mean = at[:terms] @ data.x
        return mean + model.smooth(model.matrix(at[terms:]), (data.y - mean) * data.observed)

    theta = model.fit(reml=False)
    parameters = np.append(model.coefficients(theta)[0], theta)
    return parameters, deviance, expected, data.variance_components


def _weights(sample: Sample, matrix: ModelMatrix, status: Array, before: Array) -> Array:
    """(3, rows): a multinomial model of this visit's status, for each status of the one before."""
    lookup = sample.lookup(range(1))
    s = matrix.build(lookup, 1, len(status))
    names = (name for name in matrix.formula.predictors if name != PREVIOUS)
    if incomplete := [n for n in names if np.isnan(lookup(n)[0, before != DROPPED]).any()]:
        raise DataError(
            f"{listed(incomplete)} in the missingness model has missing values. Use its baseline "
            "value, or leave it out."
        )
    weights = np.zeros((len(TRANSITIONS), len(status)))
    for previous in (OBSERVED, START, GAP):
        rows = np.flatnonzero(before == previous)
        present, codes = np.unique(status[rows], return_inverse=True)
        if len(present) < 2 or present[0] != OBSERVED:
            continue
        chances = _chances(s[..., rows], codes, len(present))
        transitions = {GAP: _FURTHER_GAP if previous == GAP else _FIRST_GAP, DROPPED: _DROPOUT}
        for j, kind in enumerate(present[1:], 1):
            weights[transitions[kind], rows] = np.where(codes > 0, (codes == j) - chances[j], 0)
    return weights


def _chances(s: Array, codes: Array, kinds: int) -> Array:
    """(kinds, rows): the fitted chance of each status."""
    z = orthonormal(s[:, np.isfinite(s[0]).all(axis=1)]).z  # yp is undefined at the start
    size = z.shape[1] * (kinds - 1)
    likelihood = Multinomial(z, codes[None], kinds, np.ones((1, len(codes))))
    posterior = with_prior(likelihood, _RIDGE * np.eye(size))
    found = maximise(posterior, np.zeros((1, size)), tolerance=1e-8)
    return Multinomial.evaluate(found.estimate, z)[0][0]


def _replicated(design: StudyDesign, weights: Expression) -> StudyDesign:
    """Frequency weights: each subject stands for that many."""
    counts = weights.values(design.table.observed)[0]
    varies = pd.Series(counts).groupby(design.subject).nunique().max() > 1
    whole = (counts == np.rint(counts)).all() and counts.min() >= 0
    if varies or not whole or counts.mean() > _MOST_COPIES:
        raise DataError(
            "Here weights are frequencies: whole numbers up to about 1,000, the same for all of "
            "a subject's rows."
        )
    rows = np.repeat(np.arange(len(counts)), counts.astype(int))
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    new_ids = design.subject[rows] * counts.max() + copy
    replicated = design.table.take(rows)
    replicated.frame = replicated.frame.assign(**{str(design.id): new_ids})
    return design.on(replicated)
