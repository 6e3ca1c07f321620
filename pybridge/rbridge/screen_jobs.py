"""The R checks of the screens: patterns, Little's test, EM and ISNI."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pybridge.imputation.joint_normal import NormalEstimates
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import orthonormal
from pybridge.rbridge.jobs import Expected, Job, expect, model_cells, model_frame, safe_frame
from pybridge.rbridge.tolerances import TOLERANCES
from pybridge.screens.little import McarTest
from pybridge.screens.local_sensitivity import Isni
from pybridge.screens.missingness import Patterns

_NORM_COLUMNS = 31
_OVERFLOW = (
    "norm, which naniar uses, codes patterns as 32-bit integers, which overflow beyond 31 columns."
)
_DERIVATIVE = "ISNI by differencing the selection-model likelihood"


def pattern_jobs(result: Patterns) -> Iterator[Job]:
    names = list(result.masks)
    counts = result.variables.set_index("variable").loc[names, "missing"]
    yield Job(
        "base",
        "is.na",
        "patterns",
        "check_patterns",
        lambda: {"data": safe_frame("v", np.where(list(result.masks.values()), np.nan, 0))},
        [
            expect("missing", [f"missing values of {name}" for name in names], counts, "exact"),
            expect("complete", ["complete rows"], result.complete_rows, "exact"),
            expect("patterns", ["patterns"], result.pattern_count, "exact"),
        ],
        cells=len(names) * result.n,
    )


def mcar_jobs(result: McarTest) -> Iterator[Job]:
    data = result.model.data
    yield Job(
        "naniar",
        "Little's test",
        "mcar",
        "check_mcar",
        lambda: {"data": safe_frame("v", result.model.values())},
        [
            expect("statistic", ["statistic"], result.statistic, "little", 1.0),
            expect("df", ["df"], result.df, "exact"),
        ],
        cells=data.terms * data.rows,
        why_not="" if result.df else "There is nothing to test.",
        fault=_OVERFLOW if data.terms > _NORM_COLUMNS else "",
    )


def em_jobs(result: NormalEstimates) -> Iterator[Job]:
    terms, covariance = list(result.mean.index), result.covariance.to_numpy()
    sd, pairs = np.sqrt(np.diagonal(covariance)), np.triu_indices(len(terms))
    labels = [f"covariance of {terms[i]} and {terms[j]}" for i, j in zip(*pairs, strict=True)]
    yield Job(
        "norm",
        "em.norm",
        "em",
        "check_em",
        lambda: {"data": safe_frame("v", result.values)},
        [
            expect("mean", [f"mean of {term}" for term in terms], result.mean, "em", sd),
            expect(
                "covariance",
                labels,
                covariance[pairs],
                "em",
                np.outer(sd, sd)[pairs],
                ~np.isnan(covariance[pairs]),
            ),
        ],
        cells=result.values.size,
        fault=_OVERFLOW if len(terms) > _NORM_COLUMNS else "",
    )


def index_tolerance(index: Array, errors: Array, sd_outcome: float) -> Array:
    return TOLERANCES["isni"] * errors * max(np.abs(index / errors).max(), 0.01 * sd_outcome)


def selection_frame(result: Isni, estimable: Array) -> pd.DataFrame:
    """The outcome model's frame, and the missingness model's design as s1, s2, ..."""
    sample, draws = result.sample, (range(i, i + 1) for i in range(result.m))
    s = [result.missing_design.matrix(sample.lookup(draw), 1, len(sample.rows)) for draw in draws]
    columns = np.concatenate(s, axis=2)[0, orthonormal(s[0]).kept]
    return pd.concat([model_frame(sample, estimable), safe_frame("s", columns)], axis=1)


def isni_jobs(result: Isni) -> Iterator[Job]:
    sample, estimable = result.sample, ~np.isnan(result.estimate)
    terms, errors, index = (
        np.array(result.terms)[estimable],
        result.std_error[estimable],
        result.isni[estimable],
    )
    tolerance = index_tolerance(index, errors, result.sd_outcome)
    expected = Expected("isni", [f"index of {term}" for term in terms], index, tolerance)
    estimates = expect(
        "estimate", [f"estimate of {t}" for t in terms], result.estimate[estimable], "glm", errors
    )

    def arguments(replicate: bool = False) -> dict[str, Any]:
        data = selection_frame(result, estimable)
        if replicate:
            data = data.loc[data.index.repeat(data["w"].astype(int))].assign(w=1.0)
        return {"data": data, "family": result.family}

    why_not = ""
    if not result.n_missing:
        why_not = "No outcome is missing."
    elif result.firth or result.family == "quasipoisson":
        why_not = "R has no counterpart under Firth's penalty or quasi-likelihood."
    cells = 2 * model_cells(sample)
    yield Job(
        "base",
        _DERIVATIVE,
        "selection",
        "check_isni_derivative",
        arguments,
        [expected, estimates],
        cells,
        why_not,
    )

    weights = sample.problem(range(1)).weights
    mishandled = result.family not in ("binomial", "poisson") and (weights != 1).any()
    replicate = bool(mishandled and (weights == np.rint(weights)).all() and weights.mean() < 50)
    faults = {
        (
            "isniglm reverses the sign for the Gamma family, and approximates its dispersion."
        ): result.family == "gamma",
        "isniglm leaves the offset out of the variance function.": sample.regression.formula.offsets
        and result.family != "gaussian",
        "isniglm leaves the weights out of the dispersion.": mishandled and not replicate,
    }
    if not (sample.regression.formula.intercept and result.missing_design.formula.intercept):
        why_not = "The check covers models with an intercept."
    fault = " ".join(text for text, applies in faults.items() if applies)
    yield Job(
        "isni",
        "isniglm",
        "isni",
        "check_isni",
        lambda: arguments(replicate),
        [expected],
        cells,
        why_not,
        fault,
        vouched_by=_DERIVATIVE,
    )
