"""`pybridge analyze` and `pybridge demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery, Writer
from pybridge.cli.progress import progress

bootstrap = click.option(
    "--bootstrap",
    type=click.IntRange(min=0),
    help="Resamples for validation; 200 by default, or 0.",
)


@click.command(short_help="Screen, select, impute, validate and report, in one run.")
@click.argument("data", type=click.Path(dir_okay=False), required=False)
@click.option(
    "--plan", metavar="FILE", help="Run the analysis in this TOML file. -o plan.toml writes one."
)
@click.option(
    "--outcome",
    metavar="COLUMN",
    help='Binary, continuous or a count; or "Surv(time, event)".',
)
@shared.names_option(
    "--candidates", "Candidate predictors. By default, every column with no other role."
)
@shared.names_option("--auxiliary", "Columns that inform the screens and the imputation only.")
@shared.names_option("--keep", "Columns never dropped from the model, such as the exposure.")
@shared.names_option("--exclude", "Columns to leave out.")
@shared.family
@shared.event
@shared.imputations(
    None, "Imputations. By default the percentage of incomplete rows, from 20 to 100."
)
@shared.iterations
@click.option(
    "--stepwise", is_flag=True, help="In stage two, select stepwise rather than backwards."
)
@click.option(
    "--weighting", is_flag=True, help="In stage two, weight the complete cases rather than impute."
)
@shared.pairs_option(
    "--thresholds",
    "NAME=VALUE",
    "screen=0.2, collinearity=0.4, selection=0.05, missing=0.05, mcar=0.05 or isni=0.5.",
)
@bootstrap
@click.option(
    "--bootstrap-m",
    type=click.IntRange(min=2),
    help="Imputations inside each resample; 5 by default.",
)
@click.option("--id", metavar="COLUMN", help="Where rows are clustered, the subjects to resample.")
@shared.external
@shared.predict
@shared.randomness
@shared.scheduler
@shared.output(".toml plan; ")
@shared.reading
def analyze(plan: str | None, **options: Any) -> None:
    """Select a model in two stages, see how far it can be pushed, and validate it.

    Little's test and ISNI decide which stage is the headline. Ctrl-C during the bootstrap still
    writes the report, marked as not validated.

    \b
    Example:
      pybridge analyze icu.csv --outcome delirium --auxiliary apache -o report.html
    """
    from pybridge.io.reading import read_like
    from pybridge.study.plan_file import AnalysisPlan

    if not plan and not (options["data"] and options["outcome"]):
        raise click.UsageError("Give DATA and --outcome, or --plan.")
    stated = AnalysisPlan.load(plan) if plan else AnalysisPlan()
    inputs = plan, *map(stated.path, ("data", "external", "codebook"))
    deliver = Delivery(options, {".toml": Writer("plan", pb.write_plan)}, inputs)
    data = stated.read(options.pop("data"), **values.take_reading(options))
    values.take_names(options, data.columns, "candidates", "auxiliary", "keep", "exclude")
    given = values.pairs(values.split_names(options["thresholds"], ()), "--thresholds")
    options["thresholds"] = {name: values.number(text, "--thresholds") for name, text in given}
    options = {k: v for k, v in options.items() if v is not None and v is not False and v != {}}
    if "external" in options:
        options["external"] = read_like(options["external"], data)
    with progress() as show:
        study = stated.run(data, **options, progress=show)
    deliver(study)
    if not deliver.paths and not deliver.as_json:
        click.echo("For the full report, add: -o report.html", err=True)


@click.command(short_help="Run the whole process on a synthetic cohort.")
@click.option(
    "--save-data", metavar="FILE", help="Also write the cohort, to try other commands on."
)
@click.option("--save-trial", metavar="FILE", help="Also write a synthetic trial with dropout.")
@bootstrap
@shared.randomness
@shared.output(".toml plan; ")
def demo(save_data: str | None, save_trial: str | None, **options: Any) -> None:
    """Analyse 300 synthetic ICU patients, with the design of Van Ness et al. (2007).

    Without -o, it writes pybridge-demo.html.

    \b
    Example:
      pybridge demo --save-data icu.csv
    """
    from pybridge.io.writing import write_table
    from pybridge.simulation.demo import SEED, demo_cohort, demo_study, demo_trial

    options["output"] = options["output"] or ("pybridge-demo.html",)
    options["seed"] = SEED if options["seed"] is None else options["seed"]
    asked = [
        (save_data, "demo cohort", demo_cohort(options["seed"])),
        (save_trial, "demo trial", demo_trial()),
    ]
    wanted = [(path, kind, data) for path, kind, data in asked if path and not _holds(path, data)]
    data_sets = [(path, kind) for path, kind, _ in wanted]
    deliver = Delivery(options, {".toml": Writer("plan", pb.write_plan)}, data_sets=data_sets)
    for path, kind, data in wanted:
        write_table(data, path, kind=kind, force=deliver.force)
    options = {key: value for key, value in options.items() if value is not None}
    with progress() as show:
        study = demo_study(**options, progress=show)
    deliver(study)


def _holds(path: str, data: Any) -> bool:
    """Whether the file is already what would be written."""
    file = Path(path).expanduser()
    content = data.to_csv(index=False).encode()
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content
