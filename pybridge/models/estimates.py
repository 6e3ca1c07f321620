"""Estimates and covariances from m data sets, m being 1 or more, and the inference on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pybridge.errors import DataError, ModelError, distinct, require_known
from pybridge.formula.formula import term_label
from pybridge.formula.parameters import Parameter, Role
from pybridge.imputation.diagnostics import imputations_needed
from pybridge.models.estimands.contrasts import Contrasts
from pybridge.models.estimands.estimand import Estimand
from pybridge.models.joint_tests import Hypothesis, Test, joint_test
from pybridge.models.likelihood_ratio import NEEDS_LIKELIHOOD
from pybridge.numerics.linalg import Array, spanning
from pybridge.numerics.rubin import (
    FTest,
    Pooled,
    between,
    d1,
    d2,
    joint_satterthwaite,
    pool_scalars,
    satterthwaite,
)
from pybridge.numerics.tails import critical_t, two_sided_p
from pybridge.results import Result
from pybridge.text import counted


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimates(Result):
    """Estimates with their covariance, pooled by Rubin's rules if there are several imputations.

    >>> pb.pool([1.1, 0.9, 1.2], [0.04, 0.05, 0.04]).tidy()["estimate"].round(2).tolist()
    [1.07]
    """

    title: str
    parameters: tuple[Parameter, ...]
    estimates: Array
    """(m, parameters); NaN for one that is not estimable."""
    covariances: Array
    complete_df: float | Array = np.inf
    """The degrees of freedom that complete data would give; infinite for a z test."""
    covariance_errors: Array | None = None
    """What Satterthwaite's df of a contrast needs."""
    n: int | None = None
    pooled: bool = False
    ratio: str | None = None
    """What exp(estimate) is called, where it has a meaning."""
    firth: bool = False

    @property
    def m(self) -> int:
        return len(self.estimates)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The estimates' names."""
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def estimable(self) -> Array:
        return ~np.isnan(self.estimates[0])

    @property
    def slopes(self) -> tuple[str, ...]:
        """The estimable effects: no intercept, threshold or dispersion."""
        known = compress(self.parameters, self.estimable)
        return tuple(parameter.name for parameter in known if parameter.role is Role.SLOPE)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The positions of the coefficients of each term of the formula."""
        groups: dict[str, list[int]] = {}
        for j, parameter in enumerate(self.parameters):
            if parameter.term:
                groups.setdefault(term_label(parameter.term), []).append(j)
        return groups

    @property
    def references(self) -> dict[str, str]:
        """The level with which each factor's others are compared."""
        return {}

    @property
    def residual_df(self) -> float:
        """The complete-data df, should this be one of several results that are pooled."""
        if self.n and np.isinf(self.complete_df).all():
            return float(self.n - self.estimable.sum())
        return float(np.min(self.complete_df))

    @cached_property
    def combined(self) -> Pooled:
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)
        return pool_scalars(self.estimates, variances, self.complete_df)

    @property
    def coefficients(self) -> pd.Series:
        return pd.Series(self.combined.estimate, index=self.terms, name="estimate")

    @property
    def covariance(self) -> pd.DataFrame:
        """Rubin's total covariance, for a pooled fit."""
        total = self.covariances.mean(axis=0) + (1 + 1 / self.m) * between(self.estimates)
        return pd.DataFrame(total, index=self.terms, columns=self.terms)

    def tidy(self, *, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Wald inference. `exponentiate` turns the estimate and interval into ratios."""
        return pd.DataFrame(self.inference(exponentiate, level))

    def inference(self, exponentiate: bool = False, level: float = 0.95) -> dict[str, Any]:
        """The columns of `tidy`."""
        if not 0 < level < 1:
            raise DataError(f"The confidence level lies between 0 and 1, not at {level}.")
        combined = self.combined
        scale = np.exp if exponentiate else np.asarray
        df = np.where(np.isnan(combined.estimate), np.nan, combined.df)
        margin = critical_t(df, 1 - level) * combined.std_error
        with np.errstate(all="ignore"):
            statistic = combined.estimate / combined.std_error
            columns = {
                "term": self.terms,
                "estimate": scale(combined.estimate),
                "std_error": combined.std_error,
                "statistic": statistic,
                "df": df,
                "p_value": two_sided_p(statistic, df),
                "conf_low": scale(combined.estimate - margin),
                "conf_high": scale(combined.estimate + margin),
            }
        pooled = {"riv": combined.riv, "fmi": combined.fmi, "mc_error": combined.mc_error}
        return columns | (pooled if self.pooled else {})

    def test(self, terms: str | Iterable[str], *, method: str = "D1") -> Test:
        """Test that these terms or columns of the formula, or single coefficients, have no effect.

        A column stands for its own terms: "age" for age and I(age^2). A term inside an interaction
        is averaged over its partners (Type III), unless that interaction is tested too.
        D1 pools the estimates, D2 the Wald statistics and D3 the likelihood ratios, as in mice.
        On a single data set D1 and D2 are the Wald test, and D3 is the likelihood-ratio test.

        >>> pb.fit("delirium ~ charlson", pb.demo_cohort()).test("charlson").k
        2
        """
        return joint_test(self, terms, str(method).upper())

    def contrast(self, weights: Mapping[str, Any]) -> Derived:
        """A linear combination {term: weight}, or several: {label: {term: weight}}.

        >>> fit = pb.fit("delirium ~ charlson", pb.demo_cohort())
        >>> fit.contrast({"high": {"charlson[4 or more]": 1, "charlson[2-3]": -1}}).terms
        ('high',)
        """
        return self.derive(Contrasts(self, weights))

    def derive(self, estimand: Estimand) -> Derived:
        """Functions of the coefficients, with the delta method's covariance."""
        quantities = estimand.evaluate()
        gradient = np.stack([one.gradient for one in quantities.values()], axis=1)
        return Derived(
            title=self._title_of(estimand),
            parameters=tuple(map(Parameter, quantities)),
            estimates=np.stack([one.values for one in quantities.values()], axis=1),
            covariances=gradient @ np.nan_to_num(self.covariances) @ gradient.mT,
            complete_df=self.df_of(gradient[0]),
            n=self.n,
            pooled=self.pooled,
            ratio=estimand.ratio,
            firth=self.firth,
            basis=self,
            estimand=estimand,
            notices=distinct(self.notices, estimand.notices),
            **self.origin,
        )

    def _title_of(self, estimand: Estimand) -> str:
        return estimand.title

    def has_estimates(self, term: str) -> bool:
        return bool(self.estimable[self.groups.get(term, [])].any())

    def positions(self, names: Iterable[str]) -> Array:
        """The estimable coefficients behind these terms."""
        found: list[int] = []
        for name in names:
            require_known(name, [*self.groups, *self.terms], "term")
            span = self.groups.get(name) or [self.terms.index(name)]
            if not self.estimable[span].any():
                raise ModelError(f"'{name}' is not estimable in this model.")
            found += compress(span, self.estimable[span])
        return np.unique(found)

    def hypothesis(self, names: Sequence[str]) -> Hypothesis:
        """That the coefficients behind these terms are zero."""
        return Hypothesis(tuple(names), np.eye(len(self.terms))[self.positions(names)])

    def likelihood_ratio(self, hypothesis: Hypothesis) -> FTest:
        raise ModelError(NEEDS_LIKELIHOOD)

    def wald(self, chosen: Array) -> FTest:
        """The test that these coefficients are zero."""
        return self.wald_of(np.eye(len(self.terms))[chosen])

    def wald_of(self, contrasts: Array, *, by_statistics: bool = False) -> FTest:
        used = np.flatnonzero(contrasts.any(axis=0))
        weights = contrasts[:, used]
        k = len(contrasts)
        estimates = self.estimates[:, used] @ weights.T
        covariances = weights @ self.covariances[:, used[:, None], used] @ weights.T
        df = float(np.broadcast_to(self.complete_df, len(self.terms))[used].min())
        try:
            if self.covariance_errors is not None:
                df = joint_satterthwaite(contrasts, self.covariances[0], self.covariance_errors)
            if by_statistics:
                each = [
                    d1(q[None], u[None], df).statistic
                    for q, u in zip(estimates, covariances, strict=True)
                ]
                return d2(k * np.array(each), k)
            return d1(estimates, covariances, df)
        except np.linalg.LinAlgError:
            return FTest(np.nan, k, df)

    def df_of(self, contrasts: Array) -> float | Array:
        if self.covariance_errors is None:
            return float(np.min(self.complete_df))
        return satterthwaite(contrasts, self.covariances[0], self.covariance_errors)

    def summary(self) -> dict[str, Any]:
        """For a pooled fit this holds the header of Stata's `mi estimate`."""
        found = self._description()
        if self.slopes:
            model = self.wald(np.array([self.terms.index(term) for term in self.slopes]))
            found |= {"f_statistic": model.statistic, "f_df1": model.k, "f_df2": model.df}
            found["f_p_value"] = model.p_value
        if self.pooled:
            df = self.combined.df[self.estimable]
            fmi = float(np.nan_to_num(self.combined.fmi).max())
            found |= {
                "m": self.m,
                "average_rvi": self.wald(np.flatnonzero(self.estimable)).riv,
                "largest_fmi": fmi,
                "m_needed": imputations_needed(fmi),
                "complete_df": float(np.min(self.complete_df)),
                "df_min": df.min(),
                "df_average": df.mean(),
                "df_max": df.max(),
            }
        return found

    def _description(self) -> dict[str, Any]:
        """Every kind of estimates has these keys, which a fit fills in."""
        model = {"model": self.title, "formula": None, "family": None}
        return {**model, "n": self.n, "firth": self.firth, "robust": None, "weights": None}

    def details(self) -> dict[str, Any]:
        tables = {"coefficients": self.tidy(), "references": self.references}
        return {**tables, "components": {}, "additions": ()}

    def heading(self) -> str:
        return f"{self.title}\n{', '.join(self._facts())}".rstrip()

    def _facts(self, *counts: str) -> list[str]:
        facts = [f"{self.n:,} rows", *counts] if self.n else []
        if self.pooled:
            facts.append(f"pooled over {counted(self.m, 'imputation')}")
        if self.firth:
            facts.append("Firth's penalty")
        return facts

    def shown(self) -> pd.DataFrame:
        names = ["term", "estimate", "std_error", "conf_low", "conf_high", "p_value"]
        if np.ndim(self.complete_df):
            names.append("df")
        if self.pooled:
            names.append("fmi")
        table = self.tidy()[names]
        if self.ratio:
            ratios = self.tidy(exponentiate=True)["estimate"]
            table[self.ratio.replace(" ", "_")] = ratios.where(table["term"].isin(self.slopes))
        return table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Derived(Estimates):
    """Differences, effects or contrasts: the `estimand` that was asked of the `basis`.

    >>> pb.fit("delirium ~ male", pb.demo_cohort()).effects("male").terms
    ('male: 1 vs 0',)
    """

    basis: Estimates
    estimand: Estimand

    def wald_of(self, contrasts: Array, *, by_statistics: bool = False) -> FTest:
        """Some may follow from the others, as a linear trend's differences at four visits do."""
        covariance = contrasts @ np.nan_to_num(self.covariances.mean(axis=0)) @ contrasts.T
        return super().wald_of(contrasts[spanning(covariance)], by_statistics=by_statistics)


def side_by_side(*parts: Estimates) -> Estimates:
    """As one, without the data behind them or the covariances between them."""
    parameters = tuple(parameter for part in parts for parameter in part.parameters)
    first = parts[0]
    covariances = np.full((first.m, len(parameters), len(parameters)), np.nan)
    start = 0
    for part in parts:
        own = slice(start, start + len(part.terms))
        covariances[:, own, own] = part.covariances
        start = own.stop
    return Estimates(
        title=first.title,
        parameters=parameters,
        estimates=np.hstack([part.estimates for part in parts]),
        covariances=covariances,
        complete_df=np.hstack([np.broadcast_to(p.complete_df, len(p.terms)) for p in parts]),
        pooled=first.pooled,
        firth=first.firth,
        notices=first.notices,
    )


def stacked_tables(each: Sequence[Estimates]) -> pd.DataFrame:
    """Their `tidy` tables as one."""
    tables = [estimates.inference() for estimates in each]
    return pd.DataFrame({name: np.concatenate([t[name] for t in tables]) for name in tables[0]})
