"""One model under each way of handling the missing values."""

from __future__ import annotations

from pybridge.comparison.compare import Comparison
from pybridge.reporting import background, figures
from pybridge.reporting.cells import UNKNOWN
from pybridge.reporting.document import Figure, Report, Table
from pybridge.reporting.sections.estimates import FIRST_SCREEN, findings, under_each
from pybridge.reporting.sections.general import outline
from pybridge.reporting.sections.imputation import imputation, imputation_methods
from pybridge.reporting.sections.missing import add_dropout, add_participants, mechanism
from pybridge.reporting.sections.model import model_methods, pooling_methods
from pybridge.reporting.sections.weighting import weighting_methods, weights
from pybridge.reporting.wording import Names, lower_first
from pybridge.text import counted
from pybridge.weighting.weighted_fit import WeightedFit


@outline.register
def _comparison(found: Comparison, names: Names) -> Report:
    table = found.shown()
    fitted = {approach.key: approach.method for approach in found.approaches if approach.fit}
    valid = [one.method for one in found.approaches if one.fit and one.valid_under_mar]
    headline = fitted.get("imputation", "")
    if headline not in valid:
        headline = (valid or list(found.fits))[0]
    fit = found.fits[headline]
    about = background.of_fit(fit)

    finding = findings(table[table["method"] == headline], fit.ratio, names, FIRST_SCREEN)
    report = Report("One model, under each way of handling missing values", finding)
    reason = ", because it is valid when values are missing at random (MAR)" if valid else ""
    tests = " ".join(found.mechanism.sentences) if found.mechanism else ""
    report.answer("Headline analysis", f"{headline}, for {found.formula}{reason}. {tests}")
    if valid:
        report.answer(
            "Robustness",
            "The table below shows how much the method matters. None of them allows for values "
            "missing not at random; the sensitivity command does.",
        )
    for approach in found.approaches:
        if approach.refusal:
            report.answer("No estimate", f"{approach.method}: {approach.refusal}", warn=True)

    figure = Figure(
        figures.methods(table, "method", fit.ratio, names, valid),
        "Estimates with 95% confidence intervals. Squares mark the methods that are valid under "
        "MAR.",
    )
    estimates = under_each("method", table, fit.ratio, names, about.long)
    report.section("estimates", "Estimates", [figure, estimates, _assumptions(found)])
    add_participants(report, about, names)
    if found.mechanism:
        report.add(mechanism(found.mechanism))
    add_dropout(report, found.dropout, names)

    report.methods += model_methods(fit, names, report.cite)
    if about.incomplete:
        report.methods.append(
            f"It was fitted under {counted(len(found.fits), 'way')} of handling the missing values "
            f"{report.cite('vittinghoff')}."
        )
    else:
        report.methods.append("No value was missing.")
    if fit.pooled:
        report.section("imputation", "Imputation", imputation(fit.sample.imputations, names))
        report.methods += imputation_methods(fit.sample.imputations, names, report.cite)
        report.methods.append(pooling_methods(report.cite))
    for weighted in found.fits.values():
        if isinstance(weighted, WeightedFit):
            report.section("weights", "Weights", weights(weighted, names))
            report.methods += weighting_methods(weighted, report.cite)
    for method in dict.fromkeys([headline, fitted.get("complete_cases", headline)]):
        rows = table[table["method"] == method]
        opening = f"With {lower_first(method)}, the"
        report.results.append(findings(rows, fit.ratio, names, opening=opening))
    return report


def _assumptions(found: Comparison) -> Table:
    rows = []
    for approach in found.approaches:
        fitted_as = approach.fit.title if approach.fit else UNKNOWN.text
        if approach.fit and approach.fit.pooled:
            fitted_as += f", {approach.fit.m} imputations, seed {found.seed}"
        rows.append([approach.method, fitted_as, approach.assumption])
    return Table("What each method assumes", ["Method", "Fitted as", "Assumption"], rows)
