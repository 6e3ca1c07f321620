"""A fitted model, with whatever it includes; or estimates that have no data behind them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import singledispatch
from typing import NamedTuple

import pandas as pd

from pybridge.mnar.joint import JointFit
from pybridge.mnar.mixture import MixtureFit
from pybridge.mnar.reference import ReferenceFit
from pybridge.models.checks import FitChecks
from pybridge.models.estimates import Derived, Estimates
from pybridge.models.fit import Fit
from pybridge.models.repeated import GEE
from pybridge.reporting import background
from pybridge.reporting.background import Background
from pybridge.reporting.cells import decimals, percent, significant
from pybridge.reporting.document import Block, Blocks, Note, Report
from pybridge.reporting.references import Citations
from pybridge.reporting.sections.estimates import (
    ALL_FINDINGS,
    FIRST_SCREEN,
    coefficients,
    components,
    estimates_table,
    findings,
    forest,
)
from pybridge.reporting.sections.general import as_part, outline
from pybridge.reporting.sections.imputation import imputation, imputation_methods
from pybridge.reporting.sections.missing import add_participants
from pybridge.reporting.sections.model import model_methods, pooling_methods
from pybridge.reporting.sections.sensitivity import reference_methods
from pybridge.reporting.sections.validation import external_methods, performance
from pybridge.reporting.sections.weighting import weighting_methods, weights
from pybridge.reporting.wording import Names, effects, lower_first, one_line
from pybridge.validation.external import ExternalValidation
from pybridge.weighting.weighted_fit import WeightedFit

_AFTER_DROPOUT = {
    "jump_to_reference": "After dropout, subjects' mean outcome is at once that of the "
    "reference arm",
    "copy_reference": "Those who drop out follow the reference arm's means at every visit",
    "copy_increments": "After dropout, subjects' mean outcome changes as it does in the "
    "reference arm",
    "mar": "After dropout, subjects go on like others in their own arm (MAR), and not as in the "
    "reference arm",
}
_MAR = "Values are missing at random (MAR), and the model for {} is right."
_BESIDE_MAR = "Read it beside the estimates under MAR, below."


class Handling(NamedTuple):
    """How a kind of fit deals with the missing values."""

    title: str
    assumption: str = ""
    robustness: str = ""
    methods: Iterable[str] = ()
    under_mar: Fit | None = None
    blocks: Iterable[Block] = ()


@outline.register
def _estimates(found: Estimates, names: Names) -> Report:
    report = _opening(found, effects(found), names)
    report.section("model", "Model", forest({"This analysis": found}, names))
    if found.pooled:
        basis = found
        while isinstance(basis, Derived):
            basis = basis.basis
        mar = _MAR.format("imputation")
        report.answer("Assumption", _assumed(basis) if isinstance(basis, ReferenceFit) else mar)
        report.methods.append(pooling_methods(report.cite))
    report.results.append(findings(effects(found), found.ratio, names, ALL_FINDINGS))
    return report


def _opening(found: Estimates, main: pd.DataFrame, names: Names) -> Report:
    report = Report(found.title, findings(main, found.ratio, names, FIRST_SCREEN) or found.title)
    report.answer("Analysis", one_line(found.heading()))
    report.headline += as_part(found, names)
    if found.pooled:
        summary = found.summary()
        note = (
            "Rubin's rules with Barnard–Rubin degrees of freedom (complete-data df "
            f"{significant(summary['complete_df'])}; average df "
            f"{significant(summary['df_average'])}). The largest FMI is "
            f"{decimals(summary['largest_fmi'])}."
        )
        report.headline.append(Note(note))
    return report


@outline.register
def _fit(fit: Fit, names: Names) -> Report:
    about = background.of_fit(fit)
    main = _main_effects(fit)
    report = _opening(fit, main, names)
    if fit.by_arm:
        report.headline[:0] = coefficients("Differences between arms", fit.by_arm, names)
    if isinstance(fit, WeightedFit):
        report.methods.append(f"The model was {fit.formula} ({fit.family} family).")
    else:
        report.methods += model_methods(fit, names, report.cite)
    handling = _handling(fit, about, names, report.cite)
    report.title = handling.title
    report.answer("Assumption", handling.assumption)
    report.answer("Robustness", handling.robustness)
    report.methods += handling.methods

    others = {"Under MAR": handling.under_mar} if handling.under_mar else _as_observed(fit, about)
    report.section("model", "Model", forest({"This analysis": fit, **others}, names))
    if others:
        report.add(coefficients("The same model, for comparison", others, names))
    report.add(components(fit), handling.blocks)
    _add_additions(report, fit, names)
    add_participants(report, about, names)
    if isinstance(fit, WeightedFit):
        report.section("weights", "Weights", weights(fit, names))
    if fit.pooled and fit.sample.imputations.cells:
        report.section("imputation", "Imputation", imputation(fit.sample.imputations, names))

    report.results.append(findings(main, fit.ratio, names, ALL_FINDINGS))
    if handling.under_mar:
        rows = _main_effects(handling.under_mar)
        report.results.append(findings(rows, fit.ratio, names, ALL_FINDINGS, "Under MAR, the"))
    if external := next((p for p in fit.additions if isinstance(p, ExternalValidation)), None):
        report.answer("Validation", " ".join(performance(None, external)))
        report.methods.append(external_methods(external))
        report.results += performance(None, external)
    return report


def _main_effects(fit: Fit) -> pd.DataFrame:
    if fit.by_arm is None:
        return effects(fit)
    table = fit.by_arm.tidy()
    return table[table["term"].isin(fit.at_last_visit)]


def _as_observed(fit: Fit, about: Background) -> dict[str, Fit]:
    cases = background.complete_cases(fit) if about.incomplete else None
    title = "Observed data alone" if about.long else "Complete cases"
    return {title: cases} if cases else {}


def _add_additions(report: Report, fit: Fit, names: Names) -> None:
    for number, part in enumerate(fit.additions, 1):
        if isinstance(part, FitChecks | ExternalValidation):
            title = "Fit checks" if isinstance(part, FitChecks) else "External validation"
            report.section(f"part{number}", title)
        if part is not fit.by_arm:
            report.add(as_part(part, names))


@as_part.register
def _table(found: Estimates, names: Names) -> Blocks:
    return coefficients(found.title, found, names)


@singledispatch
def _handling(fit: Fit, about: Background, names: Names, cite: Citations) -> Handling:
    robustness = "Departures from MAR were not assessed; the sensitivity command does that."
    if isinstance(fit, WeightedFit):
        assumption = _MAR.format("weighting")
        methods = list(weighting_methods(fit, cite))
    elif fit.pooled:
        assumption = _MAR.format("imputation")
        methods = [*imputation_methods(fit.sample.imputations, names, cite), pooling_methods(cite)]
    elif about.incomplete:
        assumption = _ignorable(fit)
        rows = "All observed visits" if fit.model else "Only complete cases"
        methods = [f"{rows} were used. This assumes that {lower_first(assumption)}"]
    else:
        return Handling(fit.title)
    return Handling(fit.title, assumption, robustness if about.incomplete else "", methods)


def _ignorable(fit: Fit) -> str:
    """When a fit to the observed values alone is valid."""
    if isinstance(fit.model, GEE):
        return "Missed visits do not depend on earlier or missed outcomes."
    if fit.model:
        return "Outcomes are missing at random (MAR), and the covariance is right."
    return "Being complete does not depend on the outcome, given the predictors."


def _assumed(fit: ReferenceFit) -> str:
    return f"{_AFTER_DROPOUT[fit.method]}, {fit.reference}. Gaps are missing at random."


@_handling.register
def _reference(fit: ReferenceFit, about: Background, names: Names, cite: Citations) -> Handling:
    return Handling(
        "Reference-based imputation",
        _assumed(fit),
        "This is one assumption among several; the sensitivity command with --reference shows "
        "them side by side.",
        [
            reference_methods([fit.imputations.plan.steps[0].method], cite),
            f"The reference arm was {fit.reference}, and there were {fit.m} imputations (seed "
            f"{fit.seed}).",
            pooling_methods(cite),
        ],
    )


@_handling.register
def _mixture(fit: MixtureFit, about: Background, names: Names, cite: Citations) -> Handling:
    assumption = (
        "Each pattern's fitted trend goes on after its dropout. What a pattern cannot estimate is "
        "as in those who completed."
    )
    robustness = f"The data cannot check that assumption. {_BESIDE_MAR}"
    rows = fit.patterns
    titles = {
        row.pattern: f"{row.pattern} ({row.subjects:,} subjects, {percent(row.share)})"
        for row in rows.itertuples()
    }
    methods = [
        f"In a pattern-mixture model {cite('hedeker')}, coefficients could differ by the last "
        f"visit attended. They were averaged over the {len(titles)} patterns, with standard errors "
        "that allow for estimating the patterns' shares.",
        assumption,
    ]
    terms = {"Variable": map(names.term, rows["term"])}
    table = estimates_table("Estimates by pattern", terms, rows, None, "Coefficient")
    blocks = [table.in_panels(rows["pattern"], titles.__getitem__)]
    return Handling("Pattern-mixture model", assumption, robustness, methods, fit.under_mar, blocks)


@_handling.register
def _joint(fit: JointFit, about: Background, names: Names, cite: Citations) -> Handling:
    caution = "The data identify this model only through its assumptions."
    method = (
        "It was fitted jointly with a discrete-time logistic model of dropout that shared the "
        f"random effects {cite('wu')}."
    )
    return Handling(
        "Joint model of the outcome and dropout",
        "Dropout depends on the outcome only through normal random effects.",
        f"{caution} {_BESIDE_MAR}",
        [method, caution],
        fit.under_mar,
        as_part(fit.hazard, names),
    )
