"""One replicate of a simulation: make data, delete values, and run each method."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.comparison.approaches import Approaches
from pybridge.comparison.simple_methods import SIMPLE
from pybridge.data.table import Table
from pybridge.errors import ModelError, PybridgeError
from pybridge.imputation.impute import impute_afresh
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.numerics.linalg import Array
from pybridge.selection.search import Stage, select
from pybridge.simulation.amputation import ampute
from pybridge.study.process import conduct
from pybridge.study.result import Study
from pybridge.study.settings import Settings

SELECTING = {
    "full_data_selection": "Selection on the full data",
    "stage_one": "Selection on complete cases",
    "stage_two": "Selection after imputation",
    "two_stage": "The two-stage process",
}
METHODS = {
    "full_data": "Full data",
    "complete_cases": "Complete cases",
    "gee": "GEE on the observed visits",
    "likelihood": "Likelihood on the observed visits",
    **{key: title for key, (title, _) in SIMPLE.items()},
    "imputation": "Multiple imputation",
    "weighting": "Inverse probability weighting",
    **SELECTING,
}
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
        seeds = np.random.SeedSequence([self.seed, number]).generate_state(3).tolist()
        full = self.generate(seeds[0], complete=True)
        if self.deletion is None:
            return full, self.generate(seeds[0]), seeds[2]
        return full, ampute(full, **self.deletion, seed=seeds[1]), seeds[2]

    def results(self, number: int) -> dict[str, Fit | Stage | str]:
        """Each method's result, or why it failed."""
        found: dict[str, Fit | Stage | str] = {}
        run = partial(self._run, *self.data(number), {})
        for method in self.methods:
            try:
                found[method] = run(method)
            except (PybridgeError, np.linalg.LinAlgError) as error:
                found[method] = str(error)
        return found

    def __call__(self, number: int) -> dict[str, Outcome | str]:
        results = self.results(number).items()
        return {
            k: found if isinstance(found, str) else self._outcome(found) for k, found in results
        }

    def _outcome(self, result: Fit | Stage) -> Outcome:
        fit, chosen = (result.fit, result.selected) if isinstance(result, Stage) else (result, ())
        rows = fit.comparable(self.references).set_index("term").reindex(self.terms)
        return Outcome(rows[FIGURES].to_numpy(float), chosen)

    def _run(
        self, full: pd.DataFrame, holed: pd.DataFrame, seed: int, done: dict[str, Any], method: str
    ) -> Fit | Stage:
        """`done` keeps what several methods share."""
        if method == "full_data":
            return fit(self.formula, full, family=self.family, model=self.model, event=self.event)
        specify = partial(Regression.of, self.formula, family=self.family, event=self.event)
        if "regression" not in done:
            done["regression"] = specify(holed, model=self.model)
        regression = done["regression"]
        table = regression.table
        if method in SELECTING:
            study = done["study"] = done.get("study") or self._study(table, regression, seed)
            if method == "full_data_selection":
                return select(Table(full), study.question)
            stages = {"stage_two": study.stage_two, "two_stage": study.final}
            return stages.get(method) or study.stage_one
        if "ways" not in done:
            options = regression.imputation_options(self.auxiliary)
            impute = partial(
                impute_afresh,
                options=options,
                m=self.m or 20,
                iterations=None,
                seed=seed,
                workers=1,
            )
            ready = Approaches(regression, specify).applicable(
                impute, self._weights(table, regression)
            )
            done["ways"] = {approach.key: run for approach, run in ready}
        if method not in done["ways"]:
            raise ModelError("The method does not apply to these data.")
        return done["ways"][method]()

    def _weights(self, table: Table, regression: Regression) -> str | None:
        """The weights get to use the auxiliaries, as the imputations do."""
        if self.model or not self.auxiliary:
            return None
        columns = table.columns([*regression.columns, *self.auxiliary])
        return "~ " + " + ".join(f"`{c.name}`" for c in columns if not c.missing_rows.size)

    def _study(self, table: Table, regression: Regression, seed: int) -> Study:
        settings = Settings(
            outcome=regression.formula.outcome_label,
            candidates=tuple(regression.formula.predictors),
            auxiliary=self.auxiliary,
            family=self.family,
            event=self.event,
            m=self.m,
            seed=seed,
        )
        return conduct(table, settings)
