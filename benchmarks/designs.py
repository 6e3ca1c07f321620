"""Ordinary studies on which imputation goes wrong easily. All are missing at random.

Each design takes a generator and a number of rows, and returns a Study.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, ndtri
from scipy.stats import rankdata


class Study(NamedTuple):
    complete: pd.DataFrame
    observed: pd.DataFrame
    formula: str
    term: str
    family: str | None = None
    truth: float | None = None
    """If not given, the coefficient in a very large complete sample."""
    kind: str = "flat"
    """flat; long, with the columns id and visit; or analyze."""


def lost(rng, driver, rate, strength):
    """`rate` of the rows; the log odds rise by `strength` per SD of the driver's normal score."""
    score = strength * ndtri((rankdata(driver) - 0.5) / len(driver))
    intercept = brentq(lambda a: expit(a + score).mean() - rate, -20, 20)
    return rng.random(len(score)) < expit(intercept + score)


def study(rng, columns, deleted, driver, rate, strength, *analysis, **more):
    complete = pd.DataFrame(columns).astype(float)
    observed = complete.copy()
    for name in deleted.split():
        observed[name] = complete[name].mask(lost(rng, driver, rate, strength))
    return Study(complete, observed, *analysis, **more)


def normal_predictor(rng, n=500):
    z = rng.normal(size=n)
    x = 0.5 * z + 0.87 * rng.normal(size=n)
    y = x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.4, 1.5, "y ~ x + z", "x")


def normal_outcome(rng, n=500):
    x, z = rng.normal(size=(2, n))
    y = x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "y", x, 0.4, 1.5, "y ~ x + z", "x")


def weight_on_baseline_weight(rng, n=500):
    x, z = rng.normal(80, 15, n), rng.normal(size=n)
    y = x + 1.4 * rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "y", x, 0.35, 0.5, "y ~ x + z", "x")


def fifty_patients(rng, n=50):
    x, z = rng.normal(size=(2, n))
    y = x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "y", x, 0.3, 1, "y ~ x + z", "x", truth=1.0)


def skewed_predictor(rng, n=500):
    z = rng.normal(size=n)
    x = np.exp(0.4 * z + 0.6 * rng.normal(size=n))
    y = 0.5 * x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x")


def logged_predictor(rng, n=500):
    z = rng.normal(size=n)
    x = np.exp(1 + 0.3 * z + 1.1 * rng.normal(size=n))
    y = 120 + 4 * np.log(x) + 3 * z + 8 * rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", z, 0.4, 0.5, "y ~ log(x) + z", "log(x)")


def skewed_predictor_logistic(rng, n=500):
    z = rng.normal(size=n)
    x = np.exp(0.4 * z + 0.8 * rng.normal(size=n))
    y = rng.random(n) < expit(-1.5 + 0.6 * x + 0.5 * z)
    return study(rng, {"y": y, "x": x, "z": z}, "x", z + y, 0.35, 1, "y ~ x + z", "x", "binomial")


def mean_of_skewed(rng, n=500):
    x, z = rng.normal(size=(2, n))
    y = np.exp(0.6 * z + 0.5 * rng.normal(size=n))
    return study(rng, {"y": y, "x": x, "z": z}, "y", z, 0.35, 1, "y ~ 1", "(Intercept)")


def half_zeros(rng, n=500):
    z = rng.normal(size=n)
    x = (rng.random(n) < expit(0.5 * z)) * np.exp(1.5 + 0.3 * z + 0.8 * rng.normal(size=n))
    y = 120 + 4 * np.log1p(x) + 3 * z + 6 * rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 0.7, "y ~ log1p(x) + z", "log1p(x)")


def count_outcome(rng, n=500):
    x, z = rng.normal(size=(2, n))
    y = rng.poisson(np.exp(0.3 + 0.5 * x + 0.3 * z))
    return study(rng, {"y": y, "x": x, "z": z}, "y", x, 0.35, 1, "y ~ x + z", "x", "poisson")


def likert_predictor(rng, n=500):
    z = rng.normal(size=n)
    x = 1 + np.digitize(0.6 * z + 0.8 * rng.normal(size=n), [-1.2, -0.4, 0.4, 1.2])
    y = 0.5 * x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x")


def score_with_ceiling(rng, n=500):
    x, z = rng.normal(size=(2, n))
    y = np.minimum(30, np.round(27 + 2 * x + z + 2 * rng.normal(size=n)))
    return study(rng, {"y": y, "x": x, "z": z}, "y", -x, 0.35, 1, "y ~ 1", "(Intercept)")


