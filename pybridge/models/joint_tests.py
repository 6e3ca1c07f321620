"""Joint tests of a fit's terms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.data.declarations import as_names
from pybridge.errors import ModelError, require_known
from pybridge.formula.formula import Term, columns_of, term_label
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import orthonormal
from pybridge.results import Result
from pybridge.text import listed

if TYPE_CHECKING:
    from pybridge.models.estimates import Estimates
    from pybridge.models.fit import Fit


class Hypothesis(NamedTuple):
    terms: tuple[str, ...]
    contrasts: Array
    """(k, coefficients), each of which is zero under the hypothesis."""
    averaged_over: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Test(Result):
    """A joint test, referred to F(k, df).

    >>> pb.fit("delirium ~ charlson", pb.demo_cohort()).test("charlson").method
    'Wald'
    """

    fit: Estimates
    terms: tuple[str, ...]
    averaged_over: tuple[str, ...]
    """Their partners in interactions."""
    method: str
    statistic: float
    k: int
    df: float
    p_value: float
    riv: float

    def heading(self) -> str:
        text = f"{self.method} test of {listed(self.terms, quote='')}"
        if self.averaged_over:
            text += f", averaged over {listed(self.averaged_over, quote='')} (Type III)"
        return text

    def summary(self) -> dict[str, Any]:
        keys = ("method", "statistic", "k", "df", "p_value", "riv")
        return {"terms": ", ".join(self.terms)} | {key: getattr(self, key) for key in keys}

    def details(self) -> dict[str, Any]:
        return {"averaged_over": self.averaged_over}

    def tidy(self) -> pd.DataFrame:
        return self.glance()


def joint_test(fit: Estimates, asked: str | Iterable[str], method: str) -> Test:
    require_known(method, ("D1", "D2", "D3"), "test")
    names = dict.fromkeys(term for name in as_names(asked) for term in _meant(fit, name))
    hypothesis = fit.hypothesis(list(names))
    if method == "D3":
        found = fit.likelihood_ratio(hypothesis)
    else:
        found = fit.wald_of(hypothesis.contrasts, by_statistics=method == "D2" and fit.m > 1)
    on_one_data_set = "Likelihood-ratio" if method == "D3" else "Wald"
    return Test(
        fit=fit,
        terms=hypothesis.terms,
        averaged_over=hypothesis.averaged_over,
        method=method if fit.pooled else on_one_data_set,
        statistic=found.statistic,
        k=found.k,
        df=found.df,
        p_value=found.p_value,
        riv=found.riv,
        **fit.origin,
    )


def _meant(fit: Estimates, name: str) -> list[str]:
    """A column stands for the terms made of it alone, such as x and I(x^2); or else for all its."""
    columns = {term_label(p.term): columns_of(p.term) for p in fit.parameters if p.term}
    alone = [label for label, names in columns.items() if names == [name]]
    typed_without_spaces = [label for label in columns if label.replace(", ", ",") == name]
    with_others = [label for label, names in columns.items() if name in names]
    labels = alone or typed_without_spaces or with_others
    return [label for label in labels if fit.has_estimates(label)] or [name]


def type_three(fit: Fit, names: Sequence[str]) -> Hypothesis:
    """A term's own coefficients would test it only where its partners in interactions are zero.

    So it is averaged over them: equally over a factor's levels, and at a number's mean.
    """
    chosen = fit.positions(names)
    contrasts = np.eye(len(fit.terms))
    partners: dict[str, None] = {}
    terms = fit.regression.formula.terms
    tested = [term for term in terms if term_label(term) in names]
    for term, larger in product(tested, terms):
        if set(term) < set(larger) and larger not in tested:
            shares = _shares(fit.sample, term, larger)
            rows = fit.groups[term_label(term)]
            equations = np.eye(len(rows) // len(shares))  # several in a multinomial model
            contrasts[np.ix_(rows, fit.groups[term_label(larger)])] = np.kron(equations, shares)
            partners |= dict.fromkeys(v.label for v in larger if v not in term)
    if partners and not fit.can_estimate(contrasts[chosen]).all():
        raise ModelError(
            f"{listed(names)} cannot be averaged over {listed(partners)}: some combination of "
            "their levels has no rows. Test it together with its interactions."
        )
    return Hypothesis(tuple(names), contrasts[chosen] * fit.estimable, tuple(partners))


def _shares(sample: Sample, term: Term, larger: Term) -> Array:
    """What each coefficient of `larger` adds to each of `term`, with its partners averaged."""
    matrix = sample.matrix
    draws = range(1)
    used = np.isin(sample.rows, sample.used(draws))
    actual = sample.lookup(draws)

    def lookup(name: str) -> Array:
        return actual(name)[:, used]

    x = matrix.build(lookup, 1, used.sum(), averaged=set(larger) - set(term))[0]
    own = matrix.spans[term]
    below = [matrix.spans[t] for t in matrix.formula.terms if set(t) < set(term)]
    margins = np.vstack([np.ones(used.sum()), *(x[span] for span in below)])
    if np.linalg.matrix_rank(np.vstack([x[own], margins])) == np.linalg.matrix_rank(x[own]):
        margins = margins[:0]  # The term has a column for every level, and needs none.
    basis = orthonormal(np.vstack([margins, x[own]])[None])
    slopes = np.zeros((len(margins) + len(own), len(matrix.spans[larger])))
    along = basis.z[0] @ x[matrix.spans[larger]].T / used.sum()
    slopes[basis.kept] = basis.to_coefficients @ along
    return slopes[len(margins) :]
