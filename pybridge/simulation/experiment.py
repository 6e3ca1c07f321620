"""One replicate of a simulation: make data, delete values, and run each method."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.comparison.approaches import TITLES, Approaches
from pybridge.data.table import Table
from pybridge.errors import ModelError
from pybridge.imputation.imputations import Imputations
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_regression
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.numerics.linalg import Array
from pybridge.selection.search import Stage, select
from pybridge.simulation.amputation import ampute
from pybridge.study.process import conduct
from pybridge.study.result import Study
from pybridge.study.settings import Settings
from pybridge.validation.replicates import Failure, attempt

SELECTING = {
    "full_data_selection": "Selection on the full data",
    "stage_one": "Selection on complete cases",
    "stage_two": "Selection after imputation",
    "two_stage": "The two-stage process",
}
METHODS = {"full_data": "Full data", **TITLES, **SELECTING}
_USUAL_M = 20
FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]


class Outcome(NamedTuple):
    figures: Array
    """(terms, FIGURES), with NaN for a term that was not estimated."""
    selected: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Experiment:
    formula: str
    model: Repeated | None
    family: str
    event: object
    auxiliary: tuple[str, ...]
    generate: Callable[..., pd.DataFrame]
    """From a seed to data; `complete` ones, or with the design's own deletions."""
    deletion: Mapping[str, Any] | None
    """The arguments of `ampute`, where the design's own deletions are not wanted."""
    methods: tuple[str, ...]
    terms: tuple[str, ...]
    references: Mapping[str, str]
    m: int | None
    seed: int

    def data(self, number: int) -> tuple[pd.DataFrame, pd.DataFrame, int]:
        """The full data, the incomplete ones, and a seed for their analysis."""
        seeds = np.random.SeedSequence([self.seed, number]).generate_state(3)
        making, deleting, analysing = seeds.tolist()
        full = self.generate(making, complete=True)
        if self.deletion is None:
            return full, self.generate(making), analysing
        return full, ampute(full, **self.deletion, seed=deleting), analysing

    def results(self, number: int) -> dict[str, Fit | Stage]:
        """Of the methods that did not fail."""
        attempts = self._attempts(number)
        return {method: found for method, found in attempts if not isinstance(found, Failure)}

    def __call__(self, number: int) -> dict[str, Outcome | Failure]:
        return {method: self._outcome(found) for method, found in self._attempts(number)}

    def _attempts(self, number: int) -> list[tuple[str, Fit | Stage | Failure]]:
        replicate = _Replicate(self, *self.data(number))
        return [(method, attempt(replicate.run, method)) for method in self.methods]

    def _outcome(self, result: Fit | Stage | Failure) -> Outcome | Failure:
        if isinstance(result, Failure):
            return result
        fit = result.fit if isinstance(result, Stage) else result
        rows = fit.comparable(self.references).set_index("term").reindex(self.terms)
        selected = result.selected if isinstance(result, Stage) else ()
        return Outcome(rows[FIGURES].to_numpy(float), selected)

    def specify(self, data: pd.DataFrame | Imputations, model: Repeated | None) -> Regression:
        return Regression.of(self.formula, data, model=model, family=self.family, event=self.event)


@dataclass(frozen=True, eq=False)
class _Replicate:
    """One data set. What several methods share is worked out once, when the first needs it."""

    experiment: Experiment
    full: pd.DataFrame
    incomplete: pd.DataFrame
    seed: int

    def run(self, method: str) -> Fit | Stage:
        if method == "full_data":
            regression = self.experiment.specify(self.full, self.experiment.model)
            return fit_regression(regression.table, regression)
        if method == "full_data_selection":
            return select(Table(self.full), self.study.question)
        if method in SELECTING:
            stages = {"stage_two": self.study.stage_two, "two_stage": self.study.final}
            return stages.get(method) or self.study.stage_one
        if method not in self.approaches:
            raise ModelError("The method does not apply to these data.")
        return self.approaches[method]()

    @cached_property
    def regression(self) -> Regression:
        return self.experiment.specify(self.incomplete, self.experiment.model)

    @cached_property
    def approaches(self) -> dict[str, Callable[[], Fit]]:
        auxiliary = self.experiment.auxiliary
        ways = Approaches(self.regression, self.experiment.specify)
        missing_model = None
        if auxiliary and not self.regression.model:  # The weights use them, as the imputations do.
            columns = self.regression.table.columns([*self.regression.columns, *auxiliary])
            missing_model = "~ " + " + ".join(f"`{c.name}`" for c in columns if not c.missing.any())
        m = self.experiment.m or _USUAL_M
        ready = ways.applicable(auxiliary, missing_model, None, m, self.seed, workers=1)
        return {approach.key: run for approach, run in ready}

    @cached_property
    def study(self) -> Study:
        settings = Settings(
            outcome=self.regression.formula.outcome_label,
            candidates=tuple(self.regression.formula.predictors),
            auxiliary=self.experiment.auxiliary,
            family=self.experiment.family,
            event=self.experiment.event,
            m=self.experiment.m,
            seed=self.seed,
        )
        return conduct(self.regression.table, settings)
