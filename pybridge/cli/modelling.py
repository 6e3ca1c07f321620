"""`pybridge fit`."""

from __future__ import annotations

from typing import Any

import click

import pybridge as pb
from pybridge.cli import options as shared
from pybridge.cli import values
from pybridge.cli.delivery import Delivery

compared_with = click.option(
    "--reference", metavar="ARM", help="The arm with which the others are compared."
)


@click.command(short_help="Fit a model to complete cases, or pool it over imputations.")
@shared.data_and_formula
@shared.model
@shared.repeated
@shared.arm
@compared_with
@click.option(
    "--robust",
    is_flag=False,
    flag_value="HC0",
    metavar="[HC0|HC1|HC3|no]",
    help="Sandwich standard errors. They are the default for weights that cannot be counts.",
)
@click.option("--firth", is_flag=True, help="Use Firth's penalty even without separation.")
@click.option(
    "--test",
    "tests",
    multiple=True,
    metavar="A,B",
    help="Test these terms jointly, averaged over their partners in interactions. Repeatable.",
)
@click.option(
    "--test-method",
    type=click.Choice(["D1", "D2", "D3"], case_sensitive=False),
    default="D1",
    help="How to pool that test.",
)
@click.option(
    "--contrast",
    "contrasts",
    multiple=True,
    metavar="A=1,B=-1",
    help="A linear combination of coefficients. Repeatable.",
)
@shared.names_option(
    "--effects", "Average marginal effects of these columns, as differences and ratios."
)
@click.option(
    "--checks", is_flag=True, help="Residuals, influence, discrimination and calibration."
)
@shared.external
@shared.seed
@shared.predict
@shared.output()
@shared.reading
def fit(
    tests: tuple[str, ...],
    test_method: str,
    contrasts: tuple[str, ...],
    effects: tuple[str, ...],
    checks: bool,
    seed: int | None,
    arm: str | None,
    reference: str | None,
    **options: Any,
) -> None:
    """Fit a GLM; a Cox, negative_binomial, ordinal or multinomial model; or GEE, mixed or MMRM.

    DATA is a data set, or imputations: a .pbi file, a long table from mice or Stata, or a mids
    in an .rds file.

    \b
    Example:
      pybridge fit icu.pbi "delirium ~ dementia_iqcode + charlson" --test charlson
    """
    formula = values.take_formula(options)
    deliver, data = Delivery(options), values.read_source(options)
    values.take_model(options, default="mixed")
    external = options.pop("external")
    if str(options["robust"]).lower() == "no":
        options["robust"] = False
    result = pb.fit(formula, data, **options)
    terms = [*result.terms, *result.groups]
    additions: list[Any] = [
        result.test(values.split_names([text], terms), method=test_method) for text in tests
    ]
    if arm:
        additions.insert(0, result.differences(arm, reference=reference))
    if contrasts:
        weights = {
            text: values.pairs(values.split_names([text], terms), "--contrast")
            for text in contrasts
        }
        additions.append(
            result.contrast(
                {
                    text: {t: values.number(w, "--contrast") for t, w in pairs}
                    for text, pairs in weights.items()
                }
            )
        )
    scales = ("difference", "ratio") if result.ratio else ("difference",)
    additions += [
        result.effects(name, scale=scale)
        for name in values.split_names(effects, terms)
        for scale in scales
    ]
    if checks:
        additions.append(result.checks())
    if external:
        from pybridge.io.reading import read_like

        additions.append(pb.validate(result, read_like(external, result.original), seed=seed))
    deliver(result.including(*additions))
