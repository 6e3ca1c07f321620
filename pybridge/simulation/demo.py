"""Synthetic data with known truth: the case study of Van Ness et al. (2007), and a trial."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from pybridge.data.declarations import Declarations
from pybridge.data.table import Table
from pybridge.errors import Notice
from pybridge.formula.parameters import INTERCEPT
from pybridge.selection.search import select
from pybridge.study.analysis import analyze
from pybridge.study.result import Study

SEED = 2007
PATIENTS = 300
DELETED = 90
TRUE_EFFECTS = {
    "dementia_iqcode": 1.865,
    "benzo_narcotic": 1.113,
    "bun_cr_high": 0.890,
    "nonwhite": 1.019,
}
"""The full-data panel of the paper's Table 1. Prevalences and the intercept are ours."""
TRUE_INTERCEPT = -0.35
TRIAL_EFFECTS = {INTERCEPT: 20.0, "arm[placebo]": 0.0, "visit": 1.0, "arm[placebo]:visit": 0.5}
_PREVALENCES = {
    "age_over_75": 0.48,
    "male": 0.47,
    "nonwhite": 0.16,
    "depression": 0.28,
    "benzo_narcotic": 0.27,
    "bun_cr_high": 0.6,
    "heart_rate_high": 0.35,
    "dementia_iqcode": 0.31,
}
_LABELS = {
    "delirium": "ICU delirium",
    "age_over_75": "Age over 75",
    "male": "Male sex",
    "nonwhite": "Non-white race",
    "depression": "Depression",
    "benzo_narcotic": "Benzodiazepine or narcotic",
    "bun_cr_high": "BUN/creatinine 18 or more",
    "heart_rate_high": "Heart rate over 110",
    "dementia_iqcode": "Dementia by IQCODE",
    "dementia_chart": "Dementia by surrogate or chart",
    "charlson": "Charlson index",
    "apache": "APACHE II",
}


def demo_cohort(
    seed: int | np.random.SeedSequence = SEED, *, complete: bool = False
) -> pd.DataFrame:
    """300 synthetic ICU patients with ten candidate risk factors for delirium, and APACHE II.

    Unless `complete`, the outcome is deleted for 90 of those with above-average APACHE II.

    >>> int(pb.demo_cohort()["delirium"].isna().sum())
    90
    """
    random = np.random.default_rng(seed)

    def flag(chance: float | np.ndarray) -> np.ndarray:
        return (random.random(PATIENTS) < chance).astype(int)

    data = pd.DataFrame({name: flag(share) for name, share in _PREVALENCES.items()})
    data["dementia_chart"] = flag(np.where(data["dementia_iqcode"], 0.55, 0.05))
    levels = ["0-1", "2-3", "4 or more"]
    charlson = random.choice(levels, PATIENTS, p=[0.45, 0.35, 0.2])
    data["charlson"] = pd.Categorical(charlson, levels, ordered=True)
    effects = sum(effect * data[name].to_numpy() for name, effect in TRUE_EFFECTS.items())
    delirium = flag(expit(TRUE_INTERCEPT + effects)).astype(float)
    data["apache"] = np.rint(random.normal(20 + 4.5 * delirium, 5.5)).clip(2, 55)
    if not complete:
        sicker = np.flatnonzero(data["apache"] > data["apache"].mean())
        delirium[random.choice(sicker, DELETED, replace=False)] = np.nan
    data.insert(0, "delirium", delirium)
    notice = Notice("synthetic", "These data are synthetic: no real patient is in them.")
    return Declarations(labels=_LABELS, notices=(notice,)).attached_to(data)


def demo_trial(
    seed: int | np.random.Generator = 1,
    *,
    subjects: int = 300,
    visits: int = 4,
    strength: float = 0.25,
    complete: bool = False,
) -> pd.DataFrame:
    """A synthetic two-arm trial, with a row for each subject and visit. A higher score is worse.

    Unless `complete`, the log-odds of dropping out rise by `strength` for each point of the last
    score, which is missing at random.

    >>> list(pb.demo_trial(subjects=50))
    ['id', 'visit', 'arm', 'age', 'score']
    """
    random = np.random.default_rng(seed)
    visit = np.arange(visits)
    placebo = random.integers(0, 2, subjects)
    age, level, slope = random.normal(size=(3, subjects))
    score = 20 + (age + 2 * level)[:, None] + np.outer(1 + 0.5 * placebo + 0.4 * slope, visit)
    score += random.normal(0, 1.5, score.shape)
    leaves = random.random(score.shape) < expit(strength * (score - 20 - visit) - 2)
    gone = np.insert(np.logical_or.accumulate(leaves, axis=1)[:, :-1], 0, False, axis=1)
    columns = {
        "id": np.repeat(np.arange(subjects) + 1, visits),
        "visit": np.tile(visit, subjects),
        "arm": np.repeat(np.where(placebo, "placebo", "drug"), visits),
        "age": np.repeat((60 + 8 * age).round(), visits),
        "score": (score if complete else np.where(gone, np.nan, score)).ravel().round(3),
    }
    return pd.DataFrame(columns)


def demo_study(seed: int = SEED, **options: Any) -> Study:
    """The whole process on the demo cohort, beside the selection before anything was deleted."""
    study = analyze(demo_cohort(seed), "delirium", auxiliary=["apache"], seed=seed, **options)
    full = select(Table(demo_cohort(seed, complete=True)), study.question)
    full = replace(full, title="Full data, before deletion")
    return replace(study, full_data=full, synthetic=True)
