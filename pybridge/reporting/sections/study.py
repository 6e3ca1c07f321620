"""A study that selects its predictors: its sections, then its methods and results paragraphs."""

from __future__ import annotations

from collections.abc import Iterator

from pybridge.formula.parameters import INTERCEPT
from pybridge.reporting import background
from pybridge.reporting.background import Background
from pybridge.reporting.cells import UNKNOWN, count, decimals, formatted, p_value, percent
from pybridge.reporting.document import (
    Blocks,
    Box,
    Columns,
    Flowchart,
    Folded,
    Heading,
    Note,
    Panel,
    Paragraph,
    Report,
    Row,
    Span,
    Table,
)
from pybridge.reporting.references import Citations
from pybridge.reporting.sections.estimates import (
    ALL_FINDINGS,
    coefficients,
    findings,
    forest,
    with_size,
)
from pybridge.reporting.sections.general import as_part, outline
from pybridge.reporting.sections.imputation import imputation, imputation_methods
from pybridge.reporting.sections.isni import isni
from pybridge.reporting.sections.missing import add_participants, contributions
from pybridge.reporting.sections.model import (
    coefficient_methods,
    kind_of_regression,
    pooling_methods,
)
from pybridge.reporting.sections.sensitivity import delta, delta_methods, first_of
from pybridge.reporting.sections.validation import bootstrap_methods, external_methods, performance
from pybridge.reporting.sections.weighting import weighting_methods, weights
from pybridge.reporting.wording import Names, effects, lower_first
from pybridge.selection.search import Stage
from pybridge.study.plan_file import plan_text
from pybridge.study.result import Study
from pybridge.text import counted
from pybridge.weighting.weighted_fit import WeightedFit

_LAST_STEP_THAT_STATES_ITS_THRESHOLD = 4
_OPTIMISTIC = "P-values and intervals after selection are optimistic."
_HEADLINES = {
    "complete_case": "complete-case",
    "imputed": "multiply imputed",
    "weighted": "weighted",
}


@outline.register
def _study(study: Study, names: Names) -> Report:
    about = background.of_study(study)
    weighted = _weighted_fit(study)
    report = _first_screen(study, names)
    report.plan = plan_text(study)
    report.main_figures = ("forest", "delta_curves", "delta_map")
    verdict = ", not robust" if study.decision.robust is False else ""
    path = Flowchart(list(_boxes(study)), f"Headline: {study.final.title.lower()}{verdict}")
    report.section("path", "Decision path", [path])
    add_participants(report, about, names)
    if study.mcar_test:
        report.add(contributions(study.mcar_test, names, most=5))
    report.section("models", "Models", _models(study, names), _screened_out(study, names))
    if study.isni or study.sensitivity:
        title = "Sensitivity to data missing not at random"
        report.section("sensitivity", title, _departures(study, names), _indices(study, names))
    if weighted:
        report.section("weights", "Weights", weights(weighted, names))
    if study.imputations:
        title = "Imputation, for the sensitivity analysis only" if weighted else "Imputation"
        report.section("imputation", title, imputation(study.imputations, names))
        if study.stage_two and study.stage_two.selected and not weighted:
            m = study.stage_two.fit.summary()["m_needed"]
            advice = f"For the selected model, m = {m} would give standard errors stable to 5%."
            report.add([Paragraph(advice)])
    if study.final.selected:
        report.section("fit", "Fit checks", as_part(study.checks, names))
    if study.validation:
        report.section("bootstrap", "Bootstrap validation", as_part(study.validation, names))
    if study.external:
        report.section("external", "External validation", as_part(study.external, names))
    report.methods += _methods(study, about, names, report.cite)
    report.results += _results(study, names)
    return report


def _first_screen(study: Study, names: Names) -> Report:
    title = f"Predictors of {names.column(study.outcome)}, allowing for missing data"
    report = Report(title, study.finding(labelled=True))
    if study.synthetic:
        report.badge = "Synthetic data: no real patients"
    report.answer("Headline analysis", study.decision.sentence, warn=study.decision.robust is False)
    report.answer("Screened out", " ".join(study.overlooked(names.term)), warn=True)
    report.answer("Complete cases", _against_complete_cases(study, names))
    report.answer("Robustness", first_of(study.robustness(names.term), 2))
    validated = bool(study.validation or study.external)
    sentences = list(performance(study.validation, study.external))
    if study.interrupted:
        consequence = "" if study.external else ": the model is not validated"
        sentences.append(f"The bootstrap was interrupted{consequence}.")
    elif not validated:
        sentences.append("The model is not validated.")
    report.answer("Validation", " ".join(sentences), warn=not validated)
    final = study.final
    if final.selected:
        caption = with_size(f"Headline result: {final.title.lower()}", final.fit)
        report.headline += coefficients(caption, final.fit, names, brief=True)
    facts = [notice.fact for notice in study.question.base.notices]
    report.headline.append(Note(" ".join([*facts, _OPTIMISTIC])))
    return report


