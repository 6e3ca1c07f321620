"""pb.mechanism: which missing-data mechanism may apply (Vittinghoff et al., section 11.2.1)."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.panel import PREVIOUS
from pybridge.design.study import StudyDesign
from pybridge.errors import ModelError, Notice, distinct
from pybridge.formula.formula import Formula, term_label
from pybridge.models.likelihood_ratio import likelihood_ratio
from pybridge.models.regression import Regression
from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.regression import binary_problem, estimate
from pybridge.numerics.rubin import FTest
from pybridge.results import Result, recorded
from pybridge.screens.attendance import Attendance
from pybridge.text import listed

_CONSEQUENCES = {
    "MCAR": "If it is missing completely at random (MCAR), analyses of the observed data are "
    "unbiased.",
    "covariate-dependent MCAR": "Under covariate-dependent MCAR, any regression that includes "
    "those covariates is unbiased, GEE too; raw means and marginal effects are not.",
    "MAR": "Under missing at random (MAR), mixed models, MMRM, imputation and weighting stay "
    "valid; GEE and complete cases do not.",
}
_ADDED = ("covariates", "previous outcome")  # by each model in turn
_NEVER = "Missing not at random (MNAR) can never be ruled out from the observed data."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Mechanism(Result):
    """What the outcome's being observed depends on. `tidy` gives the likelihood-ratio tests.

    >>> pb.mechanism("delirium ~ apache", pb.demo_cohort()).tidy()["depends_on"].tolist()
    ['covariates']
    """

    suggests: str
    """The simplest mechanism that the tests do not contradict."""
    sentences: tuple[str, ...]
    tests: pd.DataFrame
    n: int
    regression: Regression
    attendance: Attendance
    models: tuple[Formula, ...]
    """Of being observed, each within the next."""

    def heading(self) -> str:
        return "\n".join(self.sentences)

    def tidy(self) -> pd.DataFrame:
        return self.tests.copy()

    def summary(self) -> dict[str, Any]:
        return {"suggests": self.suggests, "n": self.n, "reading": " ".join(self.sentences)}


@recorded
def mechanism(
    formula: str,
    data: pd.DataFrame,
    *,
    id: str | None = None,
    time: str | None = None,
    alpha: float = 0.05,
) -> Mechanism:
    """Regress the outcome's being observed on the covariates, then on earlier outcomes too.

    For long data the rows are the visits of those not yet lost, each visit has its own intercept,
    and a covariate that changes takes its previous value. Tests are likelihood ratios.

    >>> pb.mechanism("score ~ arm", pb.demo_trial(), id="id", time="visit").suggests
    'MAR'
    """
    design = StudyDesign.of(Table(data), id, time)
    return examine_mechanism(Regression.parse(formula, design), alpha)


def examine_mechanism(regression: Regression, alpha: float = 0.05) -> Mechanism:
    attendance = Attendance.of(regression, regression.formula.outcomes)
    responded = attendance.responded
    if responded.all() or not responded.any():
        raise ModelError(
            "The outcome is observed in all the rows at risk, or in none, so there is nothing to "
            "examine."
        )
    covariates = attendance.known(regression.formula.terms)
    models = [Formula((), ()), Formula((), covariates)]
    if attendance.panel:
        models.append(Formula((), (*covariates, attendance.term(PREVIOUS))))
    fits = [estimate(binary_problem(attendance.matrix(model), responded)) for model in models]
    tests = [likelihood_ratio(BINOMIAL, *pair) for pair in pairwise(fits)]
    if not any(test.k for test in tests):
        raise ModelError("No covariate is complete and varies, so there is nothing to examine.")
    suggests, finding = _reading(tests, alpha)
    rows = [
        (name, test.statistic * test.k, test.k, test.p_value if test.k else np.nan)
        for name, test in zip(_ADDED, tests, strict=False)
    ]
    notices = [*regression.table.notices(regression.columns), *attendance.notices]
    if unused := [term_label(term) for term in regression.formula.terms if term not in covariates]:
        fact = f"Not examined, being incomplete themselves: {listed(unused)}."
        notices.append(Notice("not_examined", fact))
    return Mechanism(
        suggests=suggests,
        sentences=(finding, _CONSEQUENCES[suggests], _NEVER),
        tests=pd.DataFrame(rows, columns=["depends_on", "chi_square", "df", "p_value"]),
        n=len(responded),
        regression=regression,
        attendance=attendance,
        models=tuple(models),
        notices=distinct(notices),
        **regression.table.origin,
    )


def _reading(tests: list[FTest], alpha: float) -> tuple[str, str]:
    """The mechanism suggested, and the finding behind it."""
    covariates, *previous = tests
    if previous and previous[0].p_value <= alpha:
        return "MAR", "Being observed depends on the previous outcome."
    if covariates.p_value <= alpha:
        beyond = ", with no evidence that earlier outcomes matter too" if previous else ""
        return "covariate-dependent MCAR", f"Being observed depends on the covariates{beyond}."
    tested = " or ".join(f"the {name}" for name, t in zip(_ADDED, tests, strict=False) if t.k)
    return "MCAR", f"There is no evidence that the outcome's being observed depends on {tested}."
