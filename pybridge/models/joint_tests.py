"""Joint tests of a fit's terms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import as_names
from pybridge.errors import ModelError, require_known
from pybridge.formula.formula import Formula, Term, term_label
from pybridge.models.estimation import estimable
from pybridge.models.likelihood_ratio import pooled_likelihood_ratio
from pybridge.models.result import Fit
from pybridge.models.sample import Sample
from pybridge.numerics.linalg import Array
from pybridge.numerics.regression import orthonormal
from pybridge.results import Result
from pybridge.text import listed


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Test(Result):
    """A joint test, referred to F(k, df)."""

    fit: Fit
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


def joint_test(fit: Fit, asked: str | Iterable[str], method: str) -> Test:
    require_known(method, ("D1", "D2", "D3"), "test")
    names = tuple(dict.fromkeys(term for name in as_names(asked) for term in _meant(fit, name)))
    contrasts, partners = _hypothesis(fit, names)
    if method == "D3":
        found = pooled_likelihood_ratio(fit, contrasts, fit.positions(names))
    else:
        found = fit.wald_of(contrasts, by_statistics=method == "D2" and fit.m > 1)
    on_one_data_set = "Likelihood-ratio" if method == "D3" else "Wald"
    return Test(
        fit=fit,
        terms=names,
        averaged_over=partners,
        method=method if fit.pooled else on_one_data_set,
        statistic=found.statistic,
        k=found.k,
        df=found.df,
        p_value=found.p_value,
        riv=found.riv,
        **fit.origin,
    )


def _meant(fit: Fit, name: str) -> list[str]:
    """A column stands for the terms made of it alone, such as x and I(x^2); or else for all its."""
    terms = fit.sample.regression.formula.terms if fit.sample else ()
    columns = {term_label(term): Formula((), (term,)).predictors for term in terms}
    alone = [label for label, names in columns.items() if names == [name]]
    alone = alone or [label for label in columns if label.replace(", ", ",") == name]
    labels = alone or [label for label, names in columns.items() if name in names]
    return [label for label in labels if fit.has_estimates(label)] or [name]


def _hypothesis(fit: Fit, names: tuple[str, ...]) -> tuple[Array, tuple[str, ...]]:
    """The contrasts (k, coefficients) that are tested, and the variables they are averaged over.

    Its own coefficients would test a term only where its partners in interactions are zero. So it
    is averaged over them (Type III): equally over a factor's levels, and at a number's mean.
    """
    chosen, sample = fit.positions(names), fit.sample
    contrasts = np.eye(len(fit.terms))
    partners: dict[str, None] = {}
    terms = sample.regression.formula.terms if sample else ()
    untested = [term for term in terms if term_label(term) not in names]
    for term in (term for term in terms if term not in untested):
        larger = [other for other in untested if set(term) < set(other)]
        for other in larger:
            assert sample is not None
            shares = _shares(sample, term, other)
            rows, columns = (list(fit.groups[term_label(one)]) for one in (term, other))
            equations = np.eye(len(rows) // len(shares))  # several in a multinomial model
            contrasts[np.ix_(rows, columns)] = np.kron(equations, shares)
            partners |= dict.fromkeys(v.label for v in other if v not in term)
    if partners and not estimable(fit, contrasts[chosen]).all():
        raise ModelError(
            f"{listed(names)} cannot be averaged over {listed(partners)}: some combination of "
            "their levels has no rows. Test it together with its interactions."
        )
    return contrasts[chosen] * ~np.isnan(fit.estimates[0]), tuple(partners)


def _shares(sample: Sample, term: Term, larger: Term) -> Array:
    """What each coefficient of `larger` adds to each of `term`, with its partners averaged."""
    design, draws = sample.matrix, range(1)
    used = np.isin(sample.rows, sample.used(draws))
    actual = sample.lookup(draws)

    def lookup(name: str) -> Array:
        return actual(name)[:, used]

    x = design.build(lookup, 1, used.sum(), averaged=set(larger) - set(term))[0]
    own = design.spans[term_label(term)]
    below = [design.spans[term_label(t)] for t in design.formula.terms if set(t) < set(term)]
    margins = np.vstack([np.ones(used.sum()), *(x[span] for span in below)])
    if np.linalg.matrix_rank(np.vstack([x[own], margins])) == np.linalg.matrix_rank(x[own]):
        margins = margins[:0]  # The term has a column for every level, and needs none.
    basis = orthonormal(np.vstack([margins, x[own]])[None])
    slopes = np.zeros((len(margins) + len(own), len(design.spans[term_label(larger)])))
    along = basis.z[0] @ x[design.spans[term_label(larger)]].T / used.sum()
    slopes[basis.kept] = basis.to_coefficients @ along
    return slopes[len(margins) :]
