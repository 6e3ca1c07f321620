"""The imputation model and its diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import shorten

from pybridge.imputation.imputations import Imputations
from pybridge.imputation.methods import METHODS
from pybridge.imputation.methods.lrd import LRD
from pybridge.imputation.methods.norm import MVN
from pybridge.imputation.plan import Plan
from pybridge.reporting import figures
from pybridge.reporting.cells import count, decimals, in_hundred, significant
from pybridge.reporting.document import Blocks, Figure, Note, Paragraph, Report, Table
from pybridge.reporting.references import Citations
from pybridge.reporting.sections.general import headed, outline, plain
from pybridge.reporting.wording import Names, series

_MOST_NAMED = 30
_LONGEST_CELL = 600


@outline.register
def _imputations(imputed: Imputations, names: Names) -> Report:
    report = headed("Multiple imputation", imputed)
    if imputed.traces:
        doubts = " ".join(map(str, imputed.unmixed))
        mixed = "Split R-hat shows no sign that the chains have not mixed."
        report.answer("Convergence", doubts or mixed, warn=bool(doubts))
    report.section("detail", "Imputation", imputation(imputed, names))
    if not imputed.cells:
        report.add([plain("Summary", imputed.glance())])
    report.methods += imputation_methods(imputed, names, report.cite)
    return report


def imputation(imputed: Imputations, names: Names) -> Blocks:
    if imputed.cells:
        yield Paragraph(f"{imputed.heading()}.")
        yield from _diagnostics(imputed, names)
        yield from _model(imputed.plan, names)


def _diagnostics(imputed: Imputations, names: Names) -> Blocks:
    table = imputed.tidy()
    columns = {
        "Variable": map(names.column, table["column"]),
        "Method": table["method"],
        "Imputed": map(count, table["missing"]),
        "Outside the observed range (%)": map(in_hundred, table["outside"]),
        "R-hat": map(decimals, table["r_hat"]),
        "FMI": map(decimals, table["fmi"]),
        "Monte Carlo error": [significant(error, 2) for error in table["mc_error"]],
        "m needed": map(count, table["m_needed"]),
    }
    yield Table.of("Diagnostics of the imputations", columns)
    yield Note(
        "R-hat near 1 shows that the chains have mixed. The fraction of missing information (FMI), "
        "the Monte Carlo error and the m needed for a standard error stable to 5% refer to the "
        "variable's mean."
    )
    yield Figure(
        figures.distributions(imputed, names),
        "Observed and imputed values of the variables with most missing. Under MAR they may "
        "differ, but should be plausible. The end bars include everything beyond them.",
    )
    if imputed.traces:
        yield Figure(
            figures.traces(imputed, names),
            "Mean imputed value by sweep, for up to ten chains. Lines should intermingle and show "
            "no trend.",
        )


def _model(plan: Plan, names: Names) -> Blocks:
    if plan.by:
        yield Paragraph(f"Imputed separately within {series(plan.by)}.")
    if plan.respected:
        yield Paragraph(f"The imputations allow for {series(plan.respected)}.")
    yield Paragraph(f"Variables in the model: {names.columns(plan.columns)}.")
    rows = []
    for step in plan.steps:
        method = ", ".join(filter(None, [step.method, step.detail]))
        everything = step.predictors and not step.left_out
        predictors = "all others" if everything else _cut(names.columns(step.predictors))
        rows.append([names.column(step.column), method, predictors, _cut(step.omissions())])
    yield Table("The imputation model", ["Variable", "Method", "Predictors", "Left out"], rows)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else shorten(text, _LONGEST_CELL, placeholder="...")


def imputation_methods(imputed: Imputations, names: Names, cite: Citations) -> Iterator[str]:
    plan = imputed.plan
    if plan.imported:
        yield f"{imputed.m} imputations made by another program were used."
    if plan.imported or not imputed.cells:
        return
    used = {step.method: step.title for step in plan.steps}
    opening = "Missing values were assumed to be missing at random (MAR) and"
    if plan.censored:
        censored = [name for name, method in METHODS.items() if method.censored]
        limited = ", ".join(names.column(s.column) for s in plan.steps if s.method in censored)
        yield (
            f"Missing values that had a limit were taken to lie within it ({limited}), as for "
            "values below a detection limit."
        )
        opening = "Others were assumed to be missing at random (MAR). All"
    sampler = "data augmentation" if MVN.name in used else f"chained equations {cite('van_buuren')}"
    yield (
        f"{opening} were imputed {imputed.m} times by {sampler} ({imputed.iterations} iterations, "
        f"seed {imputed.seed}), using {series(used.values())}."
    )
    if LRD.name in used:
        yield (
            "Each imputed number was a prediction plus the residual of a similar observed row "
            f"{cite('schenker')}, on a log scale where that fitted better, and kept the rounding, "
            "floors and ceilings that the observed values showed."
        )
    size = len(plan.columns)
    held = names.columns(plan.columns) if size <= _MOST_NAMED else f"{size} variables"
    visits = ", with each visit imputed from the subject's other visits" if plan.subject else ""
    yield f"The imputation model held {held}{visits}."
    if plan.by:
        yield f"Imputation was separate within {names.columns(plan.by)}."
    if plan.compatible:
        kind = "Poisson or negative binomial" if plan.model == "count" else plan.model
        yield (
            f"Imputation of the covariates was compatible with a {kind} model of the outcome "
            f"{cite('bartlett')}."
        )
    if plan.respected:
        yield f"It allowed for {series(plan.respected)}."
    yield (
        "Convergence was judged by trace plots and split R-hat, and imputed values were compared "
        "with observed ones."
    )
