"""pb.report: any result as one HTML file that needs no network."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pybridge.data.declarations import Declarations
from pybridge.errors import DataError
from pybridge.files import PathLike, atomic, require_writable, shipped
from pybridge.io.fingerprint import fingerprint
from pybridge.limits import SMALLEST_GROUP
from pybridge.rbridge.checking import Check
from pybridge.reporting import background, figures
from pybridge.reporting.document import CONTENTS, Document
from pybridge.reporting.wording import MEASURES, Names, decimals, effects, p_value, percent
from pybridge.results import Result
from pybridge.simulation.experiment import METHODS
from pybridge.study.plan_file import plan_text
from pybridge.study.result import Study
from pybridge.text import counted, listed, rounded
from pybridge.version import __version__

_TEMPLATES = {
    "Study": "study",
    "ReferenceFit": "reference",
    "MixtureFit": "mixture",
    "JointFit": "joint",
    "Fit": "fit",
    "Codebook": "codebook",
    "Imputations": "imputations",
    "Patterns": "patterns",
    "McarTest": "mcar",
    "Isni": "isni",
    "Comparison": "comparison",
    "Dropout": "dropout",
    "Mechanism": "mechanism",
    "Sensitivity": "sensitivity",
    "SelectionModel": "selection",
    "Simulation": "simulation",
    "FitChecks": "validation",
    "Validation": "validation",
    "ExternalValidation": "validation",
}
_PACKAGES = ("numpy", "scipy", "pandas", "matplotlib")


def report(
    result: Result,
    path: PathLike,
    *,
    check: Check | None = None,
    title: str | None = None,
    command: str | None = None,
    force: bool = False,
) -> Path:
    """Write the report, with the comparison against R if `check` is given, and return its path.

    `command` is recorded as what made the result; by default that is the call in Python.
    `force` replaces a file that is not an earlier report.
    """
    require_result(result)
    target = require_writable(path, result.source, kind="report", force=force)
    page = render(result, check, title, command)[0]
    with atomic(target, kind="report", force=force) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return target


def require_result(result: object) -> None:
    if not isinstance(result, Result):
        raise DataError(f"Expected a result of pybridge, not a {type(result).__name__}.")


def render(
    result: Result,
    check: Check | None = None,
    title: str | None = None,
    command: str | None = None,
    *,
    drawn: bool = True,
) -> tuple[str, Document]:
    kinds = (kind.__name__ for kind in type(result).__mro__)
    name = next((_TEMPLATES[kind] for kind in kinds if kind in _TEMPLATES), "result")
    document, given = Document(result.source, drawn), result.original
    columns = () if given is None else given.columns
    page = (
        _environment()
        .get_template(f"{name}.html.j2")
        .render(
            result=result,
            check=check,
            title=title,
            doc=document,
            names=Names({name: name for name in columns} | dict(result.labels)),
            file=Path(result.source).name if result.source else None,
            command=command or result.call,
            plan=plan_text(result) if isinstance(result, Study) else None,
            digest=None if given is None else Declarations.of(given).digest,
            fingerprint=None if given is None else fingerprint(given),
            today=date.today().isoformat(),
            versions=_versions(check),
        )
    )
    return page.replace(CONTENTS, document.contents(), 1), document


def _versions(check: Check | None) -> Mapping[str, str]:
    ours = {"pybridge": __version__, "Python": platform.python_version()}
    ours |= {name: version(name) for name in _PACKAGES}
    theirs = check.versions if check else {}
    return ours | {
        name: found for name, found in theirs.items() if found and name not in ("base", "stats")
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(shipped("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "figures": figures,
        "background": background,
        "effects": effects,
        "at_last_visit": lambda fit: fit.at_last_visit,
        "counted": counted,
        "CONTENTS": CONTENTS,
        "MEASURES": MEASURES,
        "SMALLEST_GROUP": SMALLEST_GROUP,
        "METHODS": METHODS,
    }
    environment.filters |= {
        "figure": Names.figure,
        "decimals": decimals,
        "percent": percent,
        "kind": lambda value: type(value).__name__,
        "p": p_value,
        "count": "{:,.0f}".format,
        "listed": lambda items: listed(items, quote="", most=200),
        "records": lambda frame: frame.to_dict("records"),
        "rounded": lambda frame: pd.DataFrame(rounded(frame)),
    }
    return environment
