"""A fitted model, and what can be asked of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pybridge.errors import DataError, distinct
from pybridge.formula.parameters import Role
from pybridge.models.checks import FitChecks, check_fit
from pybridge.models.estimands.differences import Differences
from pybridge.models.estimands.effects import Effects
from pybridge.models.estimands.estimand import Estimand
from pybridge.models.estimands.predictions import predictions
from pybridge.models.estimates import Derived, Estimates, side_by_side
from pybridge.models.joint_tests import Hypothesis, type_three
from pybridge.models.likelihood_ratio import pooled_likelihood_ratio
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.models.sample import Sample
from pybridge.models.weights import KINDS
from pybridge.numerics.families import COX, ExponentialFamily
from pybridge.numerics.linalg import Array
from pybridge.numerics.rubin import FTest
from pybridge.results import Result
from pybridge.text import number, p_text, text_table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(Estimates):
    """A regression's coefficients, from one data set or pooled over imputations.

    figures: of the model as a whole, such as its deviance or R-squared.
    components: of a repeated-measures model, the SDs and correlations.
    additions: the tests, differences, effects and checks that are shown with it.

    >>> fit = pb.fit("delirium ~ male", pb.demo_cohort())
    >>> fit.family, fit.terms
    ('binomial', ('(Intercept)', 'male'))
    """

    sample: Sample
    robust: str | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)
    components: Mapping[str, float] = field(default_factory=dict)
    additions: tuple[Result, ...] = ()

    @classmethod
    def from_fit(cls, fit: Fit, **changes: Any) -> Self:
        """A subclass's result, with the fields of this plain fit but for `changes`."""
        return cls(**{part.name: getattr(fit, part.name) for part in fields(Fit)} | changes)

    @property
    def regression(self) -> Regression:
        return self.sample.regression

    @property
    def formula(self) -> str:
        return str(self.regression.formula)

    @property
    def family(self) -> str:
        return self.regression.family.name

    @property
    def model(self) -> Repeated | None:
        return self.regression.model

    @property
    def weight_kind(self) -> str | None:
        """What the user's weights were taken for: "sampling", "frequency" or "precision"."""
        return self.regression.weight_kind

    @property
    def references(self) -> dict[str, str]:
        references = self.sample.matrix.references
        return {factor.label: factor.levels[level] for factor, level in references.items()}

    @property
    def residual_df(self) -> float:
        if self.model or self.sample.estimated_weights is not None:
            return float(np.min(self.complete_df))
        if self.regression.family is COX:
            return float(self.figures["events"] - self.estimable.sum())
        return super().residual_df

    def predict(
        self, data: pd.DataFrame, *, scale: str = "response", level: float = 0.95
    ) -> pd.DataFrame:
        """The mean for each row, with its confidence interval. Pooling is on the link scale.

        >>> data = pb.demo_cohort()
        >>> list(pb.fit("delirium ~ male", data).predict(data.head()))
        ['estimate', 'std_error', 'conf_low', 'conf_high']
        """
        return predictions(self, data, scale, level)

    def effects(self, column: str, *, scale: str = "difference") -> Derived:
        """Average marginal effects of a column, as a "difference" or a "ratio" of mean outcomes.

        Each level is compared with the first; a continuous column gives the average slope.

        >>> pb.fit("delirium ~ male", pb.demo_cohort()).effects("male", scale="ratio").ratio
        'risk ratio'
        """
        return self.derive(Effects(self, column, scale))

    def differences(self, arm: str, *, reference: object = None) -> Derived:
        """In a repeated-measures model, each arm less the reference arm at every visit.

        That is by default the model's reference level. Covariates are averaged over all subjects.

        >>> fit = pb.fit("score ~ arm * visit", pb.demo_trial(), model=pb.MMRM("id", "visit"))
        >>> fit.differences("arm", reference="placebo").terms[-1]
        'drug vs placebo at visit 3'
        """
        return self.derive(Differences(self, arm, reference))

    def checks(self) -> FitChecks:
        """Residuals, influence, variance inflation, discrimination and calibration.

        >>> "auc" in set(pb.fit("delirium ~ male", pb.demo_cohort()).checks().tidy()["measure"])
        True
        """
        return check_fit(self)

    def including(self, *parts: Result) -> Self:
        """The fit, to be printed, reported and checked in R with these results of its own.

        >>> fit = pb.fit("delirium ~ charlson", pb.demo_cohort())
        >>> len(fit.including(fit.test("charlson"), fit.checks()).additions)
        2
        """
        for part in parts:
            made_from = part.basis if isinstance(part, Derived) else getattr(part, "fit", None)
            if getattr(made_from, "estimates", None) is not self.estimates:
                raise DataError(
                    "including takes this fit's own tests, contrasts, effects, differences, checks "
                    "and validations, each as an argument."
                )
        notices = distinct(self.notices, *(part.notices_as_part() for part in parts))
        return replace(self, additions=(*self.additions, *parts), notices=notices)

    def with_arms(self) -> Self:
        """Including the differences between arms, if the design has visits and the model arms."""
        design = self.sample.design
        if not (design.time and design.arm and design.arm in self.regression.formula.predictors):
            return self
        return self.including(self.differences(design.arm, reference=design.reference))

    @property
    def by_arm(self) -> Derived | None:
        """The differences between arms, if they are included."""
        derived = (part for part in self.additions if isinstance(part, Derived))
        return next((part for part in derived if isinstance(part.estimand, Differences)), None)

    @property
    def at_last_visit(self) -> tuple[str, ...]:
        """The differences that are a trial's headline."""
        return self.by_arm.estimand.headline if self.by_arm else ()

    @property
    def reported(self) -> Estimates:
        """The coefficients, followed by any differences between arms."""
        return side_by_side(self, self.by_arm) if self.by_arm else side_by_side(self)

    def comparable(self, references: Mapping[str, str]) -> pd.DataFrame:
        """The rows of `tidy` that mean what they would under these reference levels."""
        moved = {f for f, level in self.references.items() if references.get(f, level) != level}
        kept = [
            not (moved and parameter.role is Role.INTERCEPT)
            and moved.isdisjoint(variable.label for variable in parameter.term)
            for parameter in self.parameters
        ]
        return self.tidy().loc[kept]

    def can_estimate(self, contrasts: Array) -> Array:
        """Whether each contrast weights the aliased terms as the rows that were fitted do."""
        known = self.estimable
        if known.all() or not isinstance(self.regression.family, ExponentialFamily):
            return np.count_nonzero(contrasts[:, ~known], axis=1) == 0
        x = self.sample.problem(range(1)).x[0]
        implied = contrasts[:, known] @ np.linalg.lstsq(x[known].T, x[~known].T)[0]
        slack = 1e-8 * np.abs(contrasts).max(axis=1, keepdims=True)
        return np.isclose(implied, contrasts[:, ~known], atol=slack).all(axis=1)

    def hypothesis(self, names: Sequence[str]) -> Hypothesis:
        return type_three(self, names)

    def likelihood_ratio(self, hypothesis: Hypothesis) -> FTest:
        return pooled_likelihood_ratio(self, hypothesis)

    def _title_of(self, estimand: Estimand) -> str:
        return f"{estimand.title} from {self.formula}"

    def _description(self) -> dict[str, Any]:
        model = {"formula": self.formula, "family": self.family}
        errors = {"robust": self.robust, "weights": self.weight_kind}
        return {**super()._description(), **model, **errors, **self.figures}

    def details(self) -> dict[str, Any]:
        return super().details() | {"components": self.components, "additions": self.additions}

    def text(self) -> str:
        components = pd.DataFrame(self.components.items(), columns=["component", "estimate"])
        parts = [super().text(), text_table(components), *(part.text() for part in self.additions)]
        return "\n\n".join(filter(None, parts))

    def heading(self) -> str:
        found = self.summary()
        subjects = [f"{found['subjects']:,} subjects"] if "subjects" in found else []
        facts = self._facts(*subjects)
        if self.robust:
            facts.append(f"robust ({self.robust}) errors")
        if "r_squared" in found:
            facts.append(f"R-squared {number(found['r_squared'])}")
        lines = [f"{self.title}: {self.formula}", ", ".join(facts)]
        if self.weight_kind:
            lines.append(f"Weights are taken as {KINDS[self.weight_kind]}")
            if self.weight_kind != "sampling" and not self.robust:
                lines[-1] += " (for sampling weights, ask for robust errors)"
        if self.slopes and self.covariance_errors is None:
            lines.append(
                f"Model F({found['f_df1']}, {number(found['f_df2'], 4)}) = "
                f"{number(found['f_statistic'])}, {p_text(found['f_p_value'], 'p')}"
            )
        if self.pooled:
            lines.append(
                f"Average RVI {number(found['average_rvi'])}; df {number(found['df_min'])} to "
                f"{number(found['df_max'])}; m = {found['m_needed']} would give stable standard "
                "errors"
            )
        return "\n".join(lines)
