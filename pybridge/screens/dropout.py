"""pb.dropout: who stays in a longitudinal study, and how those who leave were doing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.design.panel import DROPPED, GAP, OBSERVED
from pybridge.design.study import MAX_ARMS, StudyDesign
from pybridge.errors import DataError, distinct
from pybridge.formula.formula import parse_response
from pybridge.formula.syntax import Token
from pybridge.limits import SMALLEST_GROUP
from pybridge.models.regression import Regression
from pybridge.numerics.linalg import Array
from pybridge.results import Result, recorded
from pybridge.text import text_table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Dropout(Result):
    outcome: str
    visits: tuple[str, ...]
    subjects: int
    dropouts: int
    with_gaps: int
    retention: pd.DataFrame
    trajectories: pd.DataFrame
    """The mean outcome at each visit, by the last visit attended, for groups of five or more."""
    observed: Array
    regression: Regression

    def heading(self) -> str:
        return (
            f"{self.dropouts:,} of {self.subjects:,} subjects "
            f"({self.dropouts / self.subjects:.1%}) dropped out of "
            f"{self.outcome}; {self.with_gaps:,} missed a visit and returned"
        )

    def tidy(self) -> pd.DataFrame:
        return self.retention.copy()

    def summary(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("outcome", "subjects", "dropouts", "with_gaps")}

    def details(self) -> dict[str, Any]:
        return {"retention": self.retention, "trajectories": self.trajectories}

    def text(self) -> str:
        return (
            f"{super().text()}\n\nMean {self.outcome} by last visit "
            f"attended\n{text_table(self.trajectories)}"
        )


@recorded
def dropout(
    data: pd.DataFrame,
    outcome: str,
    *,
    id: str,
    time: str,
    arm: str | None = None,
    event: object = None,
) -> Dropout:
    """Retention by visit and arm, and mean trajectories by the time of dropout.

    A missed visit is a gap if the outcome is observed later, and dropout if it never is.
    """
    return describe_dropout(StudyDesign(Table(data), id, time, arm), outcome, event)


def dropout_in(regression: Regression) -> Dropout | None:
    """Beside an analysis of long data whose outcome is a column as it stands."""
    outcome = regression.formula.response[0]
    if not (regression.design.time and outcome.is_column):
        return None
    return describe_dropout(regression.design, outcome.label, regression.event_word)


def describe_dropout(design: StudyDesign, outcome: str, event: object = None) -> Dropout:
    table, arm = design.table, design.arm
    formula = parse_response([Token("name", outcome)], table)
    if len(levels := formula.response[0].levels or ()) > 2:
        raise DataError(
            f"The outcome '{outcome}' has {len(levels)} levels, so it has no mean to follow. "
            "Give it as a numeric score, or make it two-valued."
        )
    regression = Regression.parse(formula, design, event=event)
    panel = regression.panel(*design.columns)
    y = regression.response(panel.table.observed)[0].reshape(panel.shape)
    status = panel.statuses(~np.isnan(y))[0].reshape(panel.shape)
    if arm and (
        arm not in panel.by_subject
        or not panel.table[arm].modelled
        or len(panel.table[arm].support) > MAX_ARMS
    ):
        raise DataError(
            f"The arm '{arm}' must be constant within each subject, and have 2 to {MAX_ARMS} "
            "values."
        )
    arms = np.array(
        ["all"] * len(y)
        if arm is None
        else panel.table.frame[arm].iloc[:: len(panel.visits)].astype(object).map(spell).tolist()
    )
    retention = [
        (
            str(group),
            visit,
            *((states == kind).sum() for kind in (OBSERVED, GAP, DROPPED)),
            100 * (states != DROPPED).mean(),
        )
        for group in np.unique(arms)
        for visit, states in zip(panel.visits, status[arms == group].T, strict=True)
    ]
    last = (status != DROPPED).sum(axis=1) - 1
    trajectories = [
        (panel.visits[j], visit, len(seen), seen.mean())
        for j in np.unique(last[last >= 0])
        for visit, values in zip(panel.visits, y[last == j].T, strict=True)
        if len(seen := values[~np.isnan(values)]) >= SMALLEST_GROUP
    ]
    return Dropout(
        outcome=outcome,
        visits=panel.visits,
        subjects=len(y),
        observed=status == OBSERVED,
        regression=regression,
        dropouts=int((status[:, -1] == DROPPED).sum()),
        with_gaps=int((status == GAP).any(axis=1).sum()),
        retention=pd.DataFrame(
            retention,
            columns=["arm", "visit", "observed", "gap", "dropped_out", "percent_retained"],
        ),
        trajectories=pd.DataFrame(trajectories, columns=["last_visit", "visit", "n", "mean"]),
        notices=distinct(table.notices([outcome]), regression.notices, panel.notices),
        **table.origin,
    )
