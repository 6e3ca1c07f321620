"""The R checks of what is asked of a fit. Each continues from that fit's own check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybridge.data.columns import Column
from pybridge.data.table import Table
from pybridge.formula.expression import is_logical
from pybridge.formula.formula import term_label
from pybridge.models.estimands.contrasts import Contrasts
from pybridge.models.estimands.differences import Differences
from pybridge.models.estimands.effects import Effects
from pybridge.models.estimands.estimand import Estimand
from pybridge.models.estimates import Derived, Estimates
from pybridge.models.fit import Fit
from pybridge.models.joint_tests import Test, joint_test
from pybridge.numerics.linalg import Array
from pybridge.rbridge.checks.figures import degrees_of_freedom, inference
from pybridge.rbridge.checks.model import kind_of
from pybridge.rbridge.code import NOTHING, Code, call, column, r
from pybridge.rbridge.jobs import Expected, Job, Reply, expect, not_covered, precision
from pybridge.rbridge.model_code import Model, family_in_r, weights_in_r
from pybridge.weighting.weighted_fit import WeightedFit


def value_in_r(table: Table, of: Column, value: float) -> str | float | bool:
    if of.levels:
        return of.word(value)
    return bool(value) if is_logical(of, table) else float(value)


def arm_contrasts(differences: Estimand) -> Code:
    """R's contrast matrix for one of `fitted` and its `data`."""
    assert isinstance(differences, Differences)
    arms = differences.arms
    slope = differences.reference + 1 if differences.per_unit else None
    reference = value_in_r(differences.fit.sample.table, arms, differences.reference)
    given = (r("fitted, formula, data, long"), column(arms.name), reference)
    return call("arm_contrasts", *given, others=slope)


def derived_job(derived: Derived, *, needed_later: bool = False) -> Job:
    """If `needed_later` it leaves `derived`, as `found` is for the fit."""
    basis, estimand = derived.basis, derived.estimand
    package = Model.of(basis).names[0] if isinstance(basis, Fit) else "base"
    if isinstance(estimand, Differences):
        title = "differences between arms"
        each = call("linear", r("fitted"), arm_contrasts(estimand))
    elif isinstance(estimand, Effects):
        package = "marginaleffects"
        title = f"effects of {estimand.column.name}"
        each = _effects(estimand)
    elif isinstance(estimand, Contrasts):
        title = "contrasts"
        each = call("linear", r("fitted"), _contrasts(estimand))
    else:
        return not_covered(estimand.title, headline=True)
    text = "derived <- Map(function(fitted, data) {\n  @each\n}, found, sets)"
    if not isinstance(basis, Fit):
        text = "derived <- lapply(found, function(fitted) @each)"
    expected = inference(derived, kind_of(basis), all_terms=True)
    job = Job(package, title, r(text, each=each), r("combined(derived)"), expected, continues=True)
    if isinstance(estimand, Differences) and not needed_later:
        return _by_emmeans(job, estimand)
    return job


def _by_emmeans(job: Job, differences: Differences) -> Job:
    """Where emmeans' reference grid gives the same estimand, and it can read R's fit."""
    fit, arm = differences.fit, differences.arms
    sample, table = fit.sample, fit.sample.table
    time = table[str(sample.design.time)]
    simple = differences.partners == [time.name] and not differences.per_unit
    in_order = not time.levels or time.kind == "ordinal"
    ordinary = type(fit) is Fit and not fit.pooled and fit.estimable.all()
    if not (simple and in_order and ordinary and Model.of(fit).names[1] in ("mmrm", "lmer")):
        return job
    if sample.regression.formula.offsets:
        return job
    reference = value_in_r(table, arm, differences.reference)
    given = r("found[[1]], formula, sets[[1]], long")
    answer = call("arm_differences", given, column(arm.name), reference)
    return replace(job, reference="emmeans", setup=NOTHING, answer=answer)


def _positions(fit: Estimates, names: Sequence[str]) -> Array:
    """Among R's estimates, from 1."""
    return np.cumsum(fit.estimable)[fit.positions(names)]


def _contrasts(contrasts: Contrasts) -> Code:
    fit = contrasts.basis
    rows = []
    for weights in contrasts.weights.values():
        positions = [j for term in weights for j in _positions(fit, [term])]
        values = [weight for term, weight in weights.items() for _ in _positions(fit, [term])]
        rows.append(call("replace", r("0 * fitted$estimate"), positions, values))
    return call("rbind", *rows)


def _effects(effects: Effects) -> Code:
    fit = effects.fit
    table, regression = fit.sample.table, fit.sample.regression
    levels = [value_in_r(table, effects.column, value) for value in effects.levels]
    return call(
        "average_effects",
        r("fitted, formula"),
        family_in_r(regression),
        r("data"),
        column(effects.column.name),
        levels=levels or r("NULL"),
        ratio=effects.scale == "log",
        weights=r(".weight") if isinstance(fit, WeightedFit) else weights_in_r(regression),
    )


_MENG_RUBIN = "R computed Meng and Rubin's D3, as mitml does. mice's D3 differs a little."


def test_job(test: Test) -> Job:
    fit = test.fit
    contrasts = _hypothesis(fit, test.terms)
    why_not = ""
    if test.averaged_over and not _one_equation(fit):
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


def _one_equation(fit: Estimates) -> bool:
    return isinstance(fit, Fit) and len(fit.terms) == len(fit.sample.matrix.parameters)


def _hypothesis(fit: Estimates, names: Sequence[str]) -> Code:
    """R finds the coefficients of a term itself; a single coefficient goes by its position."""
    terms = []
    if isinstance(fit, Fit) and _one_equation(fit):
        terms = list(map(term_label, fit.regression.formula.terms))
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
    fit = tests[0].fit
    kind = kind_of(tests[0].fit)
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
    t = test.k * (fit.m - 1)
    size = float(np.min(fit.complete_df))
    return t > 4 and size * (1 - 2 / (size + 3)) > 4 * (1 + test.riv * t / (t - 2))
