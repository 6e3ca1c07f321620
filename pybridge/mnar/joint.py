"""pb.joint_model: a repeated outcome and dropout that share random effects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.design.panel import DROPPED, PREVIOUS, Panel
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.formula.expression import columns_in
from pybridge.formula.formula import Formula, columns_of
from pybridge.formula.matrix import ModelMatrix
from pybridge.formula.parameters import Parameter
from pybridge.models.estimates import Estimates
from pybridge.models.estimators.standardised import Standardised, Subjects
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_visits
from pybridge.models.regression import Regression
from pybridge.models.repeated import Mixed
from pybridge.models.sample import Sample
from pybridge.numerics.descent import derivatives, hessian, minimise
from pybridge.numerics.families import GAUSSIAN
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import binary_problem, estimate, orthonormal
from pybridge.numerics.shared_effects import SharedEffects
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded
from pybridge.screens.attendance import built_on, missingness_model
from pybridge.text import counted, listed, text_table, wrapped

CAUTION = (
    "The data identify this model only through its assumptions: normal random effects, and a "
    "dropout that depends on the outcome through them alone. They cannot be checked, so read it "
    "as one sensitivity analysis, not as the answer or as a test of MAR."
)
_FEWEST_DROPOUTS = 10
# The link is the log odds ratio of dropping out per SD of the random effects.
_STRONGEST = 10.0  # a link beyond which dropout is as good as a threshold
_VAGUE = 1.0  # a standard error of the link
_NO_SPREAD = 0.005  # a random effect's SD given the others, in SDs of the outcome
_OVERSHOOT = 1.5  # times the strongest link, which a step may reach and come back from
_NUDGE = 0.1  # of the way from the MAR estimates to the usual start
_FLAT = 1e-6  # information


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JointFit(Fit):
    """A `Fit` of the outcome, with the model of dropout that was fitted along with it.

    >>> fit = pb.joint_model("score ~ visit", pb.demo_trial(), model=pb.Mixed("id", "visit"))
    >>> fit.hazard.terms[-1]
    'random (Intercept)'
    """

    hazard: Estimates
    """The log-odds of dropping out before each visit."""
    under_mar: Fit
    missing_model: Formula
    likelihood: SharedEffects
    theta: Array
    """The estimates on that likelihood's scale."""

    def details(self) -> dict[str, Any]:
        tables = {"hazard": self.hazard.tidy(), "under_mar": self.under_mar.tidy()}
        return super().details() | {"caution": CAUTION} | tables

    def text(self) -> str:
        hazard = f"{self.hazard.title}\n{text_table(self.hazard.shown())}"
        return "\n\n".join([super().text(), hazard, wrapped(CAUTION)])


@recorded
def joint_model(
    formula: str,
    data: pd.DataFrame,
    *,
    model: Mixed,
    missing_model: str | None = None,
    arm: str | None = None,
    reference: object = None,
) -> JointFit:
    """The shared-parameter model (Wu and Carroll, 1988), by maximum likelihood.

    The log-odds of dropping out before a visit are that visit's intercept, plus `missing_model`,
    plus a coefficient times each of the subject's random effects. Gaps are missing at random.
    missing_model: by default the formula's terms that are constant within a subject. `yp` is the
        previous outcome.
    arm, reference: the column of arms, and the arm with which the others are compared.

    >>> model = pb.Mixed("id", "visit")
    >>> pb.joint_model("score ~ arm * visit", pb.demo_trial(), model=model, arm="arm").at_last_visit
    ('placebo vs drug at visit 3',)
    """
    regression = Regression.of(formula, data, model=model, arm=arm, reference=reference)
    regression.design.require_visits("A joint model")
    if not isinstance(model, Mixed) or regression.family is not GAUSSIAN:
        raise DataError("A joint model takes a continuous outcome, and a mixed model.")
    table = regression.table
    panel = regression.panel(*columns_in(missing_model, table), *columns_in(model.random, table))
    with one_blas_thread():
        plain = fit_visits(panel, replace(regression, model=replace(model, reml=False)))
        return _fit_jointly(plain, panel, missing_model).with_arms()


class _AtRisk(NamedTuple):
    """The visits at which someone drops out, for each subject who was still there."""

    formula: Formula
    names: list[str]
    s: Array
    """(names, rows)"""
    left: Array
    subject: Array


def _fit_jointly(plain: Fit, panel: Panel, missing_model: str | None) -> JointFit:
    data = Standardised(plain.sample)
    subjects = data.subjects
    risk = _at_risk(plain.sample, panel, missing_model)
    basis = orthonormal(risk.s[None])
    z = data.random_basis.z[0]
    model = SharedEffects(data.x, data.y, z, subjects.subject, basis.z[0], risk.left, risk.subject)
    hazard = estimate(binary_problem(basis.z, risk.left))
    if hazard.separating.any():
        raise ModelError("A term predicts dropout perfectly; give a simpler missingness model.")
    # A variance at zero is a saddle, so start a little off the MAR estimates.
    spread = (1 - _NUDGE) * data.normal.fit(reml=False) + _NUDGE * data.normal.structure.start
    no_link = np.zeros(len(z))
    start = np.r_[data.normal.coefficients(spread)[0], spread, hazard.coefficients[0], no_link]
    theta, covariance = _maximum(model, start)
    terms = len(data.x)

    def log_odds(at: Array) -> Array:
        _, root, _, alpha, link = model.unpack(at)
        effects = data.scale * data.random_basis.to_coefficients @ root
        return np.append(basis.to_coefficients @ alpha, np.linalg.solve(effects.T, link))

    assert subjects.random is not None
    links = (f"random {name}" for name in subjects.random.names)
    slopes = derivatives(log_odds, theta).T
    names = [*(risk.names[j] for j in basis.kept), *links]
    dropping = Estimates(
        title="Log-odds of dropping out",
        parameters=tuple(map(Parameter, names)),
        estimates=log_odds(theta)[None],
        covariances=(slopes @ covariance @ slopes.T)[None],
    )
    deviance = model.deviance(theta)[0] + 2 * len(data.y) * np.log(data.scale)
    counts = {"subjects": subjects.count, "dropouts": int(risk.left.sum())}
    return JointFit.from_fit(
        plain,
        title=f"Joint model with dropout (shared random {subjects.random.formula})",
        estimates=data.coefficients(theta[:terms])[None],
        covariances=(data.jacobian @ covariance[:terms, :terms] @ data.jacobian.T)[None],
        complete_df=np.inf,
        covariance_errors=None,
        figures=counts | {"log_likelihood": -deviance / 2},
        components=data.variance_components(theta[terms : model.edges[2]]),
        notices=distinct(plain.notices, _unseen(panel, subjects), _vague(model, covariance)),
        hazard=dropping,
        under_mar=plain.with_arms(),
        missing_model=risk.formula,
        likelihood=model,
        theta=theta,
    )


