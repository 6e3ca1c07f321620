"""GEE, mixed models and MMRM, one imputation at a time."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from itertools import combinations

import numpy as np

from pybridge.errors import DataError, Notice
from pybridge.formula.expression import Expression
from pybridge.formula.parameters import INTERCEPT
from pybridge.models.estimators.estimator import Estimator, Solved
from pybridge.models.estimators.standardised import Standardised, Subjects
from pybridge.models.repeated import GEE, MMRM, Mixed
from pybridge.models.sample import Sample
from pybridge.numerics.descent import hessian
from pybridge.numerics.gee import Working, solve_gee, working_correlation
from pybridge.numerics.linalg import Array
from pybridge.numerics.rubin import satterthwaite
from pybridge.numerics.sandwich import Sandwich

_FEW_SUBJECTS = 40


class _BySubject(Estimator):
    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        states_weights = self.regression.weights and self.robust == "HC0"
        if self.firth or (self.robust and not states_weights):
            raise DataError(
                "robust and firth do not go with model=; GEE has robust errors already."
            )
        self.robust = None
        self.subjects = Subjects.of(sample)
        self._components: list[dict[str, float]] = []

    @abstractmethod
    def solve_standardised(self, data: Standardised) -> tuple[Array, Array, dict[str, float]]:
        """β and its covariance; and the SDs and correlations, in the data's units."""

    def solve(self, draws: range) -> Solved:
        if self.sample.ragged:  # Who is alive at a visit may differ between imputations.
            self.subjects = Subjects.of(self.sample, draws.start)
        data = Standardised(self.sample, self.subjects, draws.start)
        beta, covariance, components = self.solve_standardised(data)
        self._components.append(components)
        covariance = data.jacobian @ covariance @ data.jacobian.T
        return Solved(data.coefficients(beta)[None], covariance[None], len(self.subjects.subject))

    def finish(self) -> None:
        each = self._components
        self.components = {name: float(np.mean([one[name] for one in each])) for name in each[-1]}
        self.figures["subjects"] = self.subjects.count


class Gee(_BySubject):
    def __init__(self, sample: Sample, model: GEE) -> None:
        given = sample.regression
        if given.kind_is_stated and not given.robust:
            raise DataError("GEE has robust errors only, so it takes weights as sampling weights.")
        if given.weights:
            sample = replace(sample, regression=replace(given, weight_kind="sampling"))
        super().__init__(sample)
        self.title = f"GEE ({given.family}, {model.correlation}, robust errors)"
        self.correlation = model.correlation
        self._working: Working | None = None
        if given.weights:
            self._judge_weights(given.weights, given.weight_kind == "sampling")

    def solve_standardised(self, data: Standardised) -> tuple[Array, Array, dict[str, float]]:
        subjects = data.subjects
        if self._working is None or self.sample.ragged:
            self._working = working_correlation(self.correlation, subjects.subject, subjects.visit)
        sandwich = Sandwich.clustered(subjects.subject)
        family = data.problem.family
        weights = data.problem.weights[0]
        found = solve_gee(
            data.x, data.y, data.offset, family, sandwich, self._working, data.start, weights
        )
        names = ["cor"]
        if len(found.correlation) > 1:
            names = [f"cor({a}, {b})" for a, b in combinations(subjects.visits, 2)]
        components = dict(zip(names, found.correlation, strict=False))
        return found.estimate, found.covariance, components | {"scale": found.scale * data.scale**2}

    def finish(self) -> None:
        super().finish()
        subjects = self.subjects
        if not self.sample.pooled and np.bincount(subjects.subject).min() < len(subjects.visits):
            fact = "Some visits are missing, and GEE is biased if that depends on earlier outcomes."
            remedy = "pb.compare shows it beside a mixed model, imputation and weighting."
            self.notices.append(Notice("gee_with_missed_visits", fact, remedy))
        if subjects.count < _FEW_SUBJECTS:
            fact = f"With {subjects.count} subjects, robust standard errors tend to be too small."
            self.notices.append(Notice("few_subjects", fact))

    def _judge_weights(self, given: Expression, sampling: bool) -> None:
        """The sandwich makes them sampling weights, whatever they were meant for."""
        weights = given.values(self.sample.lookup(range(self.sample.source.m)))
        label, subject = given.label, self.subjects.subject
        first = np.unique(subject, return_index=True)[1][subject]
        constant = np.allclose(weights, weights[:, first], rtol=1e-9, atol=0)
        if not sampling and not constant:
            raise DataError(
                f"The weights '{label}' could be counts, and vary within subjects. GEE takes "
                "sampling weights, or weights that are constant within each subject. If they are "
                "sampling weights, give robust=True (--robust HC0)."
            )
        if not sampling:
            fact = f"The weights '{label}' could be counts, but GEE takes them as sampling weights."
            remedy = "If a subject stands for that many, repeat it under new ids."
            self.notices.append(Notice("counts_as_sampling_weights", fact, remedy))
        elif not constant and self.correlation != "independence":
            fact = (
                f"The weights '{label}' vary within subjects. With the {self.correlation} "
                "working correlation, such weights may not remove the bias of selection."
            )
            self.notices.append(Notice("weights_vary", fact, "Use the independence correlation."))


