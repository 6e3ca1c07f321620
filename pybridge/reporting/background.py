"""What a reader needs beside an estimate: the flow of rows, who is incomplete, complete cases."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import PybridgeError
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from pybridge.screens.patterns import Patterns, compare_groups, describe
from pybridge.study.result import Study
from pybridge.weighting.weighted_fit import WeightedFit


class Count(NamedTuple):
    label: str
    n: int
    part_of: int | None = None


@dataclass(frozen=True, eq=False)
class Background:
    flow: list[Count]
    patterns: Patterns
    comparison: pd.DataFrame
    """Complete against incomplete participants; in long data, at the first visit."""
    participants: int
    complete: int
    regression: Regression
    table: Table
    long: bool = False
    clustered: bool = False
    """Rows are not participants, and there is no grid of visits by which to count those."""

    @property
    def incomplete(self) -> bool:
        return self.complete < self.participants

    @property
    def event(self) -> str | None:
        """What a two-valued outcome counts, in words."""
        label = self.regression.formula.response[-1].label
        word = self.regression.event_word
        return word and f"{self.table.declarations.labels.get(label, label)} = {word}"

    @property
    def outcomes(self) -> tuple[int, int, float | None]:
        """Of the observed outcomes: how many, the events, and any median time of follow-up."""
        y, _, time = self.regression.response(self.table.observed)
        seen = ~np.isnan(y)
        median = None if time is None else float(np.median(time[seen]))
        return int(seen.sum()), int(y[seen].sum()), median


def of_study(study: Study) -> Background:
    table = study.table
    patterns = study.patterns
    complete = patterns.complete_rows
    given = table.rows if study.original is None else len(study.original)
    answered = int(table.complete_rows(study.question.base.formula.outcomes).sum())
    flow = [Count("Rows in the data", given)]
    if given > table.rows:
        flow.append(Count("Left out for having no value at all", given - table.rows, given))
    flow += [
        Count("Outcome observed", answered, given),
        Count("Outcome missing", table.rows - answered, given),
        Count("Complete for the outcome, every candidate and the auxiliaries", complete, given),
        Count("In the complete-case model", study.stage_one.n, given),
    ]
    if two := study.stage_two:
        repair = "imputation" if two.fit.pooled else "weighting"
        flow.append(Count(f"In the model after {repair}", two.n, given))
    return Background(
        flow,
        patterns,
        patterns.comparison,
        table.rows,
        complete,
        study.question.base,
        table,
        clustered=bool(study.settings.id or StudyDesign(table).cluster),
    )


def of_fit(fit: Fit) -> Background:
    table = fit.sample.table
    formula = fit.regression.formula
    names = [name for name in fit.regression.columns if name in table.frame]
    flow = [Count("Rows in the data", table.rows if fit.original is None else len(fit.original))]
    if panel := _panel(fit, names):
        table = panel.table
    n = table.rows
    patterns = describe(table, names)
    complete = table.complete_rows(names)
    comparison = patterns.comparison
    if panel:
        subjects, visits = panel.shape
        complete = np.logical_and.reduce(complete.reshape(panel.shape), axis=1)
        first = table.take(np.arange(0, n, visits))
        compared = first.columns(name for name in names if name not in panel.by_visit)
        comparison = compare_groups(compared, complete)
        flow += [
            Count("Subjects", subjects),
            Count("Subjects complete at every visit", int(complete.sum()), subjects),
            Count("Planned visits", n),
        ]
    unit = "Visits" if panel else "Rows"
    unanswered = int((~table.complete_rows(formula.outcomes)).sum())
    analysed = "analysed, with imputed values" if fit.pooled else "analysed"
    flow += [
        Count(f"{unit} with the outcome missing", unanswered, n),
        Count(f"{unit} complete for the model", patterns.complete_rows, n),
        Count(f"{unit} {analysed}", fit.n or 0, n),
    ]
    return Background(
        flow,
        patterns,
        comparison,
        len(complete),
        int(complete.sum()),
        fit.regression,
        table,
        long=bool(panel),
        clustered=not panel and bool(fit.sample.design.cluster),
    )


def complete_cases(fit: Fit) -> Fit | None:
    """The same model with nothing imputed or weighted, where that is something else."""
    if fit.pooled or isinstance(fit, WeightedFit):
        with suppress(PybridgeError):
            return fit_sample(Sample.of(fit.sample.table, replace(fit.regression, firth=fit.firth)))
    return None


def _panel(fit: Fit, names: list[str]) -> Panel | None:
    if isinstance(fit, WeightedFit):
        return fit.weights.attendance.panel
    with suppress(PybridgeError):  # Irregular visits have no grid.
        if fit.model and fit.model.time:
            return Panel.of(fit.sample.design, names, fit.regression.formula.measured)
    return None
