"""What a reader needs beside an estimate: the flow of rows, who is incomplete, complete cases."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.errors import PybridgeError
from pybridge.models.estimates import Estimates
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from pybridge.screens.patterns import Patterns, compare_groups, describe
from pybridge.study.result import Study
from pybridge.weighting.weighted_fit import WeightedFit


@dataclass(frozen=True, eq=False)
class Background:
    flow: list[tuple[str, int, int]]
    """Each label, its count, and the count of which it is a part."""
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
    def event(self) -> str | None:
        """What a two-valued outcome counts, in words."""
        label, word = self.regression.formula.response[-1].label, self.regression.event_word
        return word and f"{self.table.declarations.labels.get(label, label)} = {word}"

    @property
    def outcomes(self) -> tuple[int, int, float | None]:
        """Of the observed outcomes: how many, the events, and any median time of follow-up."""
        y, _, time = self.regression.response(self.table.observed)
        seen = ~np.isnan(y)
        return (
            int(seen.sum()),
            int(y[seen].sum()),
            None if time is None else float(np.median(time[seen])),
        )


def of_study(study: Study) -> Background:
    table, patterns = study.table, study.patterns
    n, given = table.rows, table.rows if study.original is None else len(study.original)
    answered = int(table.complete_rows(study.question.base.formula.outcomes).sum())
    flow = [
        ("Rows in the data", given, given),
        *[("Left out for having no value at all", given - n, given)] * (given > n),
        ("Outcome observed", answered, given),
        ("Outcome missing", n - answered, given),
        (
            "Complete for the outcome, every candidate and the auxiliaries",
            patterns.complete_rows,
            given,
        ),
        ("In the complete-case model", study.stage_one.n, given),
    ]
    if two := study.stage_two:
        flow.append(
            (f"In the model after {'imputation' if two.fit.pooled else 'weighting'}", two.n, given)
        )
    return Background(
        flow,
        patterns,
        patterns.comparison,
        n,
        patterns.complete_rows,
        study.question.base,
        table,
        clustered=bool(study.settings.id or StudyDesign(table).cluster),
    )


def of_fit(fit: Estimates) -> Background | None:
    if not isinstance(fit, Fit):
        return None
    table, outcomes = fit.sample.table, fit.sample.regression.formula.outcomes
    names = [name for name in fit.sample.regression.columns if name in table.frame]
    given = table.rows if fit.original is None else len(fit.original)
    panel, flow = (
        _panel(fit, table, names, fit.sample.regression.formula.measured),
        [("Rows in the data", given, given)],
    )
    table = panel.table if panel else table
    patterns, complete, n = describe(table, names), table.complete_rows(names), table.rows
    unit, comparison = "Visits" if panel else "Rows", patterns.comparison
    if panel:
        subjects, visits = panel.shape
        complete = np.logical_and.reduce(complete.reshape(panel.shape), axis=1)
        first = table.take(np.arange(0, n, visits)).columns(
            c for c in names if c not in panel.by_visit
        )
        comparison = compare_groups(first, complete)
        flow += [
            ("Subjects", subjects, subjects),
            ("Subjects complete at every visit", int(complete.sum()), subjects),
            ("Planned visits", n, n),
        ]
    flow += [
        (f"{unit} with the outcome missing", int((~table.complete_rows(outcomes)).sum()), n),
        (f"{unit} complete for the model", patterns.complete_rows, n),
        (f"{unit} analysed" + ", with imputed values" * fit.pooled, fit.n or 0, n),
    ]
    return Background(
        flow,
        patterns,
        comparison,
        len(complete),
        int(complete.sum()),
        fit.sample.regression,
        table,
        bool(panel),
        not panel and bool(fit.sample.design.cluster),
    )


def complete_cases(fit: Estimates) -> Fit | None:
    """The same model with nothing imputed or weighted, where that is something else."""
    if not isinstance(fit, Fit) or not (fit.pooled or isinstance(fit, WeightedFit)):
        return None
    with suppress(PybridgeError):
        return fit_sample(Sample.of(fit.sample.table, replace(fit.regression, firth=fit.firth)))
    return None


def _panel(fit: Fit, table: Table, names: list[str], outcomes: list[str]) -> Panel | None:
    if isinstance(fit, WeightedFit):
        return fit.weights.attendance.panel
    with suppress(PybridgeError):  # Irregular visits have no grid.
        if fit.model and fit.model.time:
            return Panel.of(fit.sample.design, names, outcomes)
    return None
