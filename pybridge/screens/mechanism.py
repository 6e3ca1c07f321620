"""pb.mechanism: which missing-data mechanism may apply (Vittinghoff et al., section 11.2.1)."""

from __future__ import annotations

from dataclasses import dataclass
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
from pybridge.results import Result, recorded
from pybridge.screens.attendance import Attendance
from pybridge.text import listed

_READINGS = {
    "MCAR": (
        "There is no evidence that the outcome's being observed depends on {tested}.",
        "If it is missing completely at random (MCAR), analyses of the observed data are unbiased.",
    ),
    "covariate-dependent MCAR": (
        "Being observed depends on the covariates{beyond}.",
        "Under covariate-dependent MCAR, any regression that includes those covariates is "
        "unbiased, GEE too; raw means and marginal effects are not.",
    ),
    "MAR": (
        "Being observed depends on the previous outcome.",
        "Under missing at random (MAR), mixed models, MMRM, imputation and weighting stay valid; "
        "GEE and complete cases do not.",
    ),
}
_NEVER = "Missing not at random (MNAR) can never be ruled out from the observed data."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Mechanism(Result):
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
    """
    return examine_mechanism(
        Regression.parse(formula, StudyDesign.of(Table(data), id, time)), alpha
    )


def examine_mechanism(regression: Regression, alpha: float = 0.05) -> Mechanism:
    table = regression.table
    attendance = Attendance.of(table, regression, regression.formula.outcomes)
    responded = attendance.observed[attendance.at_risk]
    if responded.all() or not responded.any():
        raise ModelError(
            "The outcome is observed in all the rows at risk, or in none, so there is nothing to "
            "examine."
        )
    covariates = attendance.known(regression.formula.terms)
    steps = {"covariates": covariates}
    if attendance.panel:
        steps["previous outcome"] = (*covariates, attendance.term(PREVIOUS))
    models = tuple(Formula((), terms) for terms in ((), *steps.values()))
    fits = [estimate(binary_problem(attendance.matrix(model), responded)) for model in models]
    tests = {
        name: likelihood_ratio(BINOMIAL, *pair)
        for name, *pair in zip(steps, fits, fits[1:], strict=False)
    }
    if not any(test.k for test in tests.values()):
        raise ModelError("No covariate is complete and varies, so there is nothing to examine.")
    depends = [name for name, test in tests.items() if test.p_value <= alpha]
    suggests = (
        "MAR"
        if "previous outcome" in depends
        else "covariate-dependent MCAR"
        if depends
        else "MCAR"
    )
    words = {
        "tested": " or ".join(f"the {name}" for name in steps if tests[name].k),
        "beyond": ", with no evidence that earlier outcomes matter too" * (len(steps) > 1),
    }
    unused = [term_label(term) for term in regression.formula.terms if term not in covariates]
    return Mechanism(
        suggests=suggests,
        sentences=(_READINGS[suggests][0].format(**words), _READINGS[suggests][1], _NEVER),
        tests=pd.DataFrame(
            [
                (name, t.statistic * t.k, t.k, t.p_value if t.k else np.nan)
                for name, t in tests.items()
            ],
            columns=["depends_on", "chi_square", "df", "p_value"],
        ),
        n=len(responded),
        regression=regression,
        attendance=attendance,
        models=models,
        notices=distinct(
            table.notices(regression.columns),
            attendance.notices,
            [
                Notice(
                    "not_examined", f"Not examined, being incomplete themselves: {listed(unused)}."
                )
            ]
            * bool(unused),
        ),
        **table.origin,
    )
