"""The R checks of ISNI, and of the selection model of which it is the tangent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pybridge.design.panel import GAP
from pybridge.families.positive import GAMMA
from pybridge.mnar.selection_model import SelectionModel
from pybridge.models.repeated import MMRM
from pybridge.numerics.families import BINOMIAL, GAUSSIAN, QUASIPOISSON
from pybridge.numerics.linalg import Array
from pybridge.rbridge.code import NOTHING, Code, block, call, r
from pybridge.rbridge.jobs import Expected, Job, expect, not_covered
from pybridge.rbridge.model_code import Model, family_in_r, one_sided, weights_in_r
from pybridge.rbridge.tolerances import TOLERANCES
from pybridge.screens.isni.glm import Isni
from pybridge.screens.isni.repeated import LongitudinalIsni

_DERIVATIVE = "ISNI by differencing the selection-model likelihood"
_IN_ISNI = {"compound_symmetry": "CS", "ar1": "AR1", "common_variance": "UN"}
_LONGITUDINAL_FAULTS = {
    "UN": "isnimgm's UN information has a wrong derivative, worth a few per cent.",
    "logistic": "isniglmmbin's quadrature is coarse, which is worth up to 20%.",
}


def _indices(result: Isni, index: Array, known: Array) -> Expected:
    errors = result.std_error[known]
    size = errors * max(np.abs(index[known] / errors).max(), 0.01 * result.sd_outcome)
    labels = [f"index of {term}" for term in np.array(result.terms)[known]]
    return Expected("isni", labels, index[known], lambda reply: TOLERANCES["isni"] * size)


def _problems(result: Isni) -> Code:
    """Defines `problems`: for each imputation, the outcome as observed and R's two designs."""
    sample, missing = result.sample, result.missing_matrix.formula
    regression = sample.regression
    model = Model(regression, also=tuple(missing.predictors))
    sets = model.data(sample.source) if result.m > 1 else call("list", model.data(sample.table))
    problem = call(
        "selection_problem",
        r("prepared(set), formula, missing_model"),
        family_in_r(regression),
        weights=weights_in_r(regression),
        sampling=regression.weight_kind == "sampling" or None,
    )
    return block(
        model.formula(),
        r("missing_model <- @terms", terms=one_sided(missing, model.data())),
        model.prepared(sample)[0],
        r("problems <- lapply(@sets, function(set) @problem)", sets=sets, problem=problem),
    )


def isni_jobs(result: Isni) -> Iterator[Job]:
    sample = result.sample
    known = ~np.isnan(result.estimate)
    terms = np.array(result.terms)[known]
    errors = result.std_error[known]
    indices = _indices(result, result.isni, known)
    family = sample.regression.family
    why_not = ""
    if not result.n_missing:
        why_not = "No outcome is missing."
    elif result.firth or family is QUASIPOISSON:
        why_not = "R has no counterpart under Firth's penalty or quasi-likelihood."
    expected = [
        expect("n", ["rows"], result.n, "exact"),
        indices,
        expect(
            "estimate", [f"estimate of {t}" for t in terms], result.estimate[known], "glm", errors
        ),
        expect("std_error", [f"SE of {t}" for t in terms], errors, "glm"),
    ]
    answer = r("index_by_differences(problems)")
    yield Job("base", _DERIVATIVE, _problems(result), answer, expected, cost=2, why_not=why_not)

    formula, weights = sample.regression.formula, sample.problem(range(1)).weights
    mishandled = family.free_dispersion and (weights != 1).any()
    replicate = bool(mishandled and (weights == np.rint(weights)).all() and weights.mean() < 50)
    faults = []
    if family is GAMMA:
        faults.append(
            "isniglm reverses the sign for the Gamma family, and approximates its dispersion."
        )
    if formula.offsets and family is not GAUSSIAN:
        faults.append("isniglm leaves the offset out of the variance function.")
    if mishandled and not replicate:
        faults.append("isniglm leaves the weights out of the dispersion.")
    if not (formula.intercept and result.missing_matrix.formula.intercept):
        why_not = "The check covers models with an intercept."
    yield Job(
        "isni",
        "isniglm",
        answer=call("index_by_isniglm", r("problems"), replicate=replicate),
        expected=[indices],
        headline=False,
        continues=True,
        why_not=why_not,
        fault=" ".join(faults),
        vouched_by=_DERIVATIVE,
    )


def selection_jobs(result: SelectionModel) -> Iterator[Job]:
    index = result.isni
    known = ~np.isnan(index.estimate)
    labels = [f"estimate of {term}" for term in np.array(index.terms)[known]]
    job = Job("base", "", _problems(index), cost=500)
    for j in sorted({0, len(result.grid) - 1}):
        both = result.fits[j].combined
        yield replace(
            job,
            title=f"selection model at gamma {result.grid[j]:.3g}",
            answer=call("at_gamma", r("problems"), gamma=result.grid[j]),
            expected=[
                expect("estimate", labels, both.estimate[known], "optimiser", both.std_error[known])
            ],
        )
        job = replace(job, setup=NOTHING, continues=True)
    yield not_covered("the selection model's standard errors and tipping points")


def longitudinal_isni_jobs(result: LongitudinalIsni) -> Iterator[Job]:
    sample, missing = result.sample, result.missing_matrix.formula
    formula = sample.regression.formula
    model = Model(sample.regression, also=tuple(missing.predictors))
    if isinstance(model.model, MMRM):
        name = _IN_ISNI.get(model.model.covariance, "")
        title = "isnimgm, with its n/(n - p) convention"
    elif sample.regression.family is BINOMIAL:
        name, title = "logistic", "isniglmmbin"
    else:
        name, title = "mixed", "isnilmm"
    gaps = GAP in result.panel.statuses(sample.table.complete_rows(formula.outcomes))[0]
    why_not = ""
    if not name:
        why_not = "The package lacks this covariance structure."
    elif name in ("AR1", "UN") and gaps:
        why_not = "isnimgm renumbers the visits after a gap, so its AR1 and UN estimates are wrong."
    elif formula.offsets or not (formula.intercept and missing.intercept):
        why_not = "The check covers models with an intercept and no offset."
    elif not result.n_missing:
        why_not = "No outcome is missing."
    fixed = np.arange(len(result.terms)) < len(sample.matrix.names)
    terms = r("formula"), one_sided(missing), one_sided(model.random)
    yield Job(
        "isni",
        title,
        model.formula(),
        call("longitudinal_index", *terms, model.data(), r("long"), name),
        [_indices(result, result.isni + result.convention, fixed & ~np.isnan(result.estimate))],
        cost=200,
        why_not=why_not,
        fault=_LONGITUDINAL_FAULTS.get(name, ""),
    )
