"""Every command in the manual, with --check-r, over many seeds: R must never be said to differ.

    python -m benchmarks.false_alarms [SEEDS] [TEXT ...]

A seed makes both the synthetic data and the run's own draws. With TEXT, only the commands that
contain it are run. The SUPPORT command is included where ../shared/data has that study.
"""

import contextlib
import json
import re
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path

from click.testing import CliRunner

import pybridge as pb
from pybridge.cli import cli

ROOT = Path(__file__).resolve().parent.parent
SUPPORT = ROOT.parent / "shared" / "data" / "support_icu60.csv"


def commands():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    text = "\n".join(page.read_text().replace("\\\n", "") for page in pages)
    lines = re.findall(r"^\$ pybridge (.*)", text, re.MULTILINE)
    if SUPPORT.exists():
        roles = "--outcome poor --exclude sno,hospdead --auxiliary aps,sps,hday"
        lines.append(f"analyze {shlex.quote(str(SUPPORT))} {roles}")
    # Outputs and resamples change nothing that R checks.
    lines = (
        re.sub(r" +(-o|--export|--seed|--bootstrap|--r-script) +\S+", "", line) for line in lines
    )
    # A plan or a codebook is another way to give the same options.
    return [
        line
        for line in dict.fromkeys(lines)
        if not line.startswith(("demo", "r ", "codebook")) and ".toml" not in line
    ]


def verdicts(line, seed):
    arguments = shlex.split(line)
    options = {name for option in cli.commands[arguments[0]].params for name in option.opts}
    arguments += ["--seed", str(seed)] if "--seed" in options else []
    arguments += ["--bootstrap", "0"] if "--bootstrap" in options else []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        cohort = pb.demo_cohort(seed)
        cohort.to_csv("icu.csv", index=False)
        pb.demo_cohort(seed + 1000).to_csv("other.csv", index=False)
        pb.demo_trial(seed).to_csv("trial.csv", index=False)
        pb.impute(cohort, seed=seed).save("icu.pbi")
        result = CliRunner().invoke(
            cli, [*arguments, "--check-r", "--json"], catch_exceptions=False
        )
    if not result.stdout:
        print(f"  seed {seed} was refused: {result.stderr.splitlines()[-1]}")
        return Counter(refused=1)
    rows = json.loads(result.stdout)["r_check"]
    for row in rows:
        if row["verdict"] == "differ":
            print(f"  seed {seed} differs: {row['quantity']}, {row['native']} against {row['r']}")
    return Counter(row["verdict"] for row in rows)


if __name__ == "__main__":
    seeds, wanted = int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:] or [""]
    total = Counter()
    for line in (line for line in commands() if any(text in line for text in wanted)):
        counts = sum((verdicts(line, seed) for seed in range(1, seeds + 1)), Counter())
        print(f"{line.replace(str(SUPPORT.parent), '')}\n  {dict(counts)}", flush=True)
        total += counts
    print(dict(total))
    sys.exit("differ" in total)
