"""The R checks of what is asked of a fit. Each continues from that fit's own check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.formula.expression import is_logical
from pybridge.formula.formula import term_label
from pybridge.models.arms import Differences, partners
from pybridge.models.joint_tests import Test, joint_test
from pybridge.models.prediction import Effects
from pybridge.models.result import Contrasts, Fit
from pybridge.numerics.linalg import Array
from pybridge.rbridge.checks.figures import degrees_of_freedom, estimable, inference
from pybridge.rbridge.checks.model import kind_of
from pybridge.rbridge.code import NOTHING, Code, call, column, r
from pybridge.rbridge.jobs import Expected, Job, Reply, expect, precision
from pybridge.rbridge.model_code import Model, family_in_r, weights_in_r
from pybridge.weighting.weighted_fit import WeightedFit


def value_in_r(table: Table, of: Column, value: float) -> str | float | bool:
    if of.levels:
        return of.word(value)
    return bool(value) if is_logical(of, table) else float(value)


def arm_contrasts(fit: Fit, differences: Differences) -> Code:
    """R's contrast matrix for one of `fitted` and its `data`."""
    assert fit.sample is not None
    table = fit.sample.table
    arm = table[differences.arm]
    slope = differences.rows[0][0] if differences.per_unit else None
    reference = value_in_r(table, arm, differences.reference)
    given = (r("fitted, formula, data, long"), column(arm.name), reference)
    return call("arm_contrasts", *given, others=slope)


def derived_job(derived: Fit, *, needed_later: bool = False) -> Job:
    """If `needed_later` it leaves `derived`, as `found` is for the fit."""
    fit, estimand = derived.basis, derived.estimand
    assert fit is not None
    kind = kind_of(fit)
    package = Model.of(fit).names[0] if fit.sample else "base"
    if isinstance(estimand, Differences):
        title, each = (
            "differences between arms",
            call("linear", r("fitted"), arm_contrasts(fit, estimand)),
        )
    elif isinstance(estimand, Effects):
        package, title, each = (
            "marginaleffects",
            f"effects of {estimand.column}",
            _effects(fit, estimand),
        )
    else:
        assert isinstance(estimand, Contrasts)
        title, each = "contrasts", call("linear", r("fitted"), _contrasts(fit, estimand))
    text = "derived <- Map(function(fitted, data) {\n  @each\n}, found, sets)"
    job = Job(
        package,
        title,
        r(text if fit.sample else "derived <- lapply(found, function(fitted) @each)", each=each),
        r("combined(derived)"),
        inference(derived, kind, all_terms=True),
        continues=True,
    )
    if isinstance(estimand, Differences) and not needed_later:
        return _by_emmeans(job, fit, estimand)
    return job


def _by_emmeans(job: Job, fit: Fit, differences: Differences) -> Job:
    """Where emmeans' reference grid gives the same estimand, and it can read R's fit."""
    sample, model = fit.sample, fit.model
    assert sample is not None and model is not None and model.time is not None
    table, arm = sample.table, sample.table[differences.arm]
    simple = partners(sample, arm.name) == [model.time] and not differences.per_unit
    in_order = not table[model.time].levels or table[model.time].kind == "ordinal"
    ordinary = type(fit) is Fit and not fit.pooled and estimable(fit).all()
    if not (simple and in_order and ordinary and Model.of(fit).names[1] in ("mmrm", "lmer")):
        return job
    if sample.regression.formula.offsets:
        return job
    reference = value_in_r(table, arm, differences.reference)
    given = r("found[[1]], formula, sets[[1]], long")
    answer = call("arm_differences", given, column(arm.name), reference)
    return replace(job, reference="emmeans", setup=NOTHING, answer=answer)


def _positions(fit: Fit, names: Sequence[str]) -> Array:
    """Among R's estimates, from 1."""
    return np.cumsum(estimable(fit))[fit.positions(names)]


def _contrasts(fit: Fit, contrasts: Contrasts) -> Code:
    rows = []
    for weights in contrasts.weights:
        positions = [j for term in weights for j in _positions(fit, [term])]
        values = [weight for term, weight in weights.items() for _ in _positions(fit, [term])]
        rows.append(call("replace", r("0 * fitted$estimate"), positions, values))
    return call("rbind", *rows)