class _Likelihood(_BySubject):
    def __init__(self, sample: Sample, model: Mixed | MMRM) -> None:
        super().__init__(sample)
        self.model = model
        self.log_likelihood = np.nan
        if self.regression.weights:
            raise DataError(
                f"{type(model).__name__} takes no weights: its likelihood would read them as "
                "precisions, and its errors would not be design-based. Use pb.GEE (--model gee). "
                "For dropout, use pb.ipw."
            )

    def finish(self) -> None:
        super().finish()
        if not self.sample.pooled:
            self.figures["log_likelihood"] = self.log_likelihood
        if self.subjects.random and self._is_singular(self.subjects.random.names):
            fact = "The random effects' covariance is on its boundary (a singular fit)."
            self.notices.append(Notice("singular_fit", fact, "Consider fewer random effects."))

    def _is_singular(self, effects: list[str]) -> bool:
        correlations = [self.components[f"cor({a}, {b})"] for a, b in combinations(effects, 2)]
        floor = 1e-4 * self.components.get("sd(residual)", 1.0)
        no_variance = self.components.get(f"sd({INTERCEPT})", np.inf) < floor
        return no_variance or any(abs(value) > 0.9999 for value in correlations)


class LogisticMixed(_Likelihood):
    def __init__(self, sample: Sample, model: Mixed | MMRM) -> None:
        super().__init__(sample, model)
        self.title = "Logistic mixed model (random intercept)"

    def solve_standardised(self, data: Standardised) -> tuple[Array, Array, dict[str, float]]:
        model, found = data.logistic
        covariance = np.linalg.pinv(hessian(model.deviance, found) / 2)
        self.log_likelihood = -model.deviance(found)[0] / 2
        return found[:-1], covariance[:-1, :-1], {f"sd({INTERCEPT})": found[-1]}


class LinearMixed(_Likelihood):
    """With random effects, or MMRM. Satterthwaite's df are those of the first imputation."""

    def __init__(self, sample: Sample, model: Mixed | MMRM) -> None:
        super().__init__(sample, model)
        method = "REML" if model.reml else "ML"
        if isinstance(model, MMRM):
            self.title = f"MMRM ({model.covariance.replace('_', ' ')}, {method})"
        else:
            self.title = f"Linear mixed model (random {model.random}, {method})"
        self._theta: Array | None = None
        self._curvature: list[Array] = []

    def solve_standardised(self, data: Standardised) -> tuple[Array, Array, dict[str, float]]:
        normal, reml = data.normal, self.model.reml
        start = self._theta
        if start is not None and not self._curvature:
            start = 0.9 * start + 0.1 * normal.structure.start  # A boundary is a saddle here.
        theta = self._theta = normal.fit(reml, start, self._curvature)
        beta, covariance = normal.coefficients(theta)
        if self.covariance_errors is None:
            back = np.nan_to_num(data.jacobian)
            errors = back @ normal.covariance_errors(theta, data.uncertainty(theta, reml)) @ back.T
            self.covariance_errors = errors
            self.complete_df = satterthwaite(np.eye(len(back)), back @ covariance @ back.T, errors)
            deviance = normal.deviance(theta, reml=reml)[0] + 2 * normal.rows * np.log(data.scale)
            if reml:
                deviance -= 2 * np.linalg.slogdet(data.jacobian[data.basis.kept])[1]
            self.log_likelihood = -deviance / 2
        return beta, covariance, data.variance_components(theta)
