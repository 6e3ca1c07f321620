"""`pybridge fit`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pybridge as pb
from pybridge.cli.command import command
from pybridge.cli.delivery import Delivery
from pybridge.cli.repeated import Repeated
from pybridge.cli.run import Run

if TYPE_CHECKING:
    from pybridge.results import Result

_ASKED = ("arm", "reference", "test", "test_method", "contrast", "effects", "checks", "external")


@command(repeated=Repeated("mixed"), own=(*_ASKED, "seed", "predict"), imputations=True)
def fit(run: Run) -> None:
    """Fit a model to complete cases, or pool it over imputations.

    A GLM; a Cox, negative_binomial, ordinal or multinomial model; or GEE, mixed or MMRM. DATA is a
    data set, or imputations: a .pbi file, a long table from mice or Stata, or a mids in an .rds
    file.

    \b
    Example:
      pybridge fit icu.pbi "delirium ~ dementia_iqcode + charlson" --test charlson
    """
    deliver = Delivery(run.typed)
    fitted = run.result()
    deliver(fitted.including(*_parts(fitted, run)))


def _parts(fitted: pb.Fit, run: Run) -> Iterator[Result]:
    from pybridge.io.reading import read_like

    asked = run.values(_ASKED, [*fitted.terms, *fitted.groups])
    if asked.get("arm"):
        yield fitted.differences(asked["arm"], reference=asked.get("reference"))
    pooling = {"method": asked["test_method"]} if "test_method" in asked else {}
    for terms in asked.get("test", ()):
        yield fitted.test(terms, **pooling)
    if "contrast" in asked:
        yield fitted.contrast(asked["contrast"])
    for column in asked.get("effects", ()):
        yield fitted.effects(column)
        if fitted.ratio:
            yield fitted.effects(column, scale="ratio")
    if "checks" in asked:
        yield fitted.checks()
    if path := asked.get("external"):
        yield pb.validate(fitted, read_like(path, fitted.original), **run.values(["seed"]))
