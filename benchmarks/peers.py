"""Timing, workloads and the peers' side of the speed benchmark."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.make_cohort import cohort

PEERS = Path(__file__).with_name("peers.R").resolve()
SUPPORT = Path(__file__).resolve().parents[2] / "shared/data/support_icu60.csv"
SUPPORT_ROLES = {
    "outcome": "poor",
    "exclude": ["sno", "hospdead"],
    "auxiliary": ["aps", "sps", "hday"],
}
M, SWEEPS = 20, 10


def once(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def timed(job, repeats=3):
    """The median, after a first run that loads the code."""
    times = [once(job) for _ in range(repeats + 1)]
    return float(np.median(times[1:] or times))


def in_turns(*jobs, turns=3):
    """Each one's median. Taking turns keeps a drift in the machine's speed out of their ratio."""
    return np.median([[job() for job in jobs] for _ in range(turns + 1)][1:], axis=0)


def command(*arguments):
    line = [sys.executable, "-m", "pybridge", *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def workload(rows, columns, kind, seed):
    """mixed or continuous, as `cohort` makes them; or one of three harder shapes."""
    data = cohort(rows, columns, "mixed" if kind == "mixed" else "continuous", seed)
    random, names = np.random.default_rng(seed), data.columns[2:]
    if kind == "factors":
        levels = {name: pd.qcut(data[name], 5, list("abcde")).astype("str") for name in names}
        data = data.assign(**levels).rename(columns={name: f"n{name[1:]}" for name in names})
    elif kind == "half missing":
        data[names] = data[names].mask(random.random((rows, len(names))) < 0.45)
    elif kind == "monotone":
        last = random.integers(0, 2 * len(names), (rows, 1))
        data[names] = (
            data[names]
            .fillna(
                data[names].sample(frac=1, random_state=seed).ffill().bfill().set_axis(data.index)
            )
            .mask(np.arange(len(names)) > last)
        )
    ordinal = [name for name in data if name.startswith("o")]
    return data.astype(dict.fromkeys(ordinal, pd.CategoricalDtype(ordered=True)))


def pystatistics_mice(data, m, sweeps):
    """A job that returns the seconds for M chains of SWEEPS sweeps, scaled up from these."""
    from pystatistics.mice import MICEDesign, mice

    codes = data.apply(
        lambda c: c if c.dtype == float else c.astype("category").cat.codes.replace(-1, np.nan)
    )
    kinds = {"n": "categorical", "o": "ordered"}
    kinds = [kinds.get(c[0], "binary" if data[c].nunique() == 2 else "numeric") for c in data]
    design = MICEDesign.from_array(codes.to_numpy(float), column_kinds=kinds)
    scale = M * SWEEPS / (m * sweeps)
    return lambda: scale * once(lambda: mice(design, seed=1, n_imputations=m, max_iter=sweeps))
