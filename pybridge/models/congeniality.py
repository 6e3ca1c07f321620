"""Whether imputations suit the model that is fitted to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pybridge.data.declarations import as_names
from pybridge.design.study import StudyDesign
from pybridge.errors import ModelError, Notice
from pybridge.formula.expression import Expression
from pybridge.formula.formula import Formula, Term, columns_of, term_label
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import DERIVED, Omission, Plan
from pybridge.models.regression import Regression
from pybridge.models.sample import Sample
from pybridge.numerics.families import COX
from pybridge.text import listed

# A predictor that is left out for these reasons has its say through other columns.
_HARMLESS = (Omission.CONDITIONAL, Omission.ECHO, Omission.BANDED)


def uncongenial(sample: Sample, imputed: Imputations) -> Iterator[Notice]:
    """What the analysis asks of the data that the imputation model did not know about."""
    formula, plan = sample.regression.for_imputation, imputed.plan
    filled = [name for name in formula.columns if name in imputed.cells]
    yield from (n for n in imputed.unmixed if plan.subject or set(n.columns) & set(filled))
    yield from (n for n in imputed.notices if n.code == "skip_pattern" and n.columns[0] in filled)
    if plan.imported or not filled:
        return
    _require_subjects(sample.design, plan)
    remedy = f'Impute again with formula="{formula}" (--formula).'
    stood_in = formula.response[0].columns if formula.outcome_label == plan.survival else ()
    if plan.model == "Cox":  # The offset of a model of rates is its survival time.
        stood_in += tuple(columns_of(formula.offsets))
    if lacking := _lacking_columns(formula, imputed, stood_in):
        fact = (
            f"The imputation model lacked {listed(lacking)}, so associations with the imputed "
            "columns are biased towards zero."
        )
        yield Notice("imputation_lacked_column", fact, remedy, tuple(lacking))
    if formula.pair == "Surv" and not stood_in:
        fact = (
            f"The imputation model lacked the cumulative hazard of {formula.outcome_label}, so "
            "hazard ratios may be biased towards 1."
        )
        yield Notice("imputation_lacked_hazard", fact, remedy)
    yield from _other_family(sample.regression, plan, filled)
    if terms := _lacking_terms(formula, imputed):
        fact = (
            f"The imputation model lacked {listed(terms, quote='')}, which may therefore be "
            "attenuated."
        )
        yield Notice("imputation_lacked_term", fact, _remedy_for_terms(formula, plan) or remedy)


def _require_subjects(design: StudyDesign, plan: Plan) -> None:
    if design.id in (None, plan.subject):
        return
    remedy = f'Impute with id="{design.id}" and time="{design.time}" (--id, --time).'
    if design.time is None:
        remedy = (
            f'For planned visits, impute with id="{design.id}" and time= (--id, --time). Other '
            "clusters cannot be imputed yet: fit the model to the incomplete data."
        )
    raise ModelError(
        f"These imputations ignore the subjects ('{design.id}'), which would bias this model. "
        + remedy
    )


def _lacking_columns(formula: Formula, imputed: Imputations, stood_in: Sequence[str]) -> list[str]:
    plan, analysed = imputed.plan, formula.columns
    lacking = [n for n in analysed if n not in plan.columns and imputed.table[n].kind != "constant"]
    needed = set(analysed) - set(stood_in) - {s.column for s in plan.steps if s.method == DERIVED}
    for step in plan.steps:
        if step.column in analysed and step.column in imputed.cells:
            lacking += [
                n for n, why in step.left_out.items() if n in needed and why not in _HARMLESS
            ]
    return as_names(lacking)


def _lacking_terms(formula: Formula, imputed: Imputations) -> list[str]:
    """The nonlinear terms, and the columns that were derived by a nonlinear expression."""
    plan, table = imputed.plan, imputed.table

    def regroups_levels(term: Term) -> bool:
        kind = table[term[0].columns[0]].kind
        return len(term) == 1 and bool(term[0].levels) and kind != "continuous"

    missed = [
        term_label(t) for t in formula.nonlinear if not (plan.allows_for(t) or regroups_levels(t))
    ]
    for step in plan.steps:
        used = step.column in formula.predictors and step.column in imputed.cells
        if used and step.definition and not step.in_analysis:
            is_sum = Expression.parse(step.definition, table).functions <= {"+", "-"}
            missed += [] if is_sum else [step.column]
    return missed + [name for name in formula.predictors if name in plan.bands]


def _remedy_for_terms(formula: Formula, plan: Plan) -> str | None:
    """Where imputing again with the formula would not help."""
    if formula.pair == "cbind" or len(formula.response[-1].columns) > 1:
        return (
            "Compatible imputation needs an outcome made of one column; for an interaction with a "
            "complete factor, impute with by=."
        )
    if plan.formula != str(formula):
        return None
    if plan.subject:
        return "For long data, only terms of complete baseline columns are respected."
    return "The manual's page on imputation lists what cannot be imputed compatibly."


def _other_family(regression: Regression, plan: Plan, filled: list[str]) -> Iterator[Notice]:
    """Covariates that were made compatible with a linear model, where the analysis is not one."""
    family = regression.family
    covariates = set(filled) & set(regression.formula.predictors)
    if plan.model == "linear" and covariates and family is not COX and regression.bounds_outcome:
        fact = (
            f"The imputations are compatible with a linear model of the outcome. For a {family} "
            "model that is an approximation, which may attenuate the imputed columns' coefficients."
        )
        remedy = f'Impute again with family="{family}" (--family).' if family.of_counts else ""
        yield Notice("imputation_of_other_family", fact, remedy)
