"""pb.reference_based: imputing a trial's dropouts from the reference arm."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.errors import DataError, distinct, require_known, require_whole
from pybridge.formula.formula import labels_of
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import ColumnPlan, Plan
from pybridge.models.estimates import Derived
from pybridge.models.estimators.standardised import Standardised
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_regression, fit_sample
from pybridge.models.regression import Regression
from pybridge.models.repeated import MMRM, Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.families import GAUSSIAN
from pybridge.numerics.linalg import Array
from pybridge.numerics.normal import Incomplete
from pybridge.parallel import one_blas_thread, settle_seed
from pybridge.results import recorded
from pybridge.screens.attendance import built_on
from pybridge.screens.dropout import arms_of, last_visits
from pybridge.text import listed

METHODS = {
    "jump_to_reference": "Jump to reference",
    "copy_reference": "Copy reference",
    "copy_increments": "Copy increments in reference",
    "mar": "Missing at random",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReferenceFit(Fit):
    """A pooled `Fit` of the reference-based `imputations`. `by_arm` has the arms' differences.

    >>> trial = {"model": pb.MMRM("id", "visit"), "arm": "arm", "reference": "placebo"}
    >>> fit = pb.reference_based("score ~ arm * visit", pb.demo_trial(), **trial, m=2, seed=1)
    >>> fit.at_last_visit
    ('drug vs placebo at visit 3',)
    """

    method: str
    imputer: ReferenceImputer

    @property
    def reference(self) -> str:
        return self.imputer.panel.design.arms.word(self.imputer.reference)

    @property
    def seed(self) -> int:
        return self.imputer.seed

    @property
    def imputations(self) -> Imputations:
        return self.sample.imputations

    def heading(self) -> str:
        assumption = f"{METHODS[self.method]}, with {self.reference} as the reference arm"
        return f"{assumption} (seed {self.seed})\n{super().heading()}"

    def differences(self, arm: str, *, reference: object = None) -> Derived:
        """Each arm less the reference arm, at every visit."""
        if reference is None and arm == self.imputer.arm:
            reference = self.reference
        return super().differences(arm, reference=reference)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {k: getattr(self, k) for k in ("method", "reference", "seed")}


@recorded
def reference_based(
    formula: str,
    data: pd.DataFrame,
    *,
    model: Repeated,
    arm: str,
    reference: object,
    method: str = "jump_to_reference",
    m: int = 100,
    seed: int | None = None,
) -> ReferenceFit:
    """Reference-based multiple imputation (Carpenter, Roger and Kenward, 2013), as in rbmi.

    After dropout a subject's mean is that of the `reference` arm (jump_to_reference), or moves as
    it does (copy_increments); with copy_reference it was so all along. Gaps are missing at random.
    The imputation model is the formula as an MMRM, and `model` analyses the completed data.
    Rubin's standard error is information-anchored, so larger than the jackknife's.

    method: one of those three, or "mar".
    m: the number of imputations. Their Monte Carlo error is in `tidy()`.
    seed: the same seed gives the same draws under every method. By default one is drawn and shown.

    >>> trial = {"model": pb.MMRM("id", "visit"), "arm": "arm", "reference": "placebo"}
    >>> pb.reference_based("score ~ arm * visit", pb.demo_trial(), **trial, m=2, seed=1).method
    'jump_to_reference'
    """
    regression = Regression.of(formula, data, model=model, arm=arm, reference=reference)
    require_known(method, METHODS, "method")
    with one_blas_thread():
        return ReferenceImputer(regression, m, seed).fit(method)


class ReferenceImputer:
    """Parameters and noise are drawn once, so that the methods differ by assumption alone."""

    def __init__(self, regression: Regression, m: int, seed: int | None) -> None:
        require_whole(m, "m", 2)
        formula = regression.formula
        design = regression.design
        design.require_visits("Reference-based imputation")
        if regression.family is not GAUSSIAN or not formula.response[0].is_column:
            raise DataError("Reference-based imputation takes a continuous column as its outcome.")
        arm = str(design.arm)
        require_known(arm, formula.predictors, "predictor")
        self.panel = regression.panel(*design.table.names)
        long = self.panel.table
        if lacking := [c.name for c in long.columns(formula.predictors) if c.missing_rows.size]:
            raise DataError(
                f"Reference-based imputation needs {listed(lacking)} at every planned visit. Use "
                "complete baseline covariates."
            )
        self.reference = arms_of(self.panel).value_of(design.reference)
        self.regression = regression
        self.arm = arm
        self.seed = settle_seed(seed)
        model = regression.model
        self.mmrm = model if isinstance(model, MMRM) else MMRM(self.panel.id, self.panel.time)
        imputing = replace(regression, model=self.mmrm)
        self.sample = Sample.of(long, imputing, keep_missing_outcome=True)
        data = Standardised(self.sample)
        needs_more_terms = np.linalg.matrix_rank(data.problem.x[0]) > len(data.x)
        if len(self.sample.rows) < long.rows or needs_more_terms:
            raise DataError(
                "Some arm, visit or level has no observed outcome, so its mean cannot be imputed."
            )
        self.y = data.problem.y[0]
        self.offset = 0 if data.problem.offset is None else data.problem.offset
        self.own = data.problem.x[0, data.basis.kept]
        self.referred = _design_under(self.sample, arm, self.reference)[data.basis.kept]
        random = np.random.default_rng(self.seed)
        theta = data.normal.fit(reml=True)
        self.beta, self.precision = _draw_parameters(data, theta, m, random)
        self.estimated = _parameters(data, theta[None], np.zeros((1, len(data.x))))
        self.incomplete = Incomplete(self.y.reshape(self.panel.shape).T)
        self.noise = random.standard_normal((m, len(self.incomplete.missing_rows)))

    def design(self, method: str) -> Array:
        """(terms, rows): what the coefficients multiply to give each subject's assumed mean."""
        subject = self.panel.subject
        last = last_visits(self.panel, ~np.isnan(self.y))[subject]
        gone = self.panel.visit > last
        if method == "jump_to_reference":
            return np.where(gone, self.referred, self.own)
        if method == "copy_reference":
            return np.where(last < len(self.panel.visits) - 1, self.referred, self.own)
        if method == "copy_increments":
            gaps = (self.own - self.referred).reshape(-1, *self.panel.shape)
            gap_at_dropout = np.where(last >= 0, gaps[:, subject, last], 0)
            return np.where(gone, self.referred + gap_at_dropout, self.own)
        return self.own

    def _completed(self, method: str, beta: Array, precision: Array, noise: Array) -> Array:
        mean = beta @ self.design(method) + self.offset
        residual = (self.y - mean).reshape(len(beta), *self.panel.shape).mT.copy()
        self.incomplete.complete(residual, precision, noise)
        return mean + residual.mT.reshape(len(beta), -1)

    def conditional_mean_fit(self, method: str) -> Fit:
        """The rule with no randomness. Its estimates are what imputing tends to; not its errors."""
        values = self._completed(method, *self.estimated, np.zeros_like(self.noise[:1]))[0]
        table = self.panel.table.with_values({self.regression.formula.outcomes[0]: values})
        return fit_sample(Sample.of(table, self.regression)).with_arms()

    def impute(self, method: str) -> Imputations:
        long = self.panel.table
        formula = self.regression.formula
        outcome = long[formula.outcomes[0]]
        values = self._completed(method, self.beta, self.precision, self.noise)
        plan = Plan(
            (ColumnPlan(outcome.name, METHODS[method].lower(), tuple(formula.predictors)),),
            tuple(dict.fromkeys([*formula.columns, self.panel.time])),
            formula=str(formula),
            time=self.panel.time,
            terms=tuple(map(labels_of, formula.nonlinear)),
            subject=self.panel.id,
        )
        return Imputations(
            table=long,
            m=len(values),
            cells={outcome.name: values[:, outcome.missing_rows]} if outcome.missing.any() else {},
            plan=plan,
            traces={},
            iterations=None,
            seed=self.seed,
            **long.origin,
        )

    def fit(self, method: str) -> ReferenceFit:
        fit = fit_regression(self.impute(method), self.regression)
        notices = distinct(self.panel.notices, fit.notices)
        return ReferenceFit.from_fit(fit, method=method, imputer=self, notices=notices).with_arms()


def _design_under(sample: Sample, arm: str, value: float) -> Array:
    """The design (terms, rows), had everyone been in one arm."""
    table = sample.table.with_values({arm: np.full(sample.table.rows, value)})
    return built_on(sample.matrix, table, sample.rows)[0]


def _draw_parameters(
    data: Standardised, theta: Array, m: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Coefficients and the visits' precision matrix, in the data's units.

    REML is the covariance parameters' posterior, taken as normal; given them, β is exactly normal.
    """
    root = data.uncertainty(theta, reml=True)
    drawn = theta + random.standard_normal((m, len(root))) @ root
    return _parameters(data, drawn, random.standard_normal((m, len(data.x))))


def _parameters(data: Standardised, thetas: Array, noise: Array) -> tuple[Array, Array]:
    """At each θ, with β that many standard errors from its estimate."""
    normal = data.normal
    betas = [
        data.coefficients(mean + np.linalg.cholesky(spread) @ z)
        for (mean, spread), z in zip(map(normal.coefficients, thetas), noise, strict=True)
    ]
    precision = np.linalg.inv(normal.structure.matrix(thetas)) / data.scale**2
    return np.array(betas)[:, data.basis.kept], precision
