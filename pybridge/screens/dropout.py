"""pb.dropout: who stays in a longitudinal study, and how those who leave were doing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.columns import Column
from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.design.panel import DROPPED, GAP, OBSERVED, Panel
from pybridge.design.study import StudyDesign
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
    """Who left, and when. `tidy` gives `retention`, with a row for each arm and visit.

    >>> found = pb.dropout(pb.demo_trial(), "score", id="id", time="visit")
    >>> found.subjects, found.with_gaps
    (300, 0)
    """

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
        share = self.dropouts / self.subjects
        return (
            f"{self.dropouts:,} of {self.subjects:,} subjects ({share:.1%}) dropped out of "
            f"{self.outcome}; {self.with_gaps:,} missed a visit and returned"
        )

    def tidy(self) -> pd.DataFrame:
        return self.retention.copy()

    def summary(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("outcome", "subjects", "dropouts", "with_gaps")}

    def details(self) -> dict[str, Any]:
        return {"retention": self.retention, "trajectories": self.trajectories}

    def text(self) -> str:
        means = text_table(self.trajectories)
        return f"{super().text()}\n\nMean {self.outcome} by last visit attended\n{means}"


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

    >>> found = pb.dropout(pb.demo_trial(), "score", id="id", time="visit", arm="arm")
    >>> found.retention["arm"].unique().tolist()
    ['drug', 'placebo']
    """
    return describe_dropout(StudyDesign(Table(data), id, time, arm), outcome, event)


def dropout_in(regression: Regression) -> Dropout | None:
    """Beside an analysis of long data whose outcome is a column as it stands."""
    outcome = regression.formula.response[0]
    if not (regression.design.time and outcome.is_column):
        return None
    return describe_dropout(regression.design, outcome.label, regression.event_word)


def describe_dropout(design: StudyDesign, outcome: str, event: object = None) -> Dropout:
    table = design.table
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
    return Dropout(
        outcome=outcome,
        visits=panel.visits,
        subjects=len(y),
        observed=status == OBSERVED,
        regression=regression,
        dropouts=int((status[:, -1] == DROPPED).sum()),
        with_gaps=int((status == GAP).any(axis=1).sum()),
        retention=_retention(panel, status),
        trajectories=_trajectories(panel, y),
        notices=distinct(table.notices([outcome]), regression.notices, panel.notices),
        **table.origin,
    )


def last_visits(panel: Panel, observed: Array) -> Array:
    """The position of each subject's last observed visit; -1 for one who was never seen."""
    return np.where(observed.ravel(), panel.visit, -1).reshape(panel.shape).max(axis=1)


def arms_of(panel: Panel) -> Column:
    """The design's arms, among the subjects who have one. No one may move between them."""
    arm = panel.design.arm
    if arm not in panel.by_subject:
        raise DataError(f"The arm '{arm}' must be constant within each subject.")
    assigned = panel.table.take(np.flatnonzero(~panel.table[arm].missing))
    return panel.design.on(assigned).arms


def _retention(panel: Panel, status: Array) -> pd.DataFrame:
    arms = np.full(len(status), "all")
    if panel.design.arm:
        cells = panel.table.frame[arms_of(panel).name][panel.visit == 0]
        arms = np.array([spell(cell) for cell in cells.tolist()])
    rows = []
    for arm in np.unique(arms).tolist():
        for visit, states in zip(panel.visits, status[arms == arm].T, strict=True):
            counts = [(states == kind).sum() for kind in (OBSERVED, GAP, DROPPED)]
            rows.append((arm, visit, *counts, 100 * (states != DROPPED).mean()))
    names = ["arm", "visit", "observed", "gap", "dropped_out", "percent_retained"]
    return pd.DataFrame(rows, columns=names)


def _trajectories(panel: Panel, y: Array) -> pd.DataFrame:
    last = last_visits(panel, ~np.isnan(y))
    rows = [
        (panel.visits[j], visit, len(seen), seen.mean())
        for j in np.unique(last[last >= 0])
        for visit, values in zip(panel.visits, y[last == j].T, strict=True)
        if len(seen := values[~np.isnan(values)]) >= SMALLEST_GROUP
    ]
    return pd.DataFrame(rows, columns=["last_visit", "visit", "n", "mean"])
