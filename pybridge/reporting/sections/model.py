"""The model that was fitted, in sentences for the methods paragraph."""

from __future__ import annotations

from collections.abc import Iterator

from pybridge.models.fit import Fit
from pybridge.models.repeated import GEE, MMRM
from pybridge.numerics.families import BINOMIAL
from pybridge.reporting.references import Citations
from pybridge.reporting.wording import Names, lower_first, series

_SURNAMES = ("Cox", "Poisson")


def model_methods(fit: Fit, names: Names, cite: Citations) -> Iterator[str]:
    yield f"The model was {fit.formula}, fitted by {_estimator(fit, cite)}."
    if fit.weight_kind and (weights := fit.regression.weights):
        column = names.column(weights.label)
        yield f"Rows were weighted by {column}, taken as {fit.weight_kind} weights."
    yield from coefficient_methods(fit, names, cite)


def _estimator(fit: Fit, cite: Citations) -> str:
    model = fit.model
    if model is None:
        errors = f" with robust ({fit.robust}) standard errors" if fit.robust else ""
        return kind_of_regression(fit) + errors
    if isinstance(model, GEE):
        return (
            f"generalised estimating equations {cite('liang')} ({fit.family} family, "
            f"{model.correlation} working correlation) with robust standard errors"
        )
    likelihood = "restricted maximum likelihood" if model.reml else "maximum likelihood"
    if isinstance(model, MMRM):
        return (
            f"a mixed model for repeated measures with {model.covariance.replace('_', ' ')} "
            f"covariance ({likelihood}, Satterthwaite degrees of freedom)"
        )
    if fit.regression.family is BINOMIAL:
        return (
            "logistic regression with a random intercept for each subject, by adaptive quadrature"
        )
    return (
        f"a linear mixed model {cite('laird')} with random effects {model.random} for each "
        f"subject ({likelihood})"
    )


def kind_of_regression(fit: Fit) -> str:
    title = fit.regression.family.title
    return title if title.startswith(_SURNAMES) else lower_first(title)


def coefficient_methods(fit: Fit, names: Names, cite: Citations) -> Iterator[str]:
    if fit.firth:
        yield f"Firth's penalty {cite('firth')} was applied."
    if levels := [f"{level} for {names.term(name)}" for name, level in fit.references.items()]:
        yield f"Reference levels were {series(levels)}."
    if len(fit.slopes) > len(levels):
        yield "Effects of numeric variables are per unit."


def pooling_methods(cite: Citations) -> str:
    return (
        f"Estimates were combined by Rubin's rules {cite('rubin')} with Barnard–Rubin degrees of "
        f"freedom {cite('barnard')}."
    )
