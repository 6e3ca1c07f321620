"""How time grows with the rows, and the time and memory at a million of them.

python -m benchmarks.scale [growth] [million]
"""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pybridge as pb
from benchmarks.make_trial import trial
from benchmarks.peers import command, in_turns, once, workload

FORMULA, TRIAL = "y ~ x0 + x1 + b2 + x3 + n7", "score ~ arm * visit"


def jobs(rows):
    data, long = workload(rows, 30, "mixed", 31), trial(rows // 4, 4, 31).drop(columns="high")
    quick = {"m": 2, "iterations": 2, "seed": 1, "workers": 1}
    imputed, visits = pb.impute(data, **quick), {"model": pb.Mixed("id", "visit")}
    timed = data.assign(time=data["x0"].abs(), event=data["x3"] > 50)
    return {
        "patterns": partial(pb.patterns, data),
        "mcar_test": partial(pb.mcar_test, data),
        "isni": partial(pb.isni, FORMULA, data),
        "impute": partial(pb.impute, data, **quick),
        "impute, mvn": partial(pb.impute, data.filter(like="x"), method="mvn", **quick),
        "fit": partial(pb.fit, FORMULA, imputed),
        "checks, Cox": lambda: pb.fit("Surv(time, event) ~ x6 + x18", timed).checks(),
        "ipw": partial(pb.ipw, "y ~ x0 + x3", data),
        "sensitivity": partial(pb.sensitivity, FORMULA, imputed, workers=1),
        "selection_model": partial(pb.selection_model, "x1 ~ x0 + x3", data, gamma=[0.05]),
        "analyze": partial(pb.analyze, data, "y", bootstrap=0, **quick),
        "MMRM": partial(pb.fit, TRIAL, long, model=pb.MMRM("id", "visit")),
        "GEE": partial(pb.fit, TRIAL, long, model=pb.GEE("id", "visit")),
        "reference_based": partial(
            pb.reference_based, TRIAL, long, **visits, arm="arm", reference="drug", m=2
        ),
        "pattern_mixture": partial(pb.pattern_mixture, TRIAL, long, **visits),
        "joint_model": partial(pb.joint_model, TRIAL, long, **visits),
    }


def growth():
    small, large = jobs(20_000), jobs(200_000)
    for name in small:
        first, second = in_turns(partial(once, small[name]), partial(once, large[name]), turns=2)
        print(f"| {name} | {first:.3g} | {second:.3g} | {second / first:.1f} |", flush=True)


def million():
    """Each command runs under a process of its own, whose children's peak is then its own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, page = folder / "data.csv", folder / "report.html"
        workload(1_000_000, 50, "mixed", 31).to_csv(data, index=False)
        ordinal = [
            word for column in ("o13", "o28", "o43") for word in ("--types", f"{column}=ordinal")
        ]
        for arguments in (
            ["impute", data, "--m", 5, "--iterations", 10, "-o", folder / "imputed.pbi"],
            ["analyze", data, "--outcome", "y", "--m", 5, "--iterations", 10, "--bootstrap", 0],
        ):
            line = [
                sys.executable,
                "-m",
                __spec__.name,
                "measure",
                *arguments,
                *ordinal,
                "-o",
                page,
            ]
            figures = subprocess.run(
                list(map(str, line)), check=True, capture_output=True, text=True
            )
            size = page.stat().st_size / 1e6
            print(f"| {arguments[0]} | {figures.stdout.strip()} | {size:.2f} MB |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        seconds = once(command(*sys.argv[2:]))
        print(
            f"{seconds:.0f} s | "
            f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB"
        )
    else:
        for part in sys.argv[1:] or ["growth", "million"]:
            {"growth": growth, "million": million}[part]()