def rare_exposure(rng, n=500):
    z = rng.normal(size=n)
    x = rng.random(n) < expit(-3.2 + 0.5 * z)
    y = x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.3, 1, "y ~ x + z", "x", truth=1.0)


def cox_strong_predictor(rng, n=500):
    z = rng.normal(size=n)
    x = 0.5 * z + 0.87 * rng.normal(size=n)
    death, censoring = rng.exponential(size=n) / np.exp(x + z), rng.exponential(2, n)
    columns = {"t": np.minimum(death, censoring), "d": death < censoring, "x": x, "z": z}
    return study(rng, columns, "x", z, 0.4, 1, "Surv(t, d) ~ x + z", "x", truth=1.0)


def fifty_auxiliaries(rng, n=200):
    extra = rng.normal(size=(n, 50)) + 0.5 * rng.normal(size=(n, 1))
    z = extra[:, 0]
    x = 0.5 * z + rng.normal(size=n)
    y = 0.6 * x + 0.5 * z + rng.normal(size=n)
    columns = {"y": y, "x": x, "z": z} | {f"a{j}": extra[:, j] for j in range(1, 50)}
    return study(rng, columns, "x", y, 0.35, 1, "y ~ x + z", "x", truth=0.6)


def several_incomplete(rng, n=500):
    z = rng.normal(size=n)
    x = np.exp(0.4 * z + 0.6 * rng.normal(size=n))
    b = rng.random(n) < expit(0.5 * z + 0.4 * x - 0.5)
    k = rng.poisson(np.exp(0.5 + 0.3 * z))
    y = 0.6 * x + 0.5 * b + 0.2 * k + 0.5 * z + rng.normal(size=n)
    columns = {"y": y, "x": x, "b": b, "k": k, "z": z}
    return study(rng, columns, "x b k", y, 0.25, 1, "y ~ x + b + k + z", "x", truth=0.6)


def several_incomplete_cox(rng, n=500):
    z = rng.normal(size=n)
    x = rng.gamma(3, np.exp(0.3 * z) / 3)
    b = rng.random(n) < expit(0.5 * z + 0.5 * x - 0.5)
    death = rng.weibull(1.5, n) * np.exp(-(0.8 * x + 0.7 * b + 0.5 * z - 1) / 1.5)
    censoring = rng.uniform(0, 3, n)
    columns = {"t": np.minimum(death, censoring), "d": death < censoring, "x": x, "b": b, "z": z}
    return study(rng, columns, "x b", z, 0.3, 1, "Surv(t, d) ~ x + b + z", "x", truth=0.8)


def useful_auxiliary(rng, n=500):
    """It tracks both the predictor and the outcome, and is why values are missing."""
    z = rng.normal(size=n)
    x = 0.5 * z + 0.87 * rng.normal(size=n)
    y = rng.random(n) < expit(-0.5 + x + 0.5 * z)
    a = x + 0.7 * y + 0.6 * rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z, "a": a}, "x", a, 0.4, 1, "y ~ x + z", "x", truth=1.0)


def curved_covariates(rng, n=500):
    z = rng.normal(size=n)
    x = 2 * np.hypot(1, z) + 0.3 * z + 0.7 * rng.normal(size=n)
    y = 0.7 * x + 0.5 * z + rng.normal(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x", truth=0.7)


def ordinal_by_level(rng, n=500):
    z = rng.normal(size=n)
    codes = np.digitize(0.7 * z + rng.logistic(size=n), [-0.7, 0.7])
    y = 0.4 * codes + 0.5 * z + rng.normal(size=n)
    case = study(
        rng, {"y": y, "x": codes, "z": z}, "x", y, 0.3, 0.7, "y ~ x + z", "x[1]", truth=0.4
    )
    ordered = {"x": pd.CategoricalDtype([0.0, 1.0, 2.0], ordered=True)}
    return case._replace(observed=case.observed.astype(ordered))


def interaction(rng, n=500):
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    y = rng.random(n) < expit(0.5 * z + 0.5 * x + 0.7 * x * z)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y + z, 0.3, 0.7, "y ~ x * z", "x:z", truth=0.7)


def predictor_of_counts(rng, n=500):
    z = rng.normal(size=n)
    x = rng.uniform(-1.5, 1.5, n) + 0.3 * z
    y = rng.poisson(np.exp(0.3 + 0.6 * x + 0.3 * z))
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x", "poisson", 0.6)


