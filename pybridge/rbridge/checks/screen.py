"""The R checks of the screens: patterns, dropout, the mechanism, Little's test and EM."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.imputation.em import NormalEstimates
from pybridge.rbridge.checks.dropout import attendance_in_r
from pybridge.rbridge.code import Code, Data, call, columns, r
from pybridge.rbridge.jobs import Job, expect, not_covered
from pybridge.rbridge.model_code import Model, one_sided
from pybridge.relations.normal_model import NormalModel
from pybridge.screens.dropout import Dropout
from pybridge.screens.little import McarTest
from pybridge.screens.mechanism import Mechanism
from pybridge.screens.patterns import Patterns

_NORM_COLUMNS = 31
_OVERFLOW = (
    "norm, which naniar uses, codes patterns as 32-bit integers, which overflow beyond 31 columns. "
    "The same computation in base R agrees with us."
)
_INDICATORS = "Factors were given to R as indicators: it would take their codes as numbers."


def pattern_jobs(result: Patterns) -> Iterator[Job]:
    names = list(result.masks)
    counts = result.variables.set_index("variable").loc[names, "missing"]
    missing_rows = pd.DataFrame(
        {name: np.where(mask, np.nan, 0) for name, mask in result.masks.items()}
    )
    yield Job(
        "base",
        "is.na",
        answer=call("count_patterns", Data(missing_rows, tuple(names))),
        expected=[
            expect("missing", [f"missing values of {name}" for name in names], counts, "exact"),
            expect("complete", ["complete rows"], result.complete_rows, "exact"),
            expect("patterns", ["patterns"], result.pattern_count, "exact"),
        ],
    )


def dropout_jobs(result: Dropout) -> Iterator[Job]:
    model = Model(result.regression)
    yield Job(
        "base",
        "dropout",
        model.formula(),
        call("count_dropout", model.data(), r("long")),
        [
            expect("subjects", ["subjects"], result.subjects, "exact"),
            expect("dropouts", ["dropouts"], result.dropouts, "exact"),
            expect("with_gaps", ["subjects with gaps"], result.with_gaps, "exact"),
        ],
    )


def mechanism_jobs(result: Mechanism) -> Iterator[Job]:
    tests = result.tests
    models = call("list", *map(one_sided, result.models))
    expected = [
        expect(key, [f"{key} of {name}" for name in tests["depends_on"]], tests[key], "glm", 1.0)
        for key in ("chi_square", "df")
    ]
    yield Job(
        "stats",
        "glm of being observed",
        attendance_in_r(Model(result.regression), result.attendance),
        call("mechanism_tests", r("attendance"), models),
        [expect("n", ["rows at risk"], result.n, "exact"), *expected],
    )


def _normal_job(model: NormalModel, package: str, title: str, own: str, base: Code) -> Job:
    data = Data(model.table, tuple(model.columns))
    without = model.aliased + 1 if model.aliased.size else None
    factors = any(column.levels for column in model.table.columns(model.columns))
    return Job(
        package,
        title,
        r("x <- @x", x=call("as_numbers", data, columns(model.columns), without=without)),
        call(own, r("x")),
        conventions=(_INDICATORS,) if factors else (),
        fault=_OVERFLOW if len(model.terms) > _NORM_COLUMNS else "",
        without_fault=base,
    )


def mcar_jobs(result: McarTest) -> Iterator[Job]:
    job = _normal_job(
        result.model, "naniar", "Little's test", "little_by_naniar", r("little_in_base_r(x)")
    )
    yield replace(
        job,
        expected=[
            expect("statistic", ["statistic"], result.statistic, "little", 1.0),
            expect("df", ["df"], result.df, "exact"),
        ],
        why_not="" if result.df else "There is nothing to test.",
    )
    if result.df and result.p_value != result.chi_square_p:
        yield not_covered("the resampled p-value of Little's test")


def em_jobs(result: NormalEstimates) -> Iterator[Job]:
    terms = list(result.mean.index)
    covariance = result.covariance.to_numpy()
    sd = np.sqrt(np.diagonal(covariance))
    pairs = np.triu_indices(len(terms))
    labels = [f"covariance of {terms[i]} and {terms[j]}" for i, j in zip(*pairs, strict=True)]
    known = ~np.isnan(covariance[pairs])
    job = _normal_job(
        result.model, "norm", "em.norm", "em_by_norm", r("on_raw_scale(x, em_in_base_r)")
    )
    yield replace(
        job,
        expected=[
            expect("mean", [f"mean of {term}" for term in terms], result.mean, "em", sd),
            expect("covariance", labels, covariance[pairs], "em", np.outer(sd, sd)[pairs], known),
        ],
    )
