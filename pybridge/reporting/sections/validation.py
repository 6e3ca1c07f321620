"""Fit checks, the bootstrap and external validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from pybridge.models.checks import FitChecks
from pybridge.numerics.families import BINOMIAL
from pybridge.reporting import figures
from pybridge.reporting.cells import Cell, count, decimals, p_value, percent, significant
from pybridge.reporting.document import (
    Blocks,
    Columns,
    Figure,
    Folded,
    Note,
    Paragraph,
    Report,
    Row,
    Table,
)
from pybridge.reporting.references import Citations
from pybridge.reporting.sections.general import as_part, headed, outline
from pybridge.reporting.wording import Names
from pybridge.validation.bootstrap import Validation
from pybridge.validation.external import ExternalValidation

_three_places = partial(decimals, places=3)
_MEASURES: dict[str, tuple[str, Callable[[float], Cell]]] = {
    "auc": ("Area under the ROC curve", _three_places),
    "brier": ("Brier score", _three_places),
    "r_squared": ("R²", _three_places),
    "rmse": ("Root mean squared error", significant),
    "concordance": ("Concordance (Harrell's C)", _three_places),
    "calibration_intercept": ("Calibration in the large", _three_places),
    "calibration_slope": ("Calibration slope", _three_places),
    "hosmer_lemeshow_p": ("Hosmer–Lemeshow p", p_value),
    "dispersion": ("Dispersion (Pearson)", significant),
    "largest_residual": ("Largest standardised residual", decimals),
    "residuals_beyond_3": ("Residuals beyond ±3", count),
    "largest_leverage": ("Largest leverage", _three_places),
    "high_leverage_rows": ("Rows with over three times the mean leverage", count),
    "largest_cooks_distance": ("Largest Cook's distance", _three_places),
    "influential_rows": ("Rows with Cook's distance over 4/N", count),
}
_HIGH_INFLATION = 5
_MOST_REASONS = 10


@outline.register
def _checks(found: FitChecks | Validation | ExternalValidation, names: Names) -> Report:
    report = headed("Checks of a model", found)
    report.section("detail", "Detail", as_part(found, names))
    report.methods.append(
        "Discrimination and calibration were assessed as described by Harrell et al. "
        f"{report.cite('harrell')}."
    )
    return report


@as_part.register
def _fit_checks(found: FitChecks, names: Names) -> Blocks:
    if found.fit.pooled:
        caption = f"Fit checks, over {found.fit.m} imputations"
        columns = {"Median": "median", "Lowest": "lowest", "Highest": "highest"}
        yield Table.of(caption, _measures(found.tidy(), columns))
    else:
        yield Table.of("Fit checks", _measures(found.tidy(), {"Value": "median"}))
    pseudo = "R² is Nagelkerke's. " if found.fit.regression.family is BINOMIAL else ""
    yield Note(
        f"These describe the data to which the model was fitted, so they flatter it. {pseudo}"
        "In a sound model about one row in twenty has a Cook's distance over 4/N."
    )
    yield from _calibration(found, "the model's own data")
    rows: list[Row] = [
        [names.term(row.term), count(row.df), decimals(row.vif).flagged(row.vif > _HIGH_INFLATION)]
        for row in found.inflation.itertuples()
    ]
    if len(rows) > 1:
        yield Table("Collinearity", ["Variable", "df", "Variance inflation"], rows)


@as_part.register
def _bootstrap(found: Validation, names: Names) -> Blocks:
    steps = "imputation, screening and selection" if found.m else "screening and selection"
    yield Paragraph(
        f"{found.heading()}. Each repeated the {steps}; {percent(found.same_model, 0)} arrived at "
        "exactly the final model."
    )
    headings = {"Apparent": "apparent", "Optimism": "optimism", "Corrected": "corrected"}
    measures = _measures(found.measures, {**headings, "Monte Carlo error": "mc_error"})
    yield Table.of("Performance corrected for optimism", measures)
    if len(table := found.coefficients):
        yield Note(
            f"The corrected calibration slope, {decimals(found.shrinkage)}, is the factor by which "
            "to shrink the coefficients for prediction."
        )
        columns: Columns = {
            "Variable": map(names.term, table["term"]),
            "Coefficient": map(significant, table["estimate"]),
            "Selection bias": [significant(bias, 2) for bias in table["bias"]],
            "Corrected": map(significant, table["corrected"]),
            "Monte Carlo error": [significant(error, 1) for error in table["mc_error"]],
        }
        yield Table.of("Selection bias of the coefficients", columns)
        yield Note(
            "The bias is the mean coefficient in the resamples that selected the variable, less "
            "the estimate."
        )
    plot = figures.shares(found.selection_by_fate, "Resamples that selected it", names)
    yield Figure(plot, "How often each candidate was selected.")
    table = found.selection
    columns = {
        "Candidate": map(names.column, table["candidate"]),
        "Selected (%)": map(count, 100 * table["share"]),
        "In the final model": [Cell("yes" if kept else "no") for kept in table["in_final_model"]],
    }
    frequencies = Table.of("Selection frequencies", columns)
    yield Folded("The selection frequencies as a table", [frequencies])
    if rows := [(reason, count(n)) for reason, n in found.failures.items()][:_MOST_REASONS]:
        yield Table("Failed resamples, which are left out", ["Reason", "Resamples"], rows)


@as_part.register
def _external(found: ExternalValidation, names: Names) -> Blocks:
    yield Paragraph(f"{found.heading()}.")
    columns = _measures(found.measures, {"Own data": "apparent", "External data": "external"})
    ends = _measures(found.measures, {"low": "conf_low", "high": "conf_high"})
    intervals = zip(ends["low"], ends["high"], strict=True)
    columns["95% CI"] = [Cell(f"{low} to {high}") for low, high in intervals]
    yield Table.of("External validation", columns)
    yield from _calibration(found, "the external data")


def _measures(table: pd.DataFrame, headings: Mapping[str, str]) -> dict[str, Row]:
    """The measures' names, then under each heading that column, each row in its own format."""
    titles, formats = zip(*(_MEASURES[name] for name in table["measure"]), strict=True)
    return {"Measure": titles} | {
        heading: [show(value) for show, value in zip(formats, table[column], strict=True)]
        for heading, column in headings.items()
    }