def _boxes(study: Study) -> Iterator[Box]:
    one = study.stage_one
    yield Box(
        "Stage one: select on complete cases",
        f"{len(one.selected)} selected",
        f"Of {counted(len(study.question.candidates), 'candidate')}, {len(one.screened)} passed "
        f"the screens for association and collinearity. Forward selection ended on {one.n:,} rows.",
    )
    for step in study.decision.steps:
        text: list[str | Span] = [step.sentence]
        if step.figure is not None and step.number > _LAST_STEP_THAT_STATES_ITS_THRESHOLD:
            text.append(f" The threshold is {step.threshold}.")
        if not step.decides:
            text += [" ", Span("For information: an earlier step decided.")]
        yield Box(step.question, step.answer.capitalize(), text, step.decides)
    if two := study.stage_two:
        action = "impute" if two.fit.pooled else "weight"
        means = f"{two.fit.m} imputations of" if two.fit.pooled else "weights on"
        yield Box(
            f"Stage two: {action}, and select again",
            f"{len(two.selected)} selected",
            f"With {means} {two.n:,} rows, {len(two.screened)} candidates passed the screens.",
            decides=study.final is two,
        )
    if study.sensitivity:
        question = "How large a departure from MAR would overturn it?"
        link = Span("See below", link="sensitivity")
        yield Box(question, [link], decides=study.decision.robust is False)


def _models(study: Study, names: Names) -> Blocks:
    stages = list(filter(None, [study.full_data, study.stage_one, study.stage_two]))
    fits = {stage.title: stage.fit for stage in stages}
    yield from coefficients(f"Selected models: {study.final.fit.title}", fits, names)
    if study.forced and study.forced.terms:
        caption = f"The variables selected after {_repair(study)}, fitted to the complete cases"
        yield from coefficients(caption, {"Complete cases": study.forced}, names)
    yield from forest(fits, names)
    rows: list[Row] = []
    for stage in stages:
        rows.append(Panel(stage.title))
        for row in stage.candidates.itertuples():
            rows.append(
                [names.column(row.candidate), count(row.df), p_value(row.p_value), row.fate]
            )
    fates = Table("The fate of each candidate", ["Candidate", "df", "p alone", "Fate"], rows)
    yield Folded("What became of each candidate", [fates])


def _screened_out(study: Study, names: Names) -> Blocks:
    if looks := study.screened_out:
        columns: Columns = {
            "Candidate": [names.column(look.candidate) for look in looks],
            "df": [count(look.df) for look in looks],
            "p when added": [p_value(look.p_value) for look in looks],
            "Moves most": [names.term(look.term) if look.term else UNKNOWN.text for look in looks],
            "By (standard errors)": [decimals(look.shift) for look in looks],
        }
        yield Table.of("Each screened-out candidate, added to the headline model", columns)


def _departures(study: Study, names: Names) -> Blocks:
    if not study.sensitivity:
        return
    if not study.final.fit.pooled:
        yield Paragraph(
            "Here the headline model's variables are fitted to the imputed data, so the estimates "
            "under MAR differ from the headline's."
        )
    yield from delta(study.sensitivity, names)


def _indices(study: Study, names: Names) -> Blocks:
    screens = study.screens
    if not (index := screens.isni):
        return
    yield Heading("The local index, ISNI")
    if index.n_missing:
        panels = {"The selected variables": index}
        if screens.isni_auxiliary and screens.isni_missingness:
            added = names.columns(screens.auxiliary)
            panels[f"With {added} in the outcome model (this decides)"] = screens.isni_auxiliary
            panels["With them in the missingness model only"] = screens.isni_missingness
        caption = f"ISNI for {index.n_missing:,} missing outcomes among {index.n:,} rows"
        yield from isni(caption, panels, names, set(index.terms) - {INTERCEPT})
    else:
        yield Paragraph("No outcome is missing, so every index of the outcome model is zero.")
    rows: list[Row] = []
    for one in screens.isni_indirect:
        term, size = one.largest()
        predictor = names.column(one.sample.regression.formula.outcome_label)
        rows.append([predictor, count(one.n_missing), formatted(size, ".3f"), names.term(term)])
    if rows:
        header = ["Incomplete predictor", "Missing", "Largest standardized ISNI"]
        caption = "Indirect and approximate ISNI for incomplete predictors"
        yield Table(caption, [*header, "For the coefficient of"], rows)
        yield Note(
            "Each predictor is regressed on the outcome and the model's other variables. These "
            "figures decide nothing."
        )


def _weighted_fit(study: Study) -> WeightedFit | None:
    """Stage two's, if that weights the rows and does not impute."""
    fit = study.stage_two.fit if study.stage_two else None
    return fit if isinstance(fit, WeightedFit) else None


def _repair(study: Study) -> str:
    return "weighting" if _weighted_fit(study) else "imputation"


def _against_complete_cases(study: Study, names: Names) -> str:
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
        return f"{size} After {_repair(study)} the selection {'; it '.join(changes)}."
    return f"{size} {_repair(study).capitalize()} leads to the same selection."


def _methods(study: Study, about: Background, names: Names, cite: Citations) -> Iterator[str]:
    question = study.question
    limits = question.thresholds
    yield (
        f"Predictors of {names.column(study.outcome)} were selected from "
        f"{counted(len(question.optional), 'candidate')} in {kind_of_regression(study.final.fit)}"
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
    if weighted := _weighted_fit(study):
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


def _results(study: Study, names: Names) -> Iterator[str]:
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
    yield _against_complete_cases(study, names)
    yield from study.robustness(names.term)
    yield from performance(study.validation, study.external)
    yield _OPTIMISTIC
