"""Departures from MAR: delta adjustment, reference-based imputation and the selection model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from pybridge.mnar.delta.adjustment import Sensitivity
from pybridge.mnar.delta.curves import Curve
from pybridge.mnar.reference import ReferenceFit
from pybridge.mnar.selection_model import SelectionModel
from pybridge.reporting import background, figures
from pybridge.reporting.cells import formatted, significant
from pybridge.reporting.document import (
    Blocks,
    Bullets,
    Figure,
    Folded,
    Paragraph,
    Report,
    Span,
    Table,
    Text,
)
from pybridge.reporting.references import Citations
from pybridge.reporting.sections.estimates import (
    FIRST_SCREEN,
    coefficients,
    components,
    estimates_table,
    findings,
    in_words,
    under_each,
)
from pybridge.reporting.sections.general import outline
from pybridge.reporting.sections.imputation import imputation, imputation_methods
from pybridge.reporting.sections.isni import isni
from pybridge.reporting.sections.missing import add_dropout, add_participants
from pybridge.reporting.sections.model import model_methods, pooling_methods
from pybridge.reporting.wording import Names, effects, lower_first, one_line, series

_MOST_OPEN = 2  # terms, for the table of deltas to be unfolded


@outline.register
def _sensitivity(found: Sensitivity, names: Names) -> Report:
    fit = found.fit
    about = background.of_fit(fit)
    table = found.effects()
    by_assumption = dict(list(table.groupby("assumption", sort=False)))
    references = {name: one for name, one in found.alternatives if isinstance(one, ReferenceFit)}
    under_mar = next(iter(by_assumption.values()), table)
    sentences = found.sentences(names.term)
    under_references = []
    for row in table[table["assumption"].isin(references)].itertuples():
        term = f" for {names.term(row.term)}" if len(found.terms) > 1 else ""
        under_references.append(
            f"Under {row.assumption.lower()} the {fit.ratio or 'estimate'}{term} was "
            f"{in_words(row, fit.ratio)}."
        )

    finding = findings(under_mar, fit.ratio, names, FIRST_SCREEN)
    report = Report("How far the conclusion can be pushed", finding, main_figures=("delta_map",))
    report.answer(
        "Headline analysis",
        f"{fit.title} of {fit.formula}, on {fit.m} imputations. It is the headline because it uses "
        "every participant and assumes only that values are missing at random (MAR).",
    )
    report.answer("Robustness", first_of(sentences, FIRST_SCREEN))
    report.answer("Reference-based", " ".join(under_references))
    report.headline.append(under_each("assumption", table, fit.ratio, names, about.long))

    report.section("sensitivity", "Tipping points", delta(found, names))
    caption = "Estimates with 95% confidence intervals, under each assumption."
    plot = figures.methods(table, "assumption", fit.ratio, names)
    report.section("model", "Model", [Figure(plot, caption)])
    if fit.by_arm:
        report.add(coefficients("Differences between arms, under MAR", fit.by_arm, names))
    report.add(coefficients(f"{fit.title}, under MAR", fit, names), components(fit))
    add_participants(report, about, names)
    add_dropout(report, found.dropout, names)
    report.section("imputation", "Imputation", imputation(found.imputations, names))

    rows = "observed visits" if fit.model else "complete cases"
    report.methods += [
        *model_methods(fit, names, report.cite),
        *imputation_methods(found.imputations, names, report.cite),
        pooling_methods(report.cite),
        f"The same model was fitted to the {rows} for comparison.",
        *delta_methods(found, names, report.cite),
    ]
    if references:
        arm = next(iter(references.values())).reference
        report.methods += [
            reference_methods(references, report.cite),
            f"The reference arm was {arm}.",
        ]
    for name, own in by_assumption.items():
        if name not in references:
            alone = "" if own is under_mar else " alone"
            opening = f"With {lower_first(name)}{alone}, the"
            report.results.append(findings(own, fit.ratio, names, opening=opening))
    report.results += [*under_references, *sentences]
    return report


def first_of(sentences: list[str], most: int) -> Text:
    """With a link to the rest."""
    shown = " ".join(sentences[:most])
    return [f"{shown} ", Span("More below.", link="sensitivity")] if sentences[most:] else shown


def delta(found: Sensitivity, names: Names) -> Blocks:
    yield Paragraph(
        "The imputed values were moved by delta, and the model fitted again to every imputation. "
        f"{found.timing} Delta is the gap between the values that are really missing and those "
        "that MAR implies. The data cannot tell its size: ask whether the tipping points are "
        "clinically plausible."
    )
    yield Bullets(found.sentences(names.term))
    for curve in found.curves:
        if curve.terms and len(curve.points) > 1:
            yield _delta_figure(curve, found.fit.ratio, names)
            table = _delta_table(found, curve, names)
            yield Folded(
                "The estimates at selected deltas", [table], len(found.terms) <= _MOST_OPEN
            )


def _delta_figure(curve: Curve, ratio: str | None, names: Names) -> Figure:
    column = names.column(curve.column)
    if curve.points.any(axis=0).sum() == 2:
        contours = f"log {ratio}" if ratio else "estimate"
        return Figure(
            figures.delta_map(curve, curve.terms, names),
            f"Significance at the 5% level as each arm's missing {column} is shifted. Contours "
            f"give the {contours}.",
        )
    caption = f"Estimates as the missing values of {column} depart from MAR."
    return Figure(figures.delta_curves(curve, curve.terms, ratio, names), caption)


def _delta_table(found: Sensitivity, curve: Curve, names: Names) -> Table:
    rows = found.excerpt(curve)
    leading = {}
    for axis, name in zip(curve.axes, curve.deltas, strict=True):
        heading = "Odds times" if curve.scale.ratio else "Delta"
        if axis.arm:
            heading += f", {axis.arm}"
        values = np.exp(rows[name] * curve.scale.per) if curve.scale.ratio else rows[name]
        leading[heading] = [formatted(value, ".3g") for value in values]
    caption = f"Delta adjustment of {names.column(curve.column)}"
    table = estimates_table(caption, leading, rows, found.fit.ratio)
    return table.in_panels(rows["term"], names.term)


def delta_methods(found: Sensitivity, names: Names, cite: Citations) -> Iterator[str]:
    shifts = "; in turn, ".join(_shift(curve, names) for curve in found.curves)
    yield f"Departures from MAR were explored by delta adjustment {cite('van_buuren')}: {shifts}."
    yield found.timing
    yield (
        "A tipping point is the smallest departure at which an estimate's significance at the 5% "
        "level changes."
    )


def _shift(curve: Curve, names: Names) -> str:
    column = names.column(curve.column)
    ends = curve.points.min(), curve.points.max()
    if curve.scale.ratio:
        low, high = (curve.scale.size(end).removesuffix(" times") for end in ends)
        clause = (
            f"the odds behind each imputed value of {column} were multiplied by {low} to {high}"
        )
    else:
        low, high = (formatted(end, "g").text for end in ends)
        clause = f"imputed values of {column} were shifted by {low} to {high}"
    if arms := [axis.arm for axis in curve.axes if axis.arm]:
        clause += f" in {'each of the arms' if len(arms) > 1 else 'arm'} {series(arms)}"
    return clause


def reference_methods(titles: Iterable[str], cite: Citations) -> str:
    return (
        f"Reference-based multiple imputation {cite('carpenter')} "
        f"({series(map(str.lower, titles))}) drew values after dropout from a mixed model for "
        "repeated measures, with gaps imputed under MAR; its standard errors are Rubin's, which "
        "are information-anchored."
    )


@outline.register
def _selection_model(found: SelectionModel, names: Names) -> Report:
    fit = found.fit
    sentences = [found.sentence(term, names.term) for term in found.terms]
    report = Report("Selection model", findings(effects(fit), fit.ratio, names, FIRST_SCREEN))
    analysis = f"Those are under MAR, where γ is 0. {one_line(found.heading())}."
    report.answer("Headline analysis", analysis)
    report.answer("Robustness", " ".join(sentences[:FIRST_SCREEN]))

    figure = Figure(
        figures.selection_curves(found, names),
        "The full likelihood's estimates, and ISNI's tangent. ISNI counts as a good guide while "
        "the two are within a quarter of a standard error.",
    )
    rows = found.shown()
    gammas = {"γ": map(significant, rows["gamma"])}
    table = estimates_table("Estimates at selected values of γ", gammas, rows, fit.ratio)
    report.section("sensitivity", "Estimates at each γ", [Bullets(sentences), figure])
    report.add([table.in_panels(rows["term"], names.term)])
    report.add(isni("The local index", {"": found.isni}, names))
    add_participants(report, background.of_fit(fit), names)

    predictors = found.isni.missing_model.removeprefix("~").strip()
    report.methods += model_methods(fit, names, report.cite)
    report.methods.append(
        f"In a selection model, the log-odds of a missing outcome were linear in {predictors} and "
        "γ times the outcome. The full likelihood was maximised at fixed values of γ from "
        f"{significant(found.grid[0])} to {significant(found.grid[-1])}, and compared with the "
        f"index of sensitivity to nonignorability {report.cite('troxel')}."
    )
    if fit.pooled:
        report.methods.append(f"Incomplete predictors were taken from {fit.m} imputations.")
        report.methods.append(pooling_methods(report.cite))
    under_mar = findings(effects(fit), fit.ratio, names, opening="Under MAR, the")
    report.results += [under_mar, *sentences]
    return report
