"""Coverage of 95% intervals with known truth: each method by name, dropout, and not at random.

python -m benchmarks.coverage [--replicates 2000]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import pybridge as pb
from benchmarks.make_trial import TRUTH, trial
from benchmarks.not_at_random import NOT_AT_RANDOM

ROWS = 400


def _with_outcome(random, z, x, effect):
    """y = z/2 + effect + noise. About 30% of x goes missing, more often where y is high."""
    y = 0.5 * z + effect + random.normal(size=ROWS)
    lost = random.random(ROWS) < special.expit(0.7 * (y - y.mean()) / y.std() - 0.95)
    return pd.DataFrame({"y": y, "z": z, "x": pd.Series(x).mask(lost)})


def continuous(random):
    z = random.normal(size=ROWS)
    x = 0.5 * z + random.normal(size=ROWS)
    return _with_outcome(random, z, x, 0.5 * x), "y ~ x + z", {"x": 0.5, "z": 0.5}


def binary(random):
    z = random.normal(size=ROWS)
    x = (random.random(ROWS) < special.expit(0.7 * z)).astype(float)
    return _with_outcome(random, z, x, 0.8 * x), "y ~ x + z", {"x": 0.8, "z": 0.5}


def nominal(random):
    z = random.normal(size=ROWS)
    codes = (np.outer(z, [0, 0.6, -0.6]) + random.gumbel(size=(ROWS, 3))).argmax(axis=1)
    x = pd.Categorical.from_codes(codes, list("abc"))
    data = _with_outcome(random, z, x, np.array([0, -0.5, 0.7])[codes])
    return data, "y ~ x + z", {"x[b]": -0.5, "x[c]": 0.7, "z": 0.5}


def ordinal(random):
    z = random.normal(size=ROWS)
    codes = np.digitize(0.7 * z + random.logistic(size=ROWS), [-0.7, 0.7])
    x = pd.Categorical.from_codes(codes, list("abc"), ordered=True)
    data = _with_outcome(random, z, x, 0.4 * codes)
    return data, "y ~ as.numeric(x) + z", {"as.numeric(x)": 0.4, "z": 0.5}


SCENARIOS = {
    "pmm": (continuous, "pmm"),
    "logreg": (binary, None),
    "polyreg": (nominal, None),
    "polr": (ordinal, None),
    "norm": (continuous, "norm"),
    "mvn": (continuous, "mvn"),
}


DROPOUT = ("dropout, plain GEE", "dropout, weighted GEE", "dropout, imputed GEE", "dropout, MMRM")


def after_imputing(scenario, seed, m):
    generate, method = SCENARIOS[scenario]
    data, formula, truth = generate(np.random.default_rng([2024, seed]))
    return pb.fit(formula, pb.impute(data, m=m, method=method, seed=seed, workers=1)), truth


def after_dropout(scenario, seed, m):
    data, formula = trial(ROWS, seed=seed).drop(columns="high"), "score ~ arm * visit"
    model = (
        pb.MMRM("id", "visit")
        if "MMRM" in scenario
        else pb.GEE("id", "visit", correlation="independence")
    )
    if "imputed" in scenario:
        data = pb.impute(data, m=m, id="id", time="visit", seed=seed, workers=1)
    return (pb.ipw if "weighted" in scenario else pb.fit)(formula, data, model=model), TRUTH


def replicate(scenario, seed, m):
    if scenario in NOT_AT_RANDOM:
        table, truth = NOT_AT_RANDOM[scenario](np.random.default_rng([2025, seed]), ROWS, m)
    else:
        fit, truth = (after_dropout if scenario in DROPOUT else after_imputing)(scenario, seed, m)
        table = fit.tidy()
    return table.merge(pd.Series(truth, name="truth").rename_axis("term").reset_index())


def coverage(scenario, replicates, m=20, workers=-1):
    runs = pd.concat(
        Parallel(workers)(delayed(replicate)(scenario, seed, m) for seed in range(replicates))
    )
    runs["coverage"] = runs["truth"].between(runs["conf_low"], runs["conf_high"])
    runs["bias / SE"] = (runs["estimate"] - runs["truth"]) / runs.groupby("term")[
        "std_error"
    ].transform("mean")
    return runs.groupby("term")[["coverage", "bias / SE"]].mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS, *DROPOUT, *NOT_AT_RANDOM])
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        print(f"{name}\n{coverage(name, arguments.replicates).round(3)}", flush=True)