def _calibration(found: FitChecks | ExternalValidation, data: str) -> Blocks:
    if len(found.calibration) > 1:
        plot = figures.calibration(found.calibration, found.fit.regression.family is BINOMIAL)
        yield Figure(plot, f"Calibration on {data}, by tenths of the prediction.")


def bootstrap_methods(found: Validation, cite: Citations) -> str:
    imputing = f"imputation (m = {found.m}), " if found.m else ""
    failed = f"; {found.failed} failed and were left out" if found.failed else ""
    return (
        f"Optimism was estimated from {found.resamples} bootstrap resamples of the {found.unit} "
        f"{cite('harrell')}, repeating {imputing}screening and selection in each{failed}."
    )


def external_methods(found: ExternalValidation) -> str:
    sentence = (
        f"The coefficients were applied unchanged to {len(found.sample.rows):,} external rows"
    )
    if found.sample.source.m > 1:
        sentence += (
            f", of which {found.observed:,} had an observed outcome; missing values there, "
            "outcomes included, were imputed separately"
        )
    return f"{sentence}."


def performance(bootstrap: Validation | None, external: ExternalValidation | None) -> Iterator[str]:
    if bootstrap:
        row = next(bootstrap.measures.itertuples())
        sentence = (
            f"{_MEASURES[row.measure][0]} was {decimals(row.apparent)}, and "
            f"{decimals(row.corrected)} after correction for optimism"
        )
        if not np.isnan(bootstrap.shrinkage):
            sentence += f"; the corrected calibration slope was {decimals(bootstrap.shrinkage)}"
        yield f"{sentence}."
    if external:
        row = next(external.measures.itertuples())
        yield (
            f"{_MEASURES[row.measure][0]} on the external data was {decimals(row.external)} "
            f"(95% CI {decimals(row.conf_low)} to {decimals(row.conf_high)})."
        )