def _maximum(model: SharedEffects, start: Array) -> tuple[Array, Array]:
    """θ and its covariance, or a refusal that says why there are none."""
    remedy = _remedy(model)
    failure = f"The joint model did not converge. {remedy}"

    def require_link_within(limit: float, theta: Array) -> None:
        if np.linalg.norm(model.unpack(theta)[-1]) > limit:
            raise ModelError(
                "The joint model has no usable estimate: the random effects' link to dropout is "
                "infinite or nearly so, as if they decided exactly who leaves. The likelihood "
                f"still rises at a log odds ratio of {_STRONGEST:g} per SD. {remedy}"
            )

    def deviance(theta: Array) -> tuple[float, Array]:
        require_link_within(_OVERSHOOT * _STRONGEST, theta)
        return model.deviance(theta)

    theta = minimise(deviance, start, failure)
    if np.abs(np.diagonal(model.unpack(theta)[1])).min() < _NO_SPREAD:
        raise ModelError(
            "The joint model has no usable estimate: a random effect has no variance of its own, "
            f"so it can have no link to dropout. {remedy}"
        )
    require_link_within(_STRONGEST, theta)
    information = hessian(model.deviance, theta) / 2
    if np.linalg.eigvalsh(information)[0] < _FLAT:
        raise ModelError(
            "The joint model has no usable estimate: these data do not tell the random effects' "
            f"part in dropout from the rest. {remedy}"
        )
    return theta, np.linalg.inv(information)


def _remedy(model: SharedEffects) -> str:
    if len(model.z) == 1:
        return "Use delta adjustment (`sensitivity`)."
    return 'Try a random intercept alone (random "~ 1"), or use delta adjustment (`sensitivity`).'


def _vague(model: SharedEffects, covariance: Array) -> list[Notice]:
    link = slice(model.edges[-1], None)
    if np.linalg.eigvalsh(covariance[link, link])[-1] <= _VAGUE**2:
        return []
    fact = (
        "These data hardly determine the random effects' link to dropout. Very different "
        "estimates fit almost as well, so the intervals and p-values are unreliable."
    )
    return [Notice("vague_link", fact, _remedy(model))]


def _at_risk(sample: Sample, panel: Panel, missing_model: str | None) -> _AtRisk:
    y = sample.regression.response(panel.table.observed)[0][0]
    status, before = panel.statuses(~np.isnan(y))
    subjects = np.unique(panel.subject[sample.rows])
    visit = panel.visit
    begun = ~np.isnan(panel.carried(y, lag=1))
    at_risk = begun & (before != DROPPED) & np.isin(panel.subject, subjects)
    events = np.bincount(visit, at_risk & (status == DROPPED))
    if events.sum() < _FEWEST_DROPOUTS:
        raise ModelError(
            f"With {counted(int(events.sum()), 'dropout')} there is no dropout to model; it needs "
            f"{_FEWEST_DROPOUTS}."
        )
    rows = np.flatnonzero(at_risk & (events[visit] > 0))
    history = panel.with_previous(y)
    terms = sample.regression.formula.terms
    fixed = tuple(term for term in terms if set(columns_of(term)) <= panel.by_subject)
    missing = missingness_model(missing_model, history, fixed)
    known = {*panel.by_subject, *panel.by_visit, PREVIOUS}
    matrix = ModelMatrix(replace(missing, intercept=True))
    s = built_on(matrix, history, rows)[0]
    unknown = [n for n in missing.predictors if n not in known or history[n].missing[rows].any()]
    if unknown or not np.isfinite(s).all():
        raise DataError(
            f"{listed(unknown or missing.predictors)} is not known for every subject before each "
            "visit. The missingness model takes complete baseline columns, and yp."
        )
    visits = np.flatnonzero(events)
    names = [*(f"{panel.time} {panel.visits[j]}" for j in visits), *matrix.names[1:]]
    s = np.vstack([visit[rows] == visits[:, None], s[1:]])
    left = (status[rows] == DROPPED).astype(float)
    return _AtRisk(matrix.formula, names, s, left, np.searchsorted(subjects, panel.subject[rows]))


def _unseen(panel: Panel, subjects: Subjects) -> Iterator[Notice]:
    if count := panel.shape[0] - subjects.count:
        fact = f"Left out for having no usable visit: {counted(count, 'subject')}."
        yield Notice("no_usable_visit", fact)
