"""The size of Little's test, and whether the bootstrap's small inner m matters.

python -m benchmarks.validity [--replicates 2000] [little] [inner_m]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pybridge as pb
from benchmarks.peers import SUPPORT, SUPPORT_ROLES

# Rows, columns, incomplete columns, the share missing, and what is done to normal data.
UNDER_MCAR = {
    "Normal, few patterns": (300, 5, 2, 0.2, lambda z: z),
    "Normal, many sparse patterns": (200, 12, 12, 0.2, lambda z: z),
    "Binary (30%), few patterns": (300, 5, 2, 0.2, lambda z: z > 0.52),
    "Binary (30%), many sparse patterns": (200, 12, 12, 0.2, lambda z: z > 0.52),
    "Binary (5%), some small patterns": (400, 8, 8, 0.05, lambda z: z > 1.64),
    "Log-normal, some small patterns": (400, 8, 8, 0.05, np.exp),
}


def p_values(design, seed):
    rows, columns, incomplete, share, shape = UNDER_MCAR[design]
    random = np.random.default_rng([2026, seed])
    z = 0.55 * random.normal(size=(rows, 1)) + 0.835 * random.normal(size=(rows, columns))
    lost = (random.random(z.shape) < share) & (np.arange(columns) < incomplete)
    found = pb.mcar_test(pd.DataFrame(shape(z) * 1.0).mask(lost).add_prefix("x"))
    return found.chi_square_p, found.p_value


def size(design, replicates, workers=-1):
    """The share of p-values up to 0.05: by chi-square, and as we give them."""
    runs = Parallel(workers)(delayed(p_values)(design, seed) for seed in range(replicates))
    return (np.array(runs) <= 0.05).mean(axis=0)


def little(replicates):
    for design in UNDER_MCAR:
        print("| {} | {:.1%} | {:.1%} |".format(design, *size(design, replicates)), flush=True)


def inner_m(replicates):
    studies = {"Demo": (pb.demo_cohort(), {"outcome": "delirium", "auxiliary": ["apache"]})}
    if SUPPORT.exists():
        studies["SUPPORT"] = pb.read(SUPPORT), SUPPORT_ROLES
    for name, (data, roles) in studies.items():
        for m in (5, 20):
            found = pb.analyze(data, **roles, bootstrap_m=m, seed=1).validation
            rows = found.measures.set_index("measure").loc[["auc", "calibration_slope"]]
            cells = (f"{row.corrected:.3f} ({row.mc_error:.3f})" for row in rows.itertuples())
            selected = found.selection["share"].sum()
            print(f"| {name} | {m} | {' | '.join(cells)} | {selected:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("parts", nargs="*", default=["little", "inner_m"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"little": little, "inner_m": inner_m}[part](arguments.replicates)
