"""Coverage of 95% intervals after default imputation, on hard designs, beside mice's default.

python -m benchmarks.imputation [--replicates 2000] [--way formula|plain|mice] [design ...]
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pybridge as pb
from benchmarks.designs import DESIGNS
from benchmarks.peers import PEERS
from pybridge.rbridge.runtime.session import Session

M = 20
ROWS = 1_000_000  # of the complete sample that gives the truth


def interval(fit, term):
    table = fit.tidy()
    row = table[table["term"].str.startswith(term)].iloc[0]
    return row["estimate"], row["conf_low"], row["conf_high"]


@cache
def truth_of(name):
    case = DESIGNS[name](np.random.default_rng(0))
    if case.truth is not None:
        return case.truth
    case = DESIGNS[name](np.random.default_rng(0), ROWS // (4 if case.kind == "long" else 1))
    rows = case.complete.drop(columns="id", errors="ignore")
    return interval(pb.fit(case.formula, rows, family=case.family), case.term)[0]


def drawn(name, replicate):
    """A count's tail can look like codes for missing values, such as 8 and 9; here it is real."""
    case = DESIGNS[name](np.random.default_rng([2027, replicate]))
    counts = [label for label, column in case.observed.items() if column.isin([6, 7, 8, 9]).any()]
    real = {label: [5, 6, 7, 8, 9, 88, 99] for label in counts}
    return case._replace(observed=pb.declare(case.observed, real=real))


def by_default(name, replicate, told, m=M):
    """`told`: whether the imputation is given the analysis."""
    case, options = drawn(name, replicate), {"m": m, "seed": replicate, "workers": 1}
    if case.kind == "analyze" and told:
        outcome, kept = case.formula.split(" ~ ")
        study = pb.analyze(case.observed, outcome, keep=kept.split(" + "), bootstrap=0, **options)
        return interval(study.final.fit, case.term)
    model = None
    if told:
        options |= {"formula": case.formula, "family": case.family}
    if case.kind == "long":
        options |= {"id": "id", "time": "visit"}
        model = pb.GEE("id", "visit", correlation="independence")
    imputed = pb.impute(case.observed, **options)
    return interval(pb.fit(case.formula, imputed, family=case.family, model=model), case.term)


def by_mice(name, replicates):
    """Long data go in wide form, where the term is the control arm's mean change."""
    cases = [drawn(name, replicate) for replicate in range(replicates)]
    case, frames = cases[0], [one.observed for one in cases]
    formula, term = case.formula, case.term.replace("[", "").replace("]", "")
    if case.kind == "long":
        wide = (frame.pivot(index=["id", "arm"], columns="visit", values="y") for frame in frames)
        frames = [frame.add_prefix("y").reset_index("arm") for frame in wide]
        formula, term = "I(y3 - y0) ~ arm", "(Intercept)"
    with tempfile.TemporaryDirectory() as folder, Session(timeout=3600) as session:
        path = Path(folder) / "replicates.csv"
        stacked = pd.concat([frame.assign(replicate=i) for i, frame in enumerate(frames)])
        stacked.to_csv(path, index=False)
        ordinal = (
            "x" if isinstance(frames[0].get("x", pd.Series()).dtype, pd.CategoricalDtype) else ""
        )
        arguments = {"path": str(path), "formula": formula, "term": term, "ordinal": ordinal}
        found = session.call(
            PEERS, "mice_intervals", arguments | {"family": case.family or "", "m": M}
        )
    return np.column_stack([found[key] for key in ("estimate", "low", "high")])


def operating(name, intervals):
    """Coverage in percent, bias in empirical SDs, and the intervals' mean width."""
    (found, low, high), truth = np.transpose(intervals), truth_of(name)
    covered = (low <= truth) & (truth <= high)
    return 100 * covered.mean(), (found.mean() - truth) / found.std(), np.mean(high - low)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--way", choices=["formula", "plain", "mice"], default="formula")
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    given = parser.parse_args()
    for name in given.designs:
        if given.way == "mice":
            intervals = by_mice(name, given.replicates)
        else:
            told = given.way == "formula"
            jobs = (delayed(by_default)(name, i, told) for i in range(given.replicates))
            intervals = Parallel(-1)(jobs)
        print(
            "{:27s} {:5.1f} {:+5.2f} {:7.3f}".format(name, *operating(name, intervals)), flush=True
        )
