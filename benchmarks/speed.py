"""Time pybridge beside pystatistics and R, in one run, on one thread each.

python -m benchmarks.speed [--seed N] [group ...]

Slow peers run fewer chains or sweeps, and their time is scaled up; the table says which.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pybridge as pb
from benchmarks.make_trial import trial
from benchmarks.peers import (
    PEERS,
    SUPPORT,
    SUPPORT_ROLES,
    SWEEPS,
    M,
    command,
    in_turns,
    once,
    pystatistics_mice,
    timed,
    workload,
)
from pybridge.rbridge.runtime.session import Session

SIZES = [(300, 12), (10_000, 30)]
TRIAL = "score ~ arm * visit"


class Bench:
    def __init__(self, session, folder, seed):
        self.session, self.folder, self.seed = session, Path(folder), seed

    def workload(self, rows, columns, kind):
        data = workload(rows, columns, kind, self.seed)
        return data, self.saved(data), f"{rows:,} x {columns} {kind}"

    def saved(self, data):
        data.to_csv(path := self.folder / "data.csv", index=False)
        return str(path)

    def r(self, function, **arguments):
        return self.session.call(PEERS, function, arguments)["seconds"][0] or np.nan

    def imputation(self):
        for shape in [(300, 12, "mixed"), (10_000, 30, "continuous"), (10_000, 30, "mixed")]:
            data, path, label = self.workload(*shape)
            small, job = len(data) < 1000, f"Impute {label}"
            run = partial(pb.impute, data, m=M, iterations=SWEEPS, seed=1)
            one, two, peer = in_turns(
                *(partial(once, partial(run, workers=workers)) for workers in (1, 2)),
                pystatistics_mice(data, M if small else 1, SWEEPS),
            )
            yield job, one, "pystatistics" + " (1 chain)" * (not small), peer
            m, sweeps = (5, SWEEPS) if small else (1, 3)
            peer = self.r("time_mice", path=path, m=m, sweeps=sweeps) * M * SWEEPS / (m * sweeps)
            yield job, one, f"mice ({m * sweeps} sweeps)", peer
            if not small:
                runs = [pb.impute(data, m=M, iterations=2, seed=1, workers=w).cells for w in (1, 2)]
                assert all(np.array_equal(runs[0][name], runs[1][name]) for name in runs[0])
                yield f"{job}, two workers", two, "one worker (same result)", one

    def compatible(self):
        """smcfcs is on CRAN only, so its times are recorded ones, in seconds for one imputation."""
        random = np.random.default_rng(self.seed)
        x = random.normal(size=(5000, 7)) + 0.5 * random.normal(size=(5000, 1))
        x[:, 3] = x[:, 3] > 0
        eta = 0.4 * x[:, :4].sum(axis=1) + 0.3 * x[:, 0] * x[:, 1]
        x[:, :4][random.random((5000, 4)) < 0.2] = np.nan
        data = pd.DataFrame(x).add_prefix("x")
        death, end = random.exponential(np.exp(-eta)), random.exponential(2, 5000)
        models = [
            ("logistic", "y", {"y": 1 * (random.logistic(size=5000) < eta)}, 2.7),
            ("Cox", "Surv(t, d)", {"t": np.minimum(death, end), "d": 1 * (death < end)}, 9.8),
        ]
        for model, outcome, columns, peer in models:
            options = {"formula": f"{outcome} ~ x0 * x1 + x2 + x3 + x4 + x5 + x6", "workers": 1}
            run = partial(pb.impute, data.assign(**columns), m=1, iterations=SWEEPS, **options)
            job = f"Compatible imputation, {model}, 5,000 x 8, m = 1"
            yield job, timed(run), "smcfcs (as recorded)", peer

    def shapes(self):
        kinds = [(2000, 15, "factors"), (5000, 30, "half missing"), (5000, 30, "monotone")]
        for shape in [*kinds, (2000, 200, "continuous")]:
            data, _, label = self.workload(*shape)
            ours = partial(once, partial(pb.impute, data, m=M, iterations=SWEEPS, workers=1))
            ours, peer = in_turns(ours, pystatistics_mice(data, 1, 3), turns=1)
            yield f"Impute {label}", ours, "pystatistics (3 sweeps)", peer

    def little(self):
        from pystatistics.mvnmle import little_mcar_test

        for rows, columns in SIZES:
            data, path, label = self.workload(rows, columns, "continuous")
            job, peer = f"Little's test, {label}", partial(little_mcar_test, data.to_numpy())
            ours, peer = in_turns(partial(timed, partial(pb.mcar_test, data)), partial(once, peer))
            yield job, ours, "pystatistics", peer
            yield job, ours, "naniar", self.r("time_little", path=path)

    def normal(self):
        for rows, columns in SIZES:
            data, path, label = self.workload(rows, columns, "continuous")
            yield (
                f"EM, {label}",
                timed(lambda d=data: pb.em(d)),
                "norm",
                self.r("time_norm", path=path, m=0, sweeps=0),
            )
            ours = timed(
                lambda d=data: pb.impute(d, m=5, iterations=SWEEPS, method="mvn", workers=1)
            )
            yield (
                f"Normal imputation, {label}, m = 5",
                ours,
                "norm",
                self.r("time_norm", path=path, m=5, sweeps=SWEEPS),
            )

    def models(self):
        for rows, columns in SIZES:
            data, path, label = self.workload(rows, columns, "mixed")
            terms = " + ".join(name for name in data.columns[1:] if not name.startswith("o"))
            formula = "y ~ x0 + x3 + x6"
            ours = timed(lambda d=data, f=formula: pb.isni(f, d))
            yield (
                f"ISNI, {rows:,} rows",
                ours,
                "isni",
                self.r("time_isni", path=path, formula=formula),
            )
            random = np.random.default_rng(self.seed)
            data = data.assign(
                time=random.exponential(50, rows).round(1) + 1, status=random.integers(0, 2, rows)
            )
            imputed = pb.impute(data, m=M, iterations=2)
            pb.write_mids(imputed, path := str(self.folder / "mids.rds"))
            for model, outcome in [("logistic", "y"), ("Cox", "Surv(time, status)")]:
                formula = f"{outcome} ~ {terms}"
                ours, peer = in_turns(
                    partial(timed, lambda i=imputed, f=formula: pb.fit(f, i).tidy()),
                    partial(self.r, "time_pool", path=path, formula=formula),
                    turns=2,
                )
                yield f"Fit and pool {model}, {label}", ours, "with + pool", peer

    def others(self):
        """What has no peer in Python, against a plain R script."""
        for rows, columns in SIZES:
            data, path, label = self.workload(rows, columns, "mixed")
            formula, seen = "y ~ x0 + x3 + x6", data.dropna(subset="y")
            jobs = {
                "Read a CSV file": (partial(pb.read, path), "read.csv"),
                "Patterns": (partial(pb.patterns, data), "md.pattern"),
                "Weighting": (partial(pb.ipw, formula, data), "glm + sandwich"),
                "Fit and its checks": (
                    lambda d=seen, f=formula: pb.fit(f, d).checks(),
                    "glm + rms",
                ),
                "Selection model": (partial(pb.selection_model, formula, data), "optim"),
                "Delete values": (partial(pb.ampute, data[["x0", "x3", "x6"]], "x0"), "ampute"),
            }
            for name, (job, peer) in jobs.items():
                yield (
                    f"{name}, {label}",
                    timed(job),
                    peer,
                    self.r("time_other", path=path, job=peer),
                )
        for subjects in (300, 5000):
            path = self.saved(data := trial(subjects, 4, self.seed).drop(columns="high"))
            long, mmrm = {"id": "id", "time": "visit"}, {"model": pb.MMRM("id", "visit")}
            arms = {"arm": "arm", "reference": "placebo"}
            jobs = {
                "Impute long data": (
                    partial(pb.impute, data, **long, iterations=SWEEPS, workers=1),
                    "reshape + mice",
                ),
                "Weighted GEE": (
                    partial(pb.ipw, TRIAL, data, model=pb.GEE(**long)),
                    "glm + geeglm",
                ),
                "Pattern mixture": (partial(pb.pattern_mixture, TRIAL, data, **mmrm), "one mmrm"),
                "Jump to reference, m = 20": (
                    partial(pb.reference_based, TRIAL, data, **mmrm, **arms, m=M),
                    "21 mmrm fits",
                ),
            }
            for name, (job, peer) in jobs.items():
                theirs = self.r("time_trial", path=path, job=peer)
                yield f"{name}, {subjects:,} subjects", timed(job), peer, theirs

    def grids(self):
        """A 21-point grid against one imputation and pooled fit: the ratio must stay above 0.33."""
        for rows, columns in SIZES:
            for kind in ("continuous", "mixed"):
                data, _, label = self.workload(rows, columns, kind)
                formula, options = "y ~ x0 + x1 + x3 + x4", {"m": M, "seed": 1, "workers": 1}
                alone = data[["y", "x0", "x3", "x6"]]
                for name, text, part in (
                    (label, formula, data),
                    (f"{label}, y alone missing", "y ~ .", alone),
                ):
                    ours, single = in_turns(
                        partial(
                            once, lambda f=text, d=part, o=options: pb.sensitivity(f, d, **o).tidy()
                        ),
                        partial(
                            once,
                            lambda f=text, d=part, o=options: pb.fit(f, pb.impute(d, **o)).tidy(),
                        ),
                    )
                    yield f"21 deltas, {name}", ours, "our own impute + fit", single

    def repeated(self):
        models = {
            "geeglm": ("score", pb.GEE("id", "visit")),
            "lmer": ("score", pb.Mixed("id")),
            "lmer with slopes": ("score", pb.Mixed("id", random="~ visit")),
            "mmrm": ("score", pb.MMRM("id", "visit")),
            "glmer": ("high", pb.Mixed("id")),
        }
        for subjects, visits in [(2763, 2), (50_000, 6)]:
            path = self.saved(data := trial(subjects, visits, self.seed))
            for peer, (outcome, model) in models.items():
                if "slopes" not in peer or visits > 2:
                    ours = timed(
                        partial(pb.fit, f"{outcome} ~ arm * visit + age", data, model=model),
                        3 if visits == 2 else 1,
                    )
                    kind = "Logistic mixed" if peer == "glmer" else type(model).__name__
                    name = f"{kind}, {subjects:,} subjects x {visits} visits"
                    yield name, ours, peer, self.r("time_repeated", path=path, model=peer)

    def longitudinal_isni(self):
        from tests.screens.isni.test_repeated import call_isni
        from tests.support import DATA, ISNI_CASES

        times = [
            (
                timed(partial(call_isni, case["args"], pb.read(DATA / "isni" / case["data"]))),
                case["r_seconds"],
            )
            for case in ISNI_CASES
            if case["function"] != "isniglm"
        ]
        times.sort(key=lambda pair: pair[1] / pair[0])
        for label, (ours, theirs) in [("worst", times[0]), ("median", times[len(times) // 2])]:
            yield (
                f"Longitudinal ISNI, {label} of {len(times)} cases",
                ours,
                "isni (as recorded)",
                theirs,
            )

    def commands(self):
        pandas = timed(lambda: subprocess.run([sys.executable, "-c", "import pandas"], check=True))
        yield "`pybridge --help`", timed(command("--help")), "`import pandas`", pandas
        path = self.workload(300, 12, "mixed")[1]
        yield "`pybridge mcar`, 300 x 12", timed(command("mcar", path)), "`import pandas`", pandas
        _, path, label = self.workload(10_000, 30, "mixed")
        ours = timed(
            command(
                "impute", path, "--iterations", SWEEPS, "--workers", 1, "-o", self.folder / "i.pbi"
            ),
            1,
        )
        peer = self.r("time_mice", path=path, m=1, sweeps=3) * M * SWEEPS / 3
        yield f"`pybridge impute`, {label}", ours, "mice (3 sweeps)", peer

    def support(self):
        if not SUPPORT.exists():
            return
        data = pb.read(SUPPORT)
        study = pb.analyze(data, **SUPPORT_ROLES, bootstrap=0, seed=self.seed)
        roles = "--outcome", "poor", "--exclude", "sno,hospdead", "--auxiliary", "aps,sps,hday"
        run = partial(
            command, "analyze", SUPPORT, *roles, "--seed", self.seed, "-o", self.folder / "r.html"
        )
        path, m = self.saved(data.drop(columns=SUPPORT_ROLES["exclude"])), study.imputations.m
        resample = (
            self.r(
                "time_resamples", path=path, resamples=3, m=5, sweeps=study.imputations.iterations
            )
            / 3
        )
        main = self.r("time_mice", path=path, m=5, sweeps=study.imputations.iterations) * m / 5
        job = f"`pybridge analyze` on SUPPORT, m = {m}, two cores"
        yield f"{job}, no bootstrap", timed(run("--bootstrap", 0)), "mice alone (5 chains)", main
        yield (
            f"{job}, 200 resamples",
            once(run()),
            "mice + rms (3 resamples)",
            main + 200 * resample,
        )
        yield (
            "`pybridge demo`, two cores",
            timed(command("demo", "-o", self.folder / "r.html"), 1),
            "none",
            np.nan,
        )


GROUPS = (
    "imputation",
    "compatible",
    "shapes",
    "little",
    "normal",
    "models",
    "repeated",
    "longitudinal_isni",
    "others",
    "grids",
    "commands",
    "support",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print("| Job | pybridge (s) | Peer | Peer (s) | Ratio |\n|---|--:|---|--:|--:|")
    with Session() as session, tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        bench = Bench(session, folder, arguments.seed)
        for group in arguments.groups:
            for job, ours, peer, theirs in getattr(bench, group)():
                print(
                    f"| {job} | {ours:.3g} | {peer} | {theirs:.4g} | {theirs / ours:.1f} |",
                    flush=True,
                )
