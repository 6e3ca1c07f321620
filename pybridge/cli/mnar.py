"""The commands for data missing not at random."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery
from pybridge.cli.modelling import compared_with
from pybridge.cli.progress import progress


@click.command(short_help="Delta adjustment: how far the conclusion can be pushed.")
@shared.data_and_formula
@shared.pairs_option(
    "--delta",
    "COLUMN[ARM]=LIST",
    "Shifts, or log odds ratios, as y=0,5,10 or y=0:10:2. The arm and the list are optional.",
)
@shared.arm
@shared.names_option("--visits", "Shift only these visits; VISIT=2 doubles delta there.")
@click.option("--cumulative", is_flag=True, help="Delta adds up over successive missed visits.")
@click.option("--reference", metavar="ARM", help="Compare with this arm, and impute from it too.")
@shared.names_option("--terms", "The effects whose tipping points are sought.")
@shared.model
@shared.repeated
@shared.columns
@shared.pairs_option("--method", "[COLUMN=]NAME", "How to impute, as in the impute command.")
@shared.imputations(None, "Imputations; 100 by default.")
@shared.iterations
@shared.randomness
@shared.output()
@shared.reading
def sensitivity(**options: Any) -> None:
    """Impute under MAR, shift the imputed values, and find the tipping points.

    DATA is a data set, or saved imputations.

    \b
    Example:
      pybridge sensitivity icu.csv "delirium ~ dementia_iqcode + male" -o sensitivity.html
    """
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_source(options)
    names = data.table.names if isinstance(data, pb.Imputations) else list(data.columns)
    values.take_names(options, names, "columns", "exclude", "terms")
    values.take_model(options, default="mmrm")
    visits = [text.partition("=") for text in values.split_names(options["visits"], ())]
    options["visits"] = {v: values.number(k or "1", "--visits") for v, _, k in visits} or None
    options["method"] = values.for_all_or_each(options["method"], "--method")
    options["delta"] = _deltas(options["delta"], names)
    with progress() as show:
        result = pb.sensitivity(formula, data, **options, progress=show)
    deliver(result)


def _deltas(texts: Iterable[str], columns: list[str]) -> Any:
    found: dict[str, Any] = {}
    for text in texts:
        name, _, wanted = (
            (text, "", "") if text in columns or "=" not in text else text.rpartition("=")
        )
        if name not in columns and re.fullmatch(r"[-+\d.,:e ]+", text):
            return values.numbers(text, "--delta")
        grid = values.numbers(wanted, "--delta") if wanted else None
        by_arm = re.fullmatch(r"(.+?)\[(.+)]", name := name.strip())
        if by_arm and name not in columns:
            earlier = found.get(by_arm[1])
            found[by_arm[1]] = (earlier if isinstance(earlier, dict) else {}) | {by_arm[2]: grid}
        else:
            found[name] = grid
    return found or None


@click.command(short_help="Impute a trial's dropouts from the reference arm.")
@shared.data_and_formula
@shared.arm
@click.option("--reference", required=True, metavar="ARM", help="The reference arm.")
@click.option(
    "--method",
    type=click.Choice(["jump_to_reference", "copy_reference", "copy_increments", "mar"]),
    default="jump_to_reference",
    show_default=True,
)
@shared.repeated
@shared.imputations(100)
@shared.seed
@shared.output()
@shared.reading
def reference_based(**options: Any) -> None:
    """Reference-based multiple imputation, analysed by MMRM unless --model says otherwise.

    \b
    Example:
      pybridge reference-based trial.csv "score ~ arm * factor(visit)" --id id --time visit \\
          --arm arm --reference placebo
    """
    if not options["arm"]:
        raise click.UsageError("Give the column of arms with --arm.")
    _run_on_visits(pb.reference_based, options, "mmrm")


@click.command(short_help="Estimates by time of dropout, and their average.")
@shared.data_and_formula
@shared.arm
@compared_with
@shared.repeated
@shared.output()
@shared.reading
def pattern_mixture(**options: Any) -> None:
    """A pattern-mixture model for dropout from a continuous outcome.

    \b
    Example:
      pybridge pattern-mixture trial.csv "score ~ arm * visit" --id id --time visit
    """
    _run_on_visits(pb.pattern_mixture, options, "mixed")


@click.command(short_help="A repeated outcome and dropout with shared random effects.")
@shared.data_and_formula
@shared.arm
@compared_with
@shared.missing_model
@shared.subjects
@shared.random_effects
@shared.output()
@shared.reading
def joint_model(**options: Any) -> None:
    """A joint model, which the data identify only through its assumptions.

    \b
    Example:
      pybridge joint-model trial.csv "score ~ arm * visit" --id id --time visit
    """
    _run_on_visits(pb.joint_model, options, "mixed")


def _run_on_visits(function: Any, options: values.Options, model: str) -> None:
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_data(options)
    values.require_visits(options)
    values.take_model(options, default=model)
    deliver(function(formula, data, **options))


@click.command(short_help="The likelihood at each gamma, beside ISNI's tangent.")
@shared.data_and_formula
@click.option("--gamma", metavar="LIST", help="Per unit of the outcome, as -1,0,1 or -1:1:0.25.")
@shared.missing_model
@shared.model
@shared.workers
@shared.output()
@shared.reading
def selection_model(gamma: str | None, **options: Any) -> None:
    """Fit with logit P(y missing) = s'alpha + gamma y, at each gamma. DATA may be imputations.

    \b
    Example:
      pybridge selection-model icu.csv "delirium ~ dementia_iqcode" --gamma -2:2:0.5
    """
    formula, grid = values.take_formula(options), gamma and values.numbers(gamma, "--gamma")
    deliver, data = Delivery(options), values.read_source(options)
    with progress() as show:
        result = pb.selection_model(formula, data, gamma=grid or None, **options, progress=show)
    deliver(result)
