"""--id, --time and --model, which together make the `model` that Python takes."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, NamedTuple

import click

import pybridge as pb
from pybridge.signatures import parameters

SUBJECTS = ("id", "time", "wide")
_MODELS = {"gee": "GEE", "mixed": "Mixed", "mmrm": "MMRM"}


class Repeated(NamedTuple):
    implied: str
    """The model that --id means, unless other options say otherwise."""
    offered: tuple[str, ...] = ("model", "correlation", "random", "covariance", "reml")
    fixed: Mapping[str, Any] = {}
    """Arguments of the model that are not its usual ones."""

    def defaults(self) -> dict[str, Any]:
        found = ChainMap(*map(parameters, _MODELS.values()))
        return {name: found.get(name) for name in self.offered}

    def model(self, typed: Mapping[str, Any]) -> Any:
        """The model that the options name or imply; None for independent rows."""
        given = {name: typed[name] for name in self.offered if name in typed and name != "model"}
        subject, visit = map(typed.get, ("id", "time"))
        if not (subject or visit or given or "model" in typed):
            return None
        kinds = [typed["model"]] if "model" in typed else [self.implied, *_MODELS]
        suitable = [kind for kind in kinds if given.keys() <= parameters(_MODELS[kind]).keys()]
        if not suitable or not subject or (suitable[0] == "mmrm" and not visit):
            raise click.UsageError(
                "Repeated measures need --id (MMRM --time too), and the options of one --model."
            )
        return getattr(pb, _MODELS[suitable[0]])(subject, visit, **self.fixed, **given)
