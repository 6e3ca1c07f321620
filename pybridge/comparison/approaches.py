"""The ways of handling missing values that apply to one model, each ready to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pybridge.comparison.baseline import Baseline, find_baseline
from pybridge.comparison.simple_methods import SIMPLE, fill_table
from pybridge.data.table import Table
from pybridge.design.panel import Panel
from pybridge.design.study import StudyDesign
from pybridge.imputation.imputations import Imputations
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_regression
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Mixed, Repeated
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN
from pybridge.weighting.weighted_fit import weighted

_GEE = (
    "Valid under MCAR or covariate-dependent MCAR; biased if dropout depends on earlier outcomes."
)
_FIRST_VISIT = (
    "First visit carried forward",
    "Biased unless all return to their first value. If that visit is not the baseline, say what "
    "is with --baseline (baseline=): a column, or 0 for a change.",
)


@dataclass(frozen=True)
class Filling:
    """A simple method, and the columns that it fills."""

    method: str
    columns: list[str]
    baseline: Baseline | None = None


@dataclass(frozen=True)
class Approach:
    """One way of handling the missing values, with its fit once it has run."""

    key: str
    method: str
    assumption: str
    valid_under_mar: bool = False
    filling: Filling | None = None
    fit: Fit | None = None
    refusal: str = ""
    """Why there is no estimate."""


Ready = tuple[Approach, Callable[[], Fit]]


class Approaches:
    """Each starts from the user's data afresh, so that none depends on what another has typed."""

    def __init__(self, regression: Regression, specify: Callable[..., Regression]) -> None:
        """`specify` gives the same regression in other data, or under another model."""
        self._specify = specify
        self.regression = regression
        self.panel = None
        if regression.model:
            regression.design.require_visits("Comparing methods on long data")
            self.panel = regression.panel(*regression.table.names)
        self.table = self.panel.table if self.panel else regression.table
        self.data = self.table.declarations.attached_to(self.table.frame.copy(deep=False))

    def applicable(
        self,
        impute: Callable[[StudyDesign], Imputations],
        missing_model: str | None,
        baseline: object = None,
    ) -> Iterator[Ready]:
        regression, model = self.regression, self.regression.model
        yield from self._on_observed_visits(self.panel) if self.panel else self._on_complete_rows()
        for method, targets in _simple_methods(self.table, regression, self.panel):
            yield self._filled(method, targets, baseline)
        if self.table.complete_rows(regression.columns).all():
            return
        assumption = "Valid under MAR, if the imputation model is right."
        imputation = Approach("imputation", "Multiple imputation", assumption, True)
        yield imputation, lambda: self._fit(impute(regression.design.on(self.table)), model)
        if regression.family is not COX:
            assumption = "Valid under MAR and positivity, if the model of being observed is right."
            weighting = Approach("weighting", "Inverse probability weighting", assumption, True)
            yield (
                weighting,
                lambda: weighted(self._specify(self.data, model=self._gee), missing_model),
            )

    @property
    def _gee(self) -> GEE | None:
        model = self.regression.model
        return model if model is None or isinstance(model, GEE) else GEE(model.id, model.time)

    def _fit(self, data: pd.DataFrame | Imputations, model: Repeated | None) -> Fit:
        regression = self._specify(data, model=model)
        return fit_regression(regression.source(data), regression)

    def _on_complete_rows(self) -> Iterator[Ready]:
        assumption = "Valid if being complete does not depend on the outcome."
        yield (
            Approach("complete_cases", "Complete cases", assumption),
            partial(self._fit, self.data, None),
        )

    def _on_observed_visits(self, panel: Panel) -> Iterator[Ready]:
        model, family = self.regression.model, self.regression.family
        complete = (
            self.table.complete_rows(self.regression.columns).reshape(panel.shape).all(axis=1)
        )
        completers = self.data[np.repeat(complete, len(panel.visits))]
        assumption = "Valid under MCAR or covariate-dependent MCAR."
        yield (
            Approach("complete_cases", "Complete cases", assumption),
            partial(self._fit, completers, model),
        )
        yield (
            Approach("gee", "GEE on the observed visits", _GEE),
            partial(self._fit, self.data, self._gee),
        )
        if family in (GAUSSIAN, BINOMIAL):
            assumption = "Valid under MAR, if the covariance is right."
            if family is BINOMIAL:
                assumption += " Its odds ratios are within a subject, so larger than GEE's."
            likelihood = Approach(
                "likelihood", "Likelihood on the observed visits", assumption, True
            )
            mixed = Mixed(panel.id, panel.time) if isinstance(model, GEE) else model
            yield likelihood, partial(self._fit, self.data, mixed)

    def _filled(self, method: str, targets: list[str], baseline: object) -> Ready:
        title, assumption = SIMPLE[method]
        start = None
        if self.panel and method == "bocf":
            start = find_baseline(self.panel, self.regression.formula, baseline)
            if not start.evident:
                title, assumption = _FIRST_VISIT

        def run() -> Fit:
            among, baselines = self.regression.columns, [start] if start else []
            data = fill_table(self.table, method, targets, None, self.panel, among, baselines)
            return self._fit(data, self.regression.model)

        return Approach(method, title, assumption, filling=Filling(method, targets, start)), run


def _simple_methods(
    table: Table, regression: Regression, panel: Panel | None
) -> Iterator[tuple[str, list[str]]]:
    incomplete = [
        column for column in table.columns(regression.columns) if column.missing_rows.size
    ]
    names = [
        c.name
        for c in incomplete
        if not (regression.formula.pair and c.name in regression.formula.outcomes)
    ]
    if factors := [
        c.name for c in incomplete if c.levels and c.name not in regression.formula.outcomes
    ]:
        yield "category", factors
    carried = ("locf", "bocf") if panel else ()
    if names:
        yield from ((method, names) for method in ("mean", "median", "regression", *carried))
