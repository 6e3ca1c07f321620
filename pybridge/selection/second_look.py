"""Each screened-out candidate against the final model, since a screen can lose a confounder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pybridge.errors import ModelError
from pybridge.models.fit import Fit
from pybridge.models.fitting import fit_sample
from pybridge.models.performance import checkable
from pybridge.models.sample import Sample
from pybridge.selection.candidate_tests import Question, tests_for
from pybridge.selection.search import Stage
from pybridge.text import number, p_text
from pybridge.weighting.weighted_fit import WeightedFit

_FEWEST_TESTS = 5  # allowed for, so that "clearly" means p <= 0.01 at least
_LARGE_SHIFT = 1  # standard errors


@dataclass(frozen=True)
class SecondLook:
    candidate: str
    df: int
    p_value: float
    """Of adding it to the final model."""
    would_enter: bool
    """Clearly so: even allowing for the number of candidates tested."""
    term: str | None = None
    """The selected coefficient that it moves most."""
    shift: float = np.nan
    """That move, in the coefficient's standard errors."""

    @property
    def matters(self) -> bool:
        return self.would_enter or abs(self.shift) > _LARGE_SHIFT

    def sentence(self, word: Callable[[str], str] = str) -> str:
        effects = []
        if self.would_enter:
            effects.append(f"would enter the final model ({p_text(self.p_value, 'p')})")
        if self.term and abs(self.shift) > _LARGE_SHIFT:
            size = f"{number(abs(self.shift), 2)} standard errors"
            effects.append(f"would move the estimate for {word(self.term)} by {size}")
        return f"{word(self.candidate)} was screened out, but {' and '.join(effects)}."


def second_look(question: Question, stage: Stage) -> tuple[SecondLook, ...]:
    fit = stage.fit
    weights = fit.weights if isinstance(fit, WeightedFit) else None
    tests = tests_for(fit.sample.source, question, weights)
    names = [name for name in stage.candidates["candidate"] if name not in stage.screened]
    clearly = question.thresholds.selection / max(_FEWEST_TESTS, len(names))
    looks = []
    for name in names:
        test = tests.adding(stage.selected, name)
        if not test.k:
            looks.append(SecondLook(name, 0, np.nan, False))
            continue
        try:
            moved = _largest_shift(fit, tests.fit([*stage.selected, name]))
        except ModelError:
            moved = None, np.nan
        looks.append(SecondLook(name, test.k, test.p_value, test.p_value <= clearly, *moved))
    return tuple(looks)


def _largest_shift(final: Fit, larger: Fit) -> tuple[str | None, float]:
    """Both fits use the same rows, so that the move is the candidate's doing alone."""
    own = checkable(final)
    rows = checkable(larger).rows
    if final.slopes and len(rows) < len(own.rows):
        within = np.isin(np.arange(own.table.rows), rows)
        final = fit_sample(Sample.of(own.source, own.regression, within=within))
    before = final.tidy().set_index("term").loc[list(final.slopes)]
    after = larger.comparable(final.references).set_index("term")["estimate"]
    shifts = ((after - before["estimate"]) / before["std_error"]).dropna()
    if shifts.empty:
        return None, np.nan
    term = shifts.abs().idxmax()
    return term, float(shifts[term])
