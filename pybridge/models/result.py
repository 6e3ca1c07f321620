"""One result for every model: estimates and covariances from m data sets, m being 1 or more."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pybridge.errors import DataError, ModelError, require_known
from pybridge.formula.matrix import INTERCEPT
from pybridge.imputation.diagnostics import imputations_needed
from pybridge.models.weights import KINDS
from pybridge.numerics.linalg import Array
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
from pybridge.text import counted, number, p_text, text_table

if TYPE_CHECKING:
    from pybridge.models.checks import FitChecks
    from pybridge.models.joint_tests import Test
    from pybridge.models.repeated import Repeated
    from pybridge.models.sample import Sample


class Estimand:
    """What was asked of a fit, in terms from which R can work it out again."""


@dataclass(frozen=True)
class Contrasts(Estimand):
    weights: tuple[Mapping[str, float], ...]
    """For each contrast, the weight of each coefficient."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(Result):
    title: str
    terms: tuple[str, ...]
    estimates: Array
    """(m, terms); NaN for a term that is not estimable."""
    covariances: Array
    complete_df: float | Array
    """The degrees of freedom that complete data would give; infinite for a z test."""
    n: int | None = None
    pooled: bool = False
    formula: str | None = None
    family: str | None = None
    ratio: str | None = None
    """What exp(estimate) is called, where it has a meaning."""
    firth: bool = False
    robust: str | None = None
    groups: Mapping[str, range] = field(default_factory=dict)
    """The coefficients of each term of the formula."""
    figures: Mapping[str, Any] = field(default_factory=dict)
    model: Repeated | None = None
    components: Mapping[str, float] = field(default_factory=dict)
    """Of a repeated-measures model: SDs and correlations, averaged over any imputations."""
    covariance_errors: Array | None = None
    """What Satterthwaite's df of a contrast needs."""
    sample: Sample | None = None
    additions: tuple[Result, ...] = ()
    """Tests, contrasts and marginal effects to be shown with this fit."""
    basis: Fit | None = None
    estimand: Estimand | None = None
    """For differences, contrasts and effects: the fit that they come from, and what was asked."""

    @classmethod
    def of(cls, fit: Fit, **changes: Any) -> Self:
        """A plain fit, as this kind."""
        return cls(**{part.name: getattr(fit, part.name) for part in fields(Fit)} | changes)

    @property
    def m(self) -> int:
        return len(self.estimates)

    @cached_property
    def combined(self) -> Pooled:
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)
        return pool_scalars(self.estimates, variances, self.complete_df)

    @property
    def coefficients(self) -> pd.Series:
        return pd.Series(self.combined.estimate, index=self.terms, name="estimate")

    @property
    def references(self) -> dict[str, str]:
        """The level with which each factor's others are compared."""
        references = self.sample.matrix.references if self.sample else {}
        return {factor.label: factor.levels[level] for factor, level in references.items()}

    def comparable(self, references: Mapping[str, str]) -> pd.DataFrame:
        """The rows of `tidy` that mean what they would under these reference levels."""
        moved = [f for f, level in self.references.items() if references.get(f, level) != level]
        lost = [
            j
            for label, span in self.groups.items()
            if set(moved) & {label, *label.split(":")}
            for j in span
        ]
        table = self.tidy().drop(lost)
        return table[table["term"] != INTERCEPT] if lost else table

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
        both, scale = self.combined, np.exp if exponentiate else np.asarray
        df = np.where(np.isnan(both.estimate), np.nan, both.df)
        margin = critical_t(df, 1 - level) * both.std_error
        with np.errstate(all="ignore"):
            statistic = both.estimate / both.std_error
            columns = {
                "term": self.terms,
                "estimate": scale(both.estimate),
                "std_error": both.std_error,
                "statistic": statistic,
                "df": df,
                "p_value": two_sided_p(statistic, df),
                "conf_low": scale(both.estimate - margin),
                "conf_high": scale(both.estimate + margin),
            }
        pooled = {"riv": both.riv, "fmi": both.fmi, "mc_error": both.mc_error}
        return columns | (pooled if self.pooled else {})

    def test(self, terms: str | Iterable[str], *, method: str = "D1") -> Test:
        """Test that these terms or columns of the formula, or single coefficients, have no effect.

        A column stands for its own terms: "age" for age and I(age^2). A term inside an interaction
        is averaged over its partners (Type III), unless that interaction is tested too.
        D1 pools the estimates, D2 the Wald statistics and D3 the likelihood ratios, as in mice.
        On a single data set D1 and D2 are the Wald test, and D3 is the likelihood-ratio test.
        """
        from pybridge.models.joint_tests import joint_test

        return joint_test(self, terms, str(method).upper())

    def contrast(self, weights: Mapping[str, Any]) -> Fit:
        """A linear combination {term: weight}, or several: {label: {term: weight}}."""
        several = all(isinstance(value, Mapping) for value in weights.values())
        label = "" if several else " ".join(f"{w:+g}*{t}" for t, w in weights.items()).lstrip("+")
        wanted = weights if several else {label: weights}
        matrix = np.zeros((len(wanted), len(self.terms)))
        for row, combination in zip(matrix, wanted.values(), strict=True):
            for term, weight in combination.items():
                require_known(term, self.terms, "coefficient")
                row[self.positions([term])] = weight
        values = np.nan_to_num(self.estimates) @ matrix.T
        estimand = Contrasts(tuple(map(dict, wanted.values())))
        return self.derive(
            "Linear contrasts", tuple(wanted), values, matrix, ratio=self.ratio, estimand=estimand
        )

    def predict(
        self, data: pd.DataFrame, *, scale: str = "response", level: float = 0.95
    ) -> pd.DataFrame:
        """The mean for each row, with its confidence interval. Pooling is on the link scale."""
        from pybridge.models.prediction import predict

        return predict(self, data, scale, level)

    def effects(self, column: str, *, scale: str = "difference") -> Fit:
        """Average marginal effects of a column, as a "difference" or a "ratio" of mean outcomes.

        Each level is compared with the first; a continuous column gives the average slope.
        """
        from pybridge.models.prediction import marginal_effects

        return marginal_effects(self, column, scale)

    def checks(self) -> FitChecks:
        """Residuals, influence, variance inflation, discrimination and calibration."""
        from pybridge.models.checks import check_fit

        return check_fit(self)

    def differences(self, arm: str, *, reference: object = None) -> Fit:
        """In a repeated-measures model, each arm less the reference arm at every visit.

        That is by default the model's reference level. Covariates are averaged over all subjects.
        """
        from pybridge.models.arms import arm_differences

        return arm_differences(self, arm, reference)

    @property
    def weight_kind(self) -> str | None:
        """What the user's weights were taken for: "sampling", "frequency" or "precision"."""
        return self.sample.regression.weight_kind if self.sample else None

    def has_estimates(self, term: str) -> bool:
        return not np.isnan(self.estimates[0, self.groups[term]]).all()

    @property
    def slopes(self) -> tuple[str, ...]:
        """The estimable effects: no intercept or threshold."""
        inside = {j for span in self.groups.values() for j in span}
        return tuple(
            term
            for j, term in enumerate(self.terms)
            if not np.isnan(self.estimates[0, j])
            and (j in inside if self.formula else term not in (INTERCEPT, "Intercept", "const"))
        )

    def positions(self, names: Iterable[str]) -> Array:
        """The estimable coefficients behind these terms."""
        found: list[int] = []
        for name in names:
            require_known(name, [*self.groups, *self.terms], "term")
            span = self.groups[name] if name in self.groups else [self.terms.index(name)]
            if not (estimable := [j for j in span if not np.isnan(self.estimates[0, j])]):
                raise ModelError(f"'{name}' is not estimable in this model.")
            found += estimable
        return np.unique(found)

    def wald(self, chosen: Array) -> FTest:
        """The test that these coefficients are zero."""
        return self.wald_of(np.eye(len(self.terms))[chosen])

    def wald_of(self, contrasts: Array, *, by_statistics: bool = False) -> FTest:
        used = np.flatnonzero(contrasts.any(axis=0))
        weights, k = contrasts[:, used], len(contrasts)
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

    def derive(
        self,
        title: str,
        terms: tuple[str, ...],
        values: Array,
        gradient: Array,
        *,
        ratio: str | None = None,
        estimand: Estimand | None = None,
    ) -> Fit:
        """Functions of the coefficients, with the delta method's covariance."""
        return Fit(
            title=f"{title} from {self.formula}" if self.formula else title,
            terms=terms,
            estimates=values,
            covariances=gradient @ np.nan_to_num(self.covariances) @ gradient.mT,
            complete_df=self.df_of(gradient if gradient.ndim == 2 else gradient[0]),
            n=self.n,
            pooled=self.pooled,
            ratio=ratio,
            firth=self.firth,
            basis=self,
            estimand=estimand,
            notices=self.notices,
            **self.origin,
        )

    def summary(self) -> dict[str, Any]:
        """For a pooled fit this holds the header of Stata's `mi estimate`."""
        found: dict[str, Any] = {
            "model": self.title,
            "formula": self.formula,
            "family": self.family,
            "n": self.n,
        }
        found |= {"firth": self.firth, "robust": self.robust, "weights": self.weight_kind}
        found |= self.figures
        estimable = np.flatnonzero(~np.isnan(self.estimates[0]))
        if self.slopes:
            model = self.wald(np.array([self.terms.index(term) for term in self.slopes]))
            found |= {
                "f_statistic": model.statistic,
                "f_df1": model.k,
                "f_df2": model.df,
                "f_p_value": model.p_value,
            }
        if self.pooled:
            df, fmi = self.combined.df[estimable], float(np.nan_to_num(self.combined.fmi).max())
            found |= {
                "m": self.m,
                "average_rvi": self.wald(estimable).riv,
                "largest_fmi": fmi,
                "m_needed": imputations_needed(fmi),
                "complete_df": float(np.min(self.complete_df)),
                "df_min": df.min(),
                "df_average": df.mean(),
                "df_max": df.max(),
            }
        return found

    def details(self) -> dict[str, Any]:
        return {
            "coefficients": self.tidy(),
            "references": self.references,
            "components": self.components,
            "additions": self.additions,
        }

    def text(self) -> str:
        components = pd.DataFrame(self.components.items(), columns=["component", "estimate"])
        parts = [super().text(), text_table(components), *(part.text() for part in self.additions)]
        return "\n\n".join(filter(None, parts))

    def heading(self) -> str:
        facts, found = [f"{self.n:,} rows"] if self.n else [], self.summary()
        facts += [f"{found['subjects']:,} subjects"] if "subjects" in found else []
        facts += [f"pooled over {counted(self.m, 'imputation')}"] * self.pooled
        facts += ["Firth's penalty"] * self.firth + [f"robust ({self.robust}) errors"] * bool(
            self.robust
        )
        lines = [": ".join(filter(None, [self.title, self.formula])), ", ".join(facts)]
        if "r_squared" in found:
            lines[-1] += f", R-squared {number(found['r_squared'])}"
        if self.weight_kind:
            lines.append(f"Weights are taken as {KINDS[self.weight_kind]}")
            if self.weight_kind != "sampling" and not self.robust:
                lines[-1] += " (for sampling weights, ask for robust errors)"
        if self.formula and "f_statistic" in found and self.covariance_errors is None:
            lines.append(
                f"Model F({found['f_df1']}, {number(found['f_df2'], 4)}) = "
                f"{number(found['f_statistic'])}, {p_text(found['f_p_value'], 'p')}"
            )
        if self.pooled and self.formula:
            lines.append(
                f"Average RVI {number(found['average_rvi'])}; df {number(found['df_min'])} to "
                f"{number(found['df_max'])}; m = {found['m_needed']} would give stable standard "
                "errors"
            )
        return "\n".join(filter(None, lines))

    def shown(self) -> pd.DataFrame:
        table = self.tidy()[
            [
                "term",
                "estimate",
                "std_error",
                "conf_low",
                "conf_high",
                "p_value",
                *["df"] * (np.ndim(self.complete_df) > 0),
                *["fmi"] * self.pooled,
            ]
        ]
        if self.ratio:
            ratios = self.tidy(exponentiate=True)["estimate"].where(table["term"].isin(self.slopes))
            table[self.ratio.replace(" ", "_")] = ratios
        return table
