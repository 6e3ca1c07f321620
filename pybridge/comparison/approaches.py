"""The ways of handling missing values that apply to one model, each ready to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from pybridge.comparison.baseline import Baseline, find_baseline
from pybridge.comparison.simple_methods import CARRIED, SIMPLE, fill_table
from pybridge.design.panel import Panel
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.impute import impute_afresh
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_regression
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, Mixed, Repeated
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN
from pybridge.weighting.weighted_fit import weighted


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

_UNDER_MCAR = "Valid under MCAR or covariate-dependent MCAR"
_COMPLETE_CASES = Approach(
    "complete_cases", "Complete cases", "Valid if being complete does not depend on the outcome."
)
_GEE = Approach(
    "gee",
    "GEE on the observed visits",
    f"{_UNDER_MCAR}; biased if dropout depends on earlier outcomes.",
)
_LIKELIHOOD = Approach(
    "likelihood",
    "Likelihood on the observed visits",
    "Valid under MAR, if the covariance is right.",
    valid_under_mar=True,
)
_IMPUTATION = Approach(
    "imputation",
    "Multiple imputation",
    "Valid under MAR, if the imputation model is right.",
    valid_under_mar=True,
)
_WEIGHTING = Approach(
    "weighting",
    "Inverse probability weighting",
    "Valid under MAR and positivity, if the model of being observed is right.",
    valid_under_mar=True,
)
_SIMPLE = [Approach(key, *words) for key, words in SIMPLE.items()]
TITLES = {
    approach.key: approach.method
    for approach in (_COMPLETE_CASES, _GEE, _LIKELIHOOD, *_SIMPLE, _IMPUTATION, _WEIGHTING)
}
_FIRST_VISIT = (
    "First visit carried forward",
    "Biased unless all return to their first value. If that visit is not the baseline, say what "
    "is with --baseline (baseline=): a column, or 0 for a change.",
)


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
        auxiliary: Sequence[str],
        missing_model: str | None,
        baseline: object,
        m: int,
        seed: int,
        workers: int | None,
    ) -> Iterator[Ready]:
        regression = self.regression
        if self.panel:
            yield from self._on_observed_visits(self.panel)
        else:
            yield _COMPLETE_CASES, partial(self._fit, self.data, None)
        for method, targets in self._simple_methods():
            yield self._filled(method, targets, baseline)
        if self.table.complete_rows(regression.columns).all():
            return
        design = regression.design.on(self.table)
        options = regression.imputation_options(auxiliary)
        impute = partial(impute_afresh, design, options, m, None, seed, workers)
        yield _IMPUTATION, lambda: self._fit(impute(), regression.model)
        if regression.family is not COX:
            yield _WEIGHTING, partial(self._weighted, missing_model)

    @property
    def _gee(self) -> GEE | None:
        model = self.regression.model
        return model if model is None or isinstance(model, GEE) else GEE(model.id, model.time)

    def _fit(self, data: pd.DataFrame | Imputations, model: Repeated | None) -> Fit:
        regression = self._specify(data, model=model)
        return fit_regression(regression.source(data), regression)

    def _weighted(self, missing_model: str | None) -> Fit:
        return weighted(self._specify(self.data, model=self._gee), missing_model)

    def _on_observed_visits(self, panel: Panel) -> Iterator[Ready]:
        model = self.regression.model
        complete = self.table.complete_rows(self.regression.columns).reshape(panel.shape)
        always = np.repeat(complete.all(axis=1), len(panel.visits))
        completers = partial(self._fit, self.data[always], model)
        yield replace(_COMPLETE_CASES, assumption=f"{_UNDER_MCAR}."), completers
        yield _GEE, partial(self._fit, self.data, self._gee)
        mixed = Mixed(panel.id, panel.time) if isinstance(model, GEE) else model
        likelihood = partial(self._fit, self.data, mixed)
        if self.regression.family is GAUSSIAN:
            yield _LIKELIHOOD, likelihood
        elif self.regression.family is BINOMIAL:
            caveat = "Its odds ratios are within a subject, so larger than GEE's."
            yield replace(_LIKELIHOOD, assumption=f"{_LIKELIHOOD.assumption} {caveat}"), likelihood

    def _simple_methods(self) -> Iterator[tuple[str, list[str]]]:
        """Each that applies, with the columns that it fills."""
        formula = self.regression.formula
        incomplete = [c for c in self.table.columns(self.regression.columns) if c.missing.any()]
        if factors := [c.name for c in incomplete if c.levels and c.name not in formula.outcomes]:
            yield "category", factors
        never_filled = formula.outcomes if formula.pair else []
        if names := [c.name for c in incomplete if c.name not in never_filled]:
            for method in ("mean", "median", "regression", *(CARRIED if self.panel else ())):
                yield method, names

    def _filled(self, method: str, targets: list[str], baseline: object) -> Ready:
        title, assumption = SIMPLE[method]
        start = None
        if self.panel and method == "bocf":
            start = find_baseline(self.panel, self.regression.formula, baseline)
            if not start.evident:
                title, assumption = _FIRST_VISIT

        def run() -> Fit:
            baselines = [start] if start else []
            among = self.regression.columns
            data = fill_table(self.table, method, targets, self.panel, among, baselines=baselines)
            return self._fit(data, self.regression.model)

        return Approach(method, title, assumption, filling=Filling(method, targets, start)), run