def _effects(fit: Fit, effects: Effects) -> Code:
    assert fit.sample is not None
    table, regression = fit.sample.table, fit.sample.regression
    levels = [value_in_r(table, table[effects.column], value) for value in effects.levels]
    return call(
        "average_effects",
        r("fitted, formula"),
        family_in_r(regression),
        r("data"),
        column(effects.column),
        levels=levels or r("NULL"),
        ratio=effects.scale == "ratio",
        weights=r(".weight") if isinstance(fit, WeightedFit) else weights_in_r(regression),
    )


_MENG_RUBIN = "R computed Meng and Rubin's D3, as mitml does. mice's D3 differs a little."


def test_job(test: Test) -> Job:
    fit = test.fit
    contrasts, why_not = _hypothesis(fit, test.terms), ""
    if test.averaged_over and fit.sample and len(fit.terms) != len(fit.sample.matrix.names):
        why_not = "The check covers averaged terms in models with one equation."
    if test.method in ("D3", "Likelihood-ratio"):
        answer = call("likelihood_ratio_test", r("found"), contrasts)
    else:
        answer = call("wald_test", r("found"), contrasts, "D2" if test.method == "D2" else "D1")
    package = "mitml" if test.method in ("D1", "D2") else "stats"
    title = f"{test.method} test of {', '.join(test.terms)}"
    return Job(
        package,
        title,
        answer=answer,
        expected=_figures([test], [""]),
        conventions=(_MENG_RUBIN,) if test.method == "D3" else (),
        continues=True,
        why_not=why_not,
    )


def _hypothesis(fit: Fit, names: Sequence[str]) -> Code:
    """R finds the coefficients of a term itself; a single coefficient goes by its position."""
    terms = [] if fit.sample is None else [*map(term_label, fit.sample.regression.formula.terms)]
    if fit.sample is None or len(fit.terms) != len(fit.sample.matrix.names):
        terms = []
    whole = sorted(terms.index(name) + 1 for name in names if name in terms)
    single = [name for name in names if name not in terms]
    parts = [call("term_contrasts", r("found[[1]], formula, sets[[1]]"), whole)] if whole else []
    if single:
        text = "diag(length(found[[1]]$estimate))[@positions, , drop = FALSE]"
        parts.append(r(text, positions=_positions(fit, single)))
    return parts[0] if len(parts) == 1 else call("unique", call("rbind", *parts))


def term_tests_jobs(fit: Fit) -> Iterator[Job]:
    """D1 of each term of a pooled model of main effects, on which selection rests."""
    tests = [joint_test(fit, label, "D1") for label in fit.groups if fit.has_estimates(label)]
    if tests:
        each = [call("wald_test", r("found"), _hypothesis(fit, test.terms)) for test in tests]
        answer = r("do.call(Map, c(c, @tests))", tests=call("list", *each))
        expected = _figures(tests, [f" of {test.terms[0]}" for test in tests])
        yield Job("mitml", "D1", answer=answer, expected=expected, continues=True, headline=False)


def _figures(tests: Sequence[Test], suffixes: Sequence[str]) -> list[Expected]:
    """An error of e standard errors moves sqrt(F) by e, and the rise in variance as its root."""
    fit, kind = tests[0].fit, kind_of(tests[0].fit)
    statistic, k, df, riv = (
        np.array([getattr(test, name) for test in tests], float)
        for name in ("statistic", "k", "df", "riv")
    )

    def labels(what: str) -> list[str]:
        return [what + suffix for suffix in suffixes]

    def error(reply: Reply) -> float:
        return precision(kind, {"precision": [max(reply.get("precision", [0]))]})

    def in_statistic(reply: Reply) -> Array:
        return 4 * error(reply) * (statistic + np.sqrt(statistic) + error(reply))

    def in_inverse_df(reply: Reply) -> Array:
        share = np.sqrt(riv / (1 + riv))
        return 8 * error(reply) * (1 / df + (share + error(reply)) ** 3 / max(1, fit.m - 1))

    return [
        Expected("statistic", labels("F"), statistic, in_statistic),
        expect("k", labels("coefficients"), k, "exact"),
        degrees_of_freedom(labels("df"), df, in_inverse_df, np.array(list(map(_usual_df, tests)))),
    ]


def _usual_df(test: Test) -> bool:
    """Reiter's df need enough imputations and complete-data df, which mitml does not check."""
    fit = test.fit
    if test.method != "D1" or not test.riv:
        return bool(np.isfinite(test.df))
    t, size = test.k * (fit.m - 1), float(np.min(fit.complete_df))
    return t > 4 and size * (1 - 2 / (size + 3)) > 4 * (1 + test.riv * t / (t - 2))
