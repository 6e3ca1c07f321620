"""pb.joint_model: a repeated outcome and dropout that share random effects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.design.panel import DROPPED, PREVIOUS, Panel
from pybridge.errors import DataError, ModelError, Notice, distinct
from pybridge.formula.expression import columns_in
from pybridge.formula.formula import Formula, columns_of, parse_formula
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
_FLAT = 1e-6  # information


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JointFit(Fit):
    hazard: Estimates
    """The log-odds of dropping out before each visit."""
    under_mar: Fit
    missing_model: Formula
    likelihood: SharedEffects
    theta: Array
    """The estimates on that likelihood's scale."""

    def details(self) -> dict[str, Any]:
        return super().details() | {
            "caution": CAUTION,
            "hazard": self.hazard.tidy(),
            "under_mar": self.under_mar.tidy(),
        }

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


def _fit_jointly(plain: Fit, panel: Panel, missing_model: str | None) -> JointFit:
    sample = plain.sample
    data = Standardised(sample)
    clusters = data.subjects
    missing, names, s, left, at_risk = _hazard_design(sample, panel, missing_model)
    basis = orthonormal(s[None])
    z = data.random_basis.z[0]
    model = SharedEffects(data.x, data.y, z, clusters.subject, basis.z[0], left, at_risk)
    hazard = estimate(binary_problem(basis.z, left))
    if hazard.separating.any():
        raise ModelError("A term predicts dropout perfectly; give a simpler missingness model.")
    # A variance at zero is a saddle, so start a little off the MAR estimates.
    spread = 0.9 * data.normal.fit(reml=False) + 0.1 * data.normal.structure.start
    start = np.r_[data.normal.coefficients(spread)[0], spread, hazard.coefficients[0], 0 * z[:, 0]]
    theta, covariance = _maximum(model, start)
    terms = len(data.x)

    def log_odds(at: Array) -> Array:
        _, root, _, alpha, link = model.unpack(at)
        effects = data.scale * data.random_basis.to_coefficients @ root
        return np.append(basis.to_coefficients @ alpha, np.linalg.solve(effects.T, link))

    assert clusters.random is not None
    slopes = derivatives(log_odds, theta).T
    names = [*(names[j] for j in basis.kept), *(f"random {n}" for n in clusters.random.names)]
    dropping = Estimates(
        title="Log-odds of dropping out",
        parameters=tuple(map(Parameter, names)),
        estimates=log_odds(theta)[None],
        covariances=(slopes @ covariance @ slopes.T)[None],
        complete_df=np.inf,
    )
    deviance = model.deviance(theta)[0] + 2 * len(data.y) * np.log(data.scale)
    fit = replace(
        plain,
        title=f"Joint model with dropout (shared random {clusters.random.formula})",
        estimates=data.coefficients(theta[:terms])[None],
        covariances=(data.jacobian @ covariance[:terms, :terms] @ data.jacobian.T)[None],
        complete_df=np.inf,
        covariance_errors=None,
        figures={
            "subjects": clusters.count,
            "dropouts": int(left.sum()),
            "log_likelihood": -deviance / 2,
        },
        components=data.variance_components(theta[terms : model.edges[2]]),
        notices=distinct(plain.notices, _unseen(panel, clusters), _vague(model, covariance)),
    )
    return JointFit.from_fit(
        fit,
        hazard=dropping,
        under_mar=plain.with_arms(),
        missing_model=missing,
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
        require_link_within(1.5 * _STRONGEST, theta)  # A step may overshoot and come back.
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


def _hazard_design(
    sample: Sample, panel: Panel, missing_model: str | None
) -> tuple[Formula, list[str], Array, Array, Array]:
    """For the visits at which someone drops out: model, terms, design, who left, and whose row."""
    y = sample.regression.response(panel.table.observed)[0][0]
    status, before = panel.statuses(~np.isnan(y))
    subjects, visit = np.unique(panel.subject[sample.rows]), panel.visit
    begun = ~np.isnan(panel.carried(y, lag=1))
    at_risk = begun & (before != DROPPED) & np.isin(panel.subject, subjects)
    events = np.bincount(visit, at_risk & (status == DROPPED))
    if events.sum() < _FEWEST_DROPOUTS:
        raise ModelError(
            f"With {counted(int(events.sum()), 'dropout')} there is no dropout to model; it needs "
            f"{_FEWEST_DROPOUTS}."
        )
    rows, history = np.flatnonzero(at_risk & (events[visit] > 0)), panel.with_previous(y)
    terms = sample.regression.formula.terms
    fixed = tuple(term for term in terms if set(columns_of(term)) <= panel.by_subject)
    missing = (
        parse_formula(missing_model, history, one_sided=True)
        if missing_model
        else Formula((), fixed)
    )
    known = {*panel.by_subject, *panel.by_visit, PREVIOUS}
    design = ModelMatrix(replace(missing, intercept=True))
    s = design.build(lambda name: history[name].values[None, rows], 1, len(rows))[0]
    unknown = [n for n in missing.predictors if n not in known or history[n].missing[rows].any()]
    if unknown or not np.isfinite(s).all():
        raise DataError(
            f"{listed(unknown or missing.predictors)} is not known for every subject before each "
            "visit. The missingness model takes complete baseline columns, and yp."
        )
    visits = np.flatnonzero(events)
    names = [*(f"{panel.time} {panel.visits[j]}" for j in visits), *design.names[1:]]
    s = np.vstack([visit[rows] == visits[:, None], s[1:]])
    return (
        design.formula,
        names,
        s,
        1.0 * (status[rows] == DROPPED),
        np.searchsorted(subjects, panel.subject[rows]),
    )


def _unseen(panel: Panel, clusters: Subjects) -> list[Notice]:
    count = panel.shape[0] - clusters.count
    return [
        Notice(
            "no_usable_visit", f"Left out for having no usable visit: {counted(count, 'subject')}."
        )
    ] * bool(count)
