"""The result of `analyze`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from pybridge.data.table import Table
from pybridge.imputation.imputations import Imputations
from pybridge.mnar.delta.adjustment import Sensitivity
from pybridge.models.checks import FitChecks
from pybridge.models.fit import Fit
from pybridge.parallel import one_blas_thread
from pybridge.results import Result
from pybridge.screens.isni.glm import Isni
from pybridge.screens.little import McarTest
from pybridge.screens.patterns import Patterns, describe
from pybridge.selection.candidate_tests import Question
from pybridge.selection.search import Stage
from pybridge.selection.second_look import SecondLook, second_look
from pybridge.study.decision import Decision, Screens
from pybridge.study.procedure import Procedure
from pybridge.study.settings import Settings
from pybridge.text import bullets, listed, text_table, wrapped
from pybridge.validation.bootstrap import Validation
from pybridge.validation.external import ExternalValidation

_MOST_NAMED = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study(Result):
    """What `analyze` found. `final` is the headline stage, whose coefficients `tidy` gives.

    stage_one, stage_two: the selection on the complete cases, and after imputing or weighting.
    decision: which of them is the headline, with each step that led there.
    sensitivity, validation, external: delta adjustment, the bootstrap, and performance elsewhere.

    >>> data = pb.demo_cohort()[["delirium", "dementia_iqcode", "apache"]]
    >>> study = pb.analyze(data, "delirium", auxiliary=["apache"], m=2, bootstrap=0, seed=1)
    >>> study.decision.headline, study.final.selected
    ('imputed', ('dementia_iqcode',))
    """

    settings: Settings
    procedure: Procedure
    table: Table
    auxiliary: tuple[str, ...]
    stage_one: Stage
    stage_two: Stage | None
    """None when nothing is missing."""
    imputations: Imputations | None
    forced: Fit | None
    """Stage two's variables fitted to the complete cases: the paper's Table 2."""
    screens: Screens
    sensitivity: Sensitivity | None = None
    """Delta adjustment of the headline model's variables."""
    validation: Validation | None = None
    external: ExternalValidation | None = None
    interrupted: bool = False
    full_data: Stage | None = None
    """The selection before any value was deleted, which only a simulation knows."""
    synthetic: bool = False

    @property
    def question(self) -> Question:
        return self.procedure.question

    @property
    def seed(self) -> int:
        return self.settings.seed

    @cached_property
    def patterns(self) -> Patterns:
        return describe(self.table, list(self.procedure.used))

    @cached_property
    def checks(self) -> FitChecks:
        """Step 11, for the headline model."""
        return self.final.fit.checks()

    @cached_property
    def screened_out(self) -> tuple[SecondLook, ...]:
        """Each candidate that the headline stage screened out, tested against its model."""
        with one_blas_thread():
            return second_look(self.question, self.final)

    def overlooked(self, word: Callable[[str], str] = str) -> list[str]:
        """Those of them that matter, in sentences."""
        return [look.sentence(word) for look in self.screened_out if look.matters]

    def predict(self, data: pd.DataFrame, **options: Any) -> pd.DataFrame:
        """The headline model's predictions for new rows, as `Fit.predict`."""
        return self.final.fit.predict(data, **options)

    @property
    def outcome(self) -> str:
        return self.question.base.formula.outcome_label

    @property
    def decision(self) -> Decision:
        return self.screens.decision

    @property
    def mcar_test(self) -> McarTest | None:
        return self.screens.mcar_test

    @property
    def isni(self) -> Isni | None:
        return self.screens.isni

    @property
    def final(self) -> Stage:
        """The headline result: whichever stage the screens chose."""
        if self.stage_two is None or self.decision.headline == "complete_case":
            return self.stage_one
        return self.stage_two

    def finding(self, *, labelled: bool = False) -> str:
        labels = self.labels if labelled else {}

        def words(names: Sequence[str], **options: Any) -> str:
            return listed((labels.get(name, name) for name in names), quote="", **options)

        keep = self.question.keep
        free = self.question.optional
        found = [name for name in self.final.selected if name not in keep]
        of = f"of {words([self.outcome])}"
        if not free:
            return f"Every candidate was kept in the model {of}: {words(keep, most=_MOST_NAMED)}."
        if keep:
            of += f", with {words(keep)} kept in the model"
        if len(free) == 1:
            verb = "was selected" if found else "was not selected"
            return f"The one candidate, {words(free)}, {verb} as a predictor {of}."
        if not found:
            return f"None of {len(free)} candidates was selected as a predictor {of}."
        verb = "was selected as a predictor" if len(found) == 1 else "were selected as predictors"
        names = words(found, most=_MOST_NAMED)
        return f"{len(found)} of {len(free)} candidates {verb} {of}: {names}."

    def robustness(self, word: Callable[[str], str] = str) -> list[str]:
        """The sensitivity analysis in sentences, the overturned effects first."""
        sentences = self.sensitivity.sentences(word) if self.sensitivity else []
        if sentences and not self.final.fit.pooled:
            first = sentences[0][0].lower() + sentences[0][1:]
            sentences[0] = f"With the same variables fitted to the imputed data, {first}"
        return sentences

    def heading(self) -> str:
        heading = f"{self.finding()}\n{self.decision.sentence}"
        return f"Synthetic data.\n{heading}" if self.synthetic else heading

    def tidy(self) -> pd.DataFrame:
        return self.final.tidy()

    def shown(self) -> pd.DataFrame:
        return self.final.shown()

    def text(self) -> str:
        stages = filter(None, [self.full_data, self.stage_one, self.stage_two])
        fit = self.final.fit
        facts = f"{fit.n:,} rows"
        if fit.pooled:
            facts += f", {fit.m} imputations, seed {self.seed}"
        if fit.firth:
            facts += ", Firth's penalty"
        blocks = [
            wrapped("\n".join([self.heading(), *self.overlooked()])),
            bullets(step.sentence for step in self.decision.steps),
            "\n".join(wrapped(stage.heading(), "  ") for stage in stages),
            f"{fit.title}, {self.final.title.lower()} ({facts})\n{text_table(self.shown())}",
            "P-values and intervals after selection are optimistic.",
            bullets(self.robustness()),
            *(part.text() for part in (self.validation, self.external) if part),
        ]
        return "\n\n".join(filter(None, blocks))

    def summary(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "family": self.question.base.family.name,
            "n": self.table.rows,
            "headline": self.decision.headline,
            "robust": self.decision.robust,
            "m": self.imputations.m if self.imputations else None,
            "iterations": self.imputations.iterations if self.imputations else None,
            "seed": self.seed,
            "synthetic": self.synthetic,
            "validated": bool(self.validation or self.external),
        }

    def details(self) -> dict[str, Any]:
        stages = ("stage_one", "stage_two", "final", "screened_out")
        screens = ("mcar_test", "isni", "isni_auxiliary", "isni_missingness", "isni_indirect")
        later = ("decision", "sensitivity", "checks", "validation", "external")
        return {
            "candidates": self.question.candidates,
            "auxiliary": self.auxiliary,
            "keep": self.question.keep,
            "thresholds": self.question.thresholds,
            **{key: getattr(self, key) for key in stages},
            **{key: getattr(self.screens, key) for key in screens},
            **{key: getattr(self, key) for key in later},
        }
