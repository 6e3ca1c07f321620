"""The sentences of a study that selects its predictors."""

from __future__ import annotations

from collections.abc import Iterator

from pybridge.reporting.background import Background
from pybridge.reporting.cells import decimals, percent
from pybridge.reporting.references import Citations
from pybridge.reporting.sections.estimates import ALL_FINDINGS, findings
from pybridge.reporting.sections.imputation import imputation_methods
from pybridge.reporting.sections.model import (
    coefficient_methods,
    kind_of_regression,
    pooling_methods,
)
from pybridge.reporting.sections.sensitivity import delta_methods
from pybridge.reporting.sections.validation import bootstrap_methods, external_methods, performance
from pybridge.reporting.sections.weighting import weighting_methods
from pybridge.reporting.wording import Names, effects, lower_first
from pybridge.selection.search import Stage
from pybridge.study.result import Study
from pybridge.text import counted
from pybridge.weighting.weighted_fit import WeightedFit

OPTIMISTIC = "P-values and intervals after selection are optimistic."
_HEADLINES = {
    "complete_case": "complete-case",
    "imputed": "multiply imputed",
    "weighted": "weighted",
}


def weighted_fit(study: Study) -> WeightedFit | None:
    """Stage two's, if that weights the rows and does not impute."""
    fit = study.stage_two.fit if study.stage_two else None
    return fit if isinstance(fit, WeightedFit) else None


def repair(study: Study) -> str:
    return "weighting" if weighted_fit(study) else "imputation"


def against_complete_cases(study: Study, names: Names) -> str:
    one = study.stage_one
    two = study.stage_two
    if two is None:
        return ""
    size = f"The complete-case model uses {one.n:,} of {study.table.rows:,} rows."
    changes = []
    if gained := [name for name in two.selected if name not in one.selected]:
        changes.append(f"gains {names.columns(gained)}")
    if lost := [name for name in one.selected if name not in two.selected]:
        changes.append(f"loses {names.columns(lost)}")
    if changes:
        return f"{size} After {repair(study)} the selection {'; it '.join(changes)}."
    return f"{size} {repair(study).capitalize()} leads to the same selection."


def study_methods(study: Study, about: Background, names: Names, cite: Citations) -> Iterator[str]:
    question = study.question
    limits = question.thresholds
    yield (
        f"Predictors of {names.column(study.outcome)} were selected from "
        f"{counted(len(question.candidates), 'candidate')} in {kind_of_regression(study.final.fit)}"
        f", by the process of Van Ness et al. {cite('van_ness')}."
    )
    yield (
        "On complete cases, a candidate was dropped if its likelihood-ratio p-value alone exceeded "
        f"{limits.screen}, or its association with a stronger candidate exceeded "
        f"{limits.collinearity}; the rest entered by forward selection at p ≤ {limits.selection}."
    )
    yield (
        "A candidate dropped for collinearity was offered again if nothing selected was collinear "
        "with it."
    )
    if question.keep:
        yield f"{names.columns(question.keep)} stayed in every model."
    yield from coefficient_methods(study.final.fit, names, cite)
    if about.clustered:
        yield (
            "Rows were treated as independent, although subjects contributed several, so standard "
            "errors may be too small."
        )
    if study.stage_two:
        yield from _stage_two_methods(study, study.stage_two, names, cite)
    else:
        yield "No value was missing."
    if study.validation:
        yield bootstrap_methods(study.validation, cite)
    if study.external:
        yield external_methods(study.external)


def _stage_two_methods(study: Study, two: Stage, names: Names, cite: Citations) -> Iterator[str]:
    limits = study.question.thresholds
    auxiliaries = " and the auxiliaries" if study.auxiliary else ""
    yield (
        f"The complete-case model was to be accepted if at most {100 * limits.missing:g}% of rows "
        "lacked the outcome or a candidate that passed those screens, or if Little's test "
        f"{cite('little')} on the same variables{auxiliaries} gave p > {limits.mcar}; and then "
        "only if its coefficients agreed, within chance, with those of the same model on the "
        "imputed data."
    )
    if study.isni and study.isni.n_missing:
        yield (
            "Sensitivity to departures from missing at random was screened by the index of "
            f"sensitivity to nonignorability (ISNI) {cite('troxel')}, with incomplete predictors "
            f"imputed; a standardized index of {limits.isni} or more counted as sensitive."
        )
    if study.imputations:
        yield from imputation_methods(study.imputations, names, cite)
    search = "stepwise selection" if two.stepwise else "backward elimination"
    if weighted := weighted_fit(study):
        yield from weighting_methods(weighted, cite)
        yield (
            f"Screening was repeated on the weighted data and followed by {search} with Wald tests."
        )
    else:
        yield (
            f"Screening was repeated on the imputed data and followed by {search} with pooled Wald "
            "tests (D1)."
        )
        yield pooling_methods(cite)
    if study.sensitivity:
        yield from delta_methods(study.sensitivity, names, cite)
        if not study.final.fit.pooled:
            yield "For this the main model's variables were fitted to the imputed data."


def study_results(study: Study, names: Names) -> Iterator[str]:
    decision = study.decision
    if study.stage_two and (share := decision.steps[0].figure) is not None:
        yield f"The outcome or a screened candidate was missing in {percent(share)} of rows."
    if (little := study.mcar_test) and little.df:
        statistic = decimals(little.statistic, 1)
        yield f"Little's test gave χ² = {statistic} on {little.df:,} df ({little.p_words})."
    if (index := study.isni) and index.n_missing:
        sizes = decimals(index.largest()[1]).text
        if wider := study.screens.isni_auxiliary:
            sizes += f", and {decimals(wider.largest(index.terms)[1])} with auxiliary variables"
        yield f"The largest standardized ISNI was {sizes}."
    if study.stage_two:
        sentence = f"The {_HEADLINES[decision.headline]} model was therefore the main analysis"
        if decision.robust is False:
            sentence += ", although it was sensitive to small departures from MAR"
        yield f"{sentence}."
    yield f"In all, {lower_first(study.finding(labelled=True))}"
    yield findings(effects(study.final.fit), study.final.fit.ratio, names, ALL_FINDINGS)
    yield from study.overlooked(names.term)
    yield against_complete_cases(study, names)
    yield from study.robustness(names.term)
    yield from performance(study.validation, study.external)
    yield OPTIMISTIC