def heavy_tailed_errors(rng, n=500):
    z = rng.normal(size=n)
    x = 0.5 * z + rng.gamma(4, 0.5, n)
    y = x + 0.5 * z + rng.standard_t(3, n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x", truth=1.0)


def skewed_errors(rng, n=500):
    z = rng.normal(size=n)
    x = 0.5 * z + 0.87 * rng.normal(size=n)
    y = x + 0.5 * z + 1.2 * rng.exponential(size=n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x", truth=1.0)


def tight_fit(rng, n=500):
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    y = x + 0.5 * z + 0.2 * rng.standard_t(5, n)
    return study(rng, {"y": y, "x": x, "z": z}, "x", y, 0.35, 1, "y ~ x + z", "x", truth=1.0)


def _trial(rng, n, score):
    """Four visits. Those whose last score was high drop out more: 40% by the end."""
    arm, level = np.arange(n) % 2, rng.normal(size=(n, 1))
    latent = 0.8 * level + 0.6 * rng.normal(size=(n, 4)) - 0.15 * np.outer(arm, np.arange(4))
    scores, gone = score(latent), np.zeros((n, 4), bool)
    for visit in (1, 2, 3):
        leaving = rng.random(n) < expit(-1.8 + 0.8 * _normal_score(scores[:, visit - 1], score))
        gone[:, visit] = gone[:, visit - 1] | leaving
    complete = pd.DataFrame(
        {"id": np.arange(n).repeat(4), "visit": np.tile(np.arange(4), n), "arm": arm.repeat(4)}
    ).assign(y=scores.ravel())
    observed = complete.assign(y=complete.y.mask(gone.ravel()))
    return Study(complete, observed, "y ~ arm * factor(visit)", "factor(visit)[3]", kind="long")


def _normal_score(scores, score):
    grid = np.linspace(-4, 4, 801)
    return grid[np.searchsorted(score(grid), scores).clip(max=800)].clip(-2.5, 2.5)


def skewed_repeated(rng, n=300):
    return _trial(rng, n, lambda latent: np.round(5 * np.exp(0.7 * latent), 1))


def bounded_repeated(rng, n=300):
    return _trial(rng, n, lambda latent: np.round(7 + 2.5 * latent).clip(0, 10))


def whole_analysis(rng, n=500):
    """`analyze` chooses its own headline. Three candidates are noise; the rest are kept."""
    z, *noise = rng.normal(size=(4, n))
    x = np.exp(0.3 * z + 0.6 * rng.normal(size=n))
    w = 0.4 * z + rng.normal(size=n)
    y = 0.6 * x + 0.5 * z + 0.4 * w + rng.normal(size=n)
    columns = {"y": y, "x": x, "z": z, "w": w} | {f"c{j}": column for j, column in enumerate(noise)}
    analysis = {"truth": 0.6, "kind": "analyze"}
    return study(rng, columns, "x w", y, 0.25, 1, "y ~ x + z + w", "x", **analysis)


def few_missing_analysis(rng, n=1500):
    """Under the 5% that may be ignored, but lost for a reason: complete cases are biased."""
    z, noise = rng.normal(size=(2, n))
    x = 0.3 * z + rng.normal(size=n)
    y = 0.6 * x + 0.5 * z + rng.normal(size=n)
    analysis = {"truth": 0.6, "kind": "analyze"}
    return study(
        rng, {"y": y, "x": x, "z": z, "c": noise}, "x", y, 0.04, 2, "y ~ x + z", "x", **analysis
    )


DESIGNS = {
    design.__name__: design
    for design in (
        normal_predictor,
        normal_outcome,
        weight_on_baseline_weight,
        fifty_patients,
        skewed_predictor,
        logged_predictor,
        skewed_predictor_logistic,
        mean_of_skewed,
        half_zeros,
        count_outcome,
        likert_predictor,
        score_with_ceiling,
        rare_exposure,
        cox_strong_predictor,
        fifty_auxiliaries,
        several_incomplete,
        several_incomplete_cox,
        useful_auxiliary,
        curved_covariates,
        ordinal_by_level,
        interaction,
        predictor_of_counts,
        heavy_tailed_errors,
        skewed_errors,
        tight_fit,
        skewed_repeated,
        bounded_repeated,
        whole_analysis,
        few_missing_analysis,
    )
}
