"""Screening and selecting candidates: on complete cases, and again on imputations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.table import Source
from pybridge.imputation.imputations import Imputations
from pybridge.models.fit import Fit
from pybridge.numerics.rubin import FTest
from pybridge.parallel import ALONE, Workers
from pybridge.results import Result
from pybridge.selection.association import Associations
from pybridge.selection.candidate_tests import Question, WaldTests, tests_for
from pybridge.weighting.weights import Weights


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Stage(Result):
    """One selection of variables, and the `fit` of those selected.

    >>> data = pb.demo_cohort(complete=True)
    >>> study = pb.analyze(data, "delirium", candidates=["male", "nonwhite"], bootstrap=0, seed=1)
    >>> list(study.stage_one.candidates)
    ['candidate', 'df', 'p_value', 'fate']
    """

    title: str
    screened: tuple[str, ...]
    """The candidates past both screens, strongest first; then any selected when offered again."""
    selected: tuple[str, ...]
    fit: Fit
    candidates: pd.DataFrame
    """Each candidate's p-value alone, and what became of it."""
    path: pd.DataFrame
    """The entries and removals, in order."""
    stepwise: bool

    @property
    def n(self) -> int:
        return self.fit.n or 0

    def heading(self) -> str:
        selected = ", ".join(self.selected) or "no candidate selected"
        return f"{self.title}: {selected} ({self.n:,} rows)"

    def tidy(self) -> pd.DataFrame:
        return self.fit.tidy()

    def shown(self) -> pd.DataFrame:
        return self.fit.shown()

    def summary(self) -> dict[str, Any]:
        return {"analysis": self.title, "n": self.n, "m": self.fit.m, "firth": self.fit.firth}

    def details(self) -> dict[str, Any]:
        lists = {"selected": self.selected, "screened": self.screened, "coefficients": self.tidy()}
        return lists | {"candidates": self.candidates, "path": self.path}


def select(
    source: Source, question: Question, *, weights: Weights | None = None, workers: Workers = ALONE
) -> Stage:
    """Forward by likelihood ratios on a data set; by Wald tests on imputations, or with weights."""
    search = _Search(source, question, weights, workers)
    tests = search.tests
    if isinstance(tests, WaldTests):
        # With too few rows for the full model, there is nowhere to start eliminating from.
        stepwise = question.stepwise or not tests.supports(search.screened)
        search.eliminate(tests, stepwise)
        title = "Multiple imputation" if isinstance(source, Imputations) else "Weighted cases"
    else:
        stepwise = False
        title = "Complete cases"
        while search.enter(search.screened) or search.enter(search.yielded):
            pass
    selected = search.model
    fates = search.fates | dict.fromkeys(selected, "selected")
    fates |= {name: "selected when offered again" for name in selected if name in search.yielded}
    fates |= dict.fromkeys(question.keep, "kept by request")
    candidates = [
        (name, test.k, test.p_value if test.k else np.nan, fates.get(name, "not selected"))
        for name, test in search.alone.items()
    ]
    fit = tests.fit(selected)
    return Stage(
        title=title,
        screened=tuple(dict.fromkeys([*search.screened, *selected])),
        selected=tuple(selected),
        fit=fit,
        candidates=pd.DataFrame(candidates, columns=["candidate", "df", "p_value", "fate"]),
        path=pd.DataFrame(search.path, columns=["action", "candidate", "df", "p_value"]),
        stepwise=stepwise,
        notices=fit.notices,
        **fit.origin,
    )


class _Search:
    """A model on its way, starting from the screens and the variables that are kept.

    The collinearity screen keeps correlates out of the same model. So a candidate that yielded to
    another may still enter, if nothing in the model is collinear with it.
    """

    def __init__(
        self, source: Source, question: Question, weights: Weights | None, workers: Workers
    ) -> None:
        self.question = question
        self.tests = tests_for(source, question, weights)
        self.workers = workers.local(source.table.rows)
        self.association = cache(Associations(source))
        self.model = list(question.keep)
        self.path: list[tuple[str, str, int, float]] = []
        alone = self._adding((), question.candidates)
        self.alone = dict(sorted(alone.items(), key=lambda item: (item[1].log_p, item[0])))
        self.fates: dict[str, str] = {}
        self.yielded: list[str] = []
        self.screened = self._screen()

    def _adding(self, model: Sequence[str], names: Sequence[str]) -> dict[str, FTest]:
        found = self.workers.map(partial(self.tests.adding, tuple(model)), names)
        return dict(zip(names, found, strict=True))

    def _rival(self, name: str, others: Sequence[str]) -> str:
        """The one that it is most collinear with, in words; or nothing."""
        pairs = ((self.association(*sorted([name, other])), other) for other in others)
        strength, rival = max(pairs, default=(0, ""))
        limit = self.question.thresholds.collinearity
        return f"{rival} ({strength:.2f})" if strength > limit else ""

    def _screen(self) -> list[str]:
        kept = list(self.question.keep)
        for name, test in self.alone.items():
            if name in self.question.keep:
                continue
            if not test.k:
                self.fates[name] = "cannot be tested on these rows"
            elif test.p_value > self.question.thresholds.screen:
                self.fates[name] = "weak alone"
            elif rival := self._rival(name, kept):
                self.fates[name] = f"collinear with {rival}"
                self.yielded.append(name)
            else:
                kept.append(name)
        return [name for name in self.alone if name in kept]

    def enter(self, pool: Sequence[str]) -> bool:
        """Add the best of these, if it is good enough."""
        offered = [n for n in pool if n not in self.model and not self._rival(n, self.model)]
        tests = self._adding(self.model, offered)
        best = min(tests, key=lambda name: tests[name].log_p, default=None)
        if best is None or not tests[best].k:
            return False
        if tests[best].p_value > self.question.thresholds.selection:
            return False
        self.model.append(best)
        self.path.append(("entered", best, tests[best].k, tests[best].p_value))
        return True

    def _remove(self, tests: WaldTests) -> bool:
        free = [name for name in self.model if name not in self.question.keep]
        staying = {name: tests.removing(self.model, name) for name in free}
        worst = max(staying, key=lambda name: staying[name].log_p, default=None)
        if worst is None or staying[worst].p_value <= self.question.thresholds.selection:
            return False
        self.model.remove(worst)
        self.path.append(("removed", worst, staying[worst].k, staying[worst].p_value))
        return True

    def eliminate(self, tests: WaldTests, stepwise: bool) -> None:
        """Backwards from all that passed the screens, or stepwise from the kept variables."""
        if not stepwise:
            self.model = list(self.screened)
        visited = set()
        while (key := frozenset(self.model)) not in visited:
            visited.add(key)
            if self._remove(tests) or (stepwise and self.enter(self.screened)):
                continue
            self.enter(self.yielded)
