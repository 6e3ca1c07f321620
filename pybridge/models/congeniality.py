"""Whether imputations suit the model that is fitted to them."""

from __future__ import annotations

import re

from pybridge.errors import ModelError, Notice
from pybridge.formula.formula import term_label
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.model.substantive import COUNTS
from pybridge.imputation.plan import COMPUTED, ECHO, Plan
from pybridge.models.repeated import Repeated
from pybridge.models.sample import Sample
from pybridge.relations.skips import skips_among
from pybridge.text import listed


def uncongenial(sample: Sample, imputed: Imputations, model: Repeated | None) -> list[Notice]:
    """What the analysis asks of the data that the imputation model did not know about."""
    formula, plan = sample.regression.for_imputation, imputed.plan
    filled = [name for name in formula.columns if name in imputed.cells]
    notices = [n for n in imputed.unmixed if plan.subject or set(n.columns) & set(filled)]
    notices += [n for n in imputed.notices if n.code == "skip_pattern" and n.columns[0] in filled]
    if plan.imported or not filled:
        return notices
    if model is not None and plan.subject != model.id:
        remedy = f'Impute with id="{model.id}" and time="{model.time}" (--id, --time).'
        if model.time is None:
            remedy = (
                f'For planned visits, impute with id="{model.id}" and time= (--id, --time). Other '
                "clusters cannot be imputed yet: fit the model to the incomplete data."
            )
        raise ModelError(
            f"These imputations ignore the subjects ('{model.id}'), which would bias this model. "
            + remedy
        )
    remedy = f'Impute again with formula="{formula}" (--formula).'
    derived = {step.column for step in plan.steps if step.method == "derived"}
    stood_in = formula.response[0].columns if formula.outcome_label in plan.respected else ()
    if plan.model == "Cox":  # The offset of a model of rates is its survival time.
        stood_in += tuple(name for offset in formula.offsets for name in offset.columns)
    lacking = [
        name
        for name in formula.columns
        if name not in plan.columns and sample.table[name].kind != "constant"
    ]
    for step in plan.steps:
        if step.column in filled:
            lacking += [
                n
                for n in step.left_out
                if n in formula.columns
                and n not in derived
                and n not in stood_in
                and "depending" not in step.left_out[n]
                and step.left_out[n] != ECHO
            ]
    if lacking := list(dict.fromkeys(lacking)):
        fact = (
            f"The imputation model lacked {listed(lacking)}, so associations with the imputed "
            "columns are biased towards zero."
        )
        notices.append(Notice("imputation_lacked_column", fact, remedy, tuple(lacking)))
    respected = {frozenset(label.split(":")) for label in plan.respected}
    missed = [
        term_label(term)
        for term in formula.nonlinear
        if frozenset(term_label(term).split(":")) not in respected
        and not plan.spans(term)
        and not (
            len(term) == 1
            and term[0].levels
            and sample.table[term[0].columns[0]].kind != "continuous"
        )
    ]
    passive = (
        step for step in plan.steps if step.column in formula.predictors and step.column in filled
    )
    missed += [
        step.column
        for step in passive
        if step.detail.startswith(COMPUTED)
        and re.search(r"[*/^(<>]", definition := step.detail.removeprefix(COMPUTED))
        and not any(definition in label for label in plan.respected)
    ]
    if formula.pair == "Surv" and not stood_in:
        fact = (
            f"The imputation model lacked the cumulative hazard of {formula.outcome_label}, so "
            "hazard ratios may be biased towards 1."
        )
        notices.append(Notice("imputation_lacked_hazard", fact, remedy))
    notices += _other_family(sample, plan, filled)
    if missed:
        possible = formula.pair != "cbind" and len(formula.response[-1].columns) == 1
        otherwise = (
            "Compatible imputation needs an outcome made of one column; for an interaction with a "
            "complete factor, impute with by=."
        )
        fact = (
            f"The imputation model lacked {listed(missed, quote='')}, which may therefore be "
            "attenuated."
        )
        if plan.formula == str(formula):
            remedy = (
                "For long data, only terms of complete baseline columns are respected."
                if plan.subject
                else "The manual's page on imputation lists what cannot be imputed compatibly."
            )
        notices.append(Notice("imputation_lacked_term", fact, remedy if possible else otherwise))
    return notices


def _other_family(sample: Sample, plan: Plan, filled: list[str]) -> list[Notice]:
    """Covariates that were made compatible with a linear model, where the analysis is not one."""
    regression = sample.regression
    family, covariates = regression.family, set(filled) & set(regression.formula.predictors)
    if plan.model != "linear" or not covariates or family == "cox" or not regression.bounds_outcome:
        return []
    fact = (
        f"The imputations are compatible with a linear model of the outcome. For a {family} model "
        "that is an approximation, which may attenuate the imputed columns' coefficients."
    )
    return [Notice("imputation_of_other_family", fact, f'Impute again with family="{family}" (--family).' * (family in COUNTS))]
