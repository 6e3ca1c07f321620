"""`pybridge analyze` and `pybridge demo`."""

from pathlib import Path
from typing import Any

import click

import pybridge as pb
from pybridge.cli.command import command
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.run import Run
from pybridge.options.declared import reading_options


@command(own=("plan", "predict"), optional=("data", "outcome"))
def analyze(run: Run) -> None:
    """Screen, select, impute, validate and report, in one run.

    Give DATA and --outcome, or --plan. It selects a model in two stages, sees how far it can be
    pushed, and validates it. Little's test and ISNI decide which stage is the headline. Ctrl-C
    during the bootstrap still writes the report, marked as not validated.

    \b
    Example:
      pybridge analyze icu.csv --outcome delirium --auxiliary apache -o report.html
    """
    from pybridge.io.reading import read_like
    from pybridge.study.plan_file import AnalysisPlan

    typed = run.typed
    if not typed.get("plan") and not (typed.get("data") and typed.get("outcome")):
        raise click.UsageError("Give DATA and --outcome, or --plan.")
    plan = AnalysisPlan.load(typed["plan"]) if typed.get("plan") else AnalysisPlan()
    writers = {".toml": Writer("plan", pb.write_plan)}
    hint = "For the full report, add: -o report.html"
    deliver = Delivery(typed, writers, inputs=plan.files.values(), hint=hint)
    data = plan.read(typed.get("data"), **run.values(reading_options()))
    arguments = run.arguments(data)
    if "external" in arguments:
        arguments["external"] = read_like(arguments["external"], data)
    deliver(run.call(plan.run, data, **arguments))


@command(function="analyze", only=("bootstrap", "seed", "workers"), own=("save_data", "save_trial"))
def demo(run: Run) -> None:
    """Run the whole process on a synthetic cohort.

    Analyse 300 synthetic ICU patients, with the design of Van Ness et al. (2007). Without -o, it
    writes pybridge-demo.html.

    \b
    Example:
      pybridge demo --save-data icu.csv
    """
    from pybridge.io.writing import write_table
    from pybridge.simulation.demo import demo_study

    asked = [
        (run.typed.get("save_data"), "demo cohort", pb.demo_cohort(**run.values(["seed"]))),
        (run.typed.get("save_trial"), "demo trial", pb.demo_trial()),
    ]
    wanted = [(path, kind, data) for path, kind, data in asked if path and not _holds(path, data)]
    deliver = Delivery(
        {"output": ("pybridge-demo.html",), **run.typed},
        {".toml": Writer("plan", pb.write_plan)},
        tables=[(path, kind) for path, kind, _ in wanted],
    )
    for path, kind, data in wanted:
        write_table(data, path, kind=kind, force=deliver.force)
    deliver(run.call(demo_study, **run.arguments()))


def _holds(path: str, data: Any) -> bool:
    """Whether the file is already what would be written."""
    file = Path(path).expanduser()
    content = data.to_csv(index=False).encode()
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content
