"""From a result to its whole report: its own sections, and those that every report has."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path

from pybridge.data.declarations import Declarations
from pybridge.errors import DataError
from pybridge.io.fingerprint import fingerprint
from pybridge.models.regression import Regression
from pybridge.rbridge.checking import Check
from pybridge.reporting.document import Answer, Bullets, Report, Span
from pybridge.reporting.sections import outline
from pybridge.reporting.sections.r_check import r_check
from pybridge.reporting.sections.reading import reading
from pybridge.reporting.wording import Names
from pybridge.results import Result
from pybridge.text import counted
from pybridge.version import __version__

_PACKAGES = ("numpy", "scipy", "pandas", "matplotlib")
_PARTS_OF_R = ("base", "stats")


def require_result(result: object) -> None:
    if not isinstance(result, Result):
        raise DataError(f"Expected a result of pybridge, not a {type(result).__name__}.")


def build(
    result: Result, check: Check | None = None, title: str | None = None, command: str | None = None
) -> Report:
    """Whatever must be fitted for the report is fitted here. No figure is drawn yet."""
    require_result(result)
    parts = list(_parts(result, set()))
    names = Names(result.labels)
    names.learn(parts)
    report = outline(result, names)
    report.title = title or report.title
    if regression := next((part for part in parts if isinstance(part, Regression)), None):
        event = " ".join(notice.fact for notice in regression.notices)
        report.answers.insert(0, Answer("Event", event))
    if result.reading and result.reading.columns:
        report.section("reading", "How the data were read", reading(result.reading, names))
    if check:
        report.answer("Check against R", check.heading(), warn=not check.agrees)
        report.section("r", "Check against R", r_check(check, names))
    else:
        report.answer("Check against R", "Not run. Add --check-r to recompute these figures in R.")
    if result.notices:
        link = Span(counted(len(result.notices), "notice"), link="notices")
        report.answer("Notices", [link, " to read before publishing."])
        report.section("notices", "Notices", [Bullets(list(map(str, result.notices)))])
    software = f"Analyses used pybridge {__version__}"
    if check and check.agrees:
        software += f" and were checked against R {check.versions['R']}"
    report.methods.append(f"{software}.")
    file = Path(result.source).name if result.source else ""
    report.byline = " · ".join(filter(None, [file, date.today().isoformat()]))
    report.provenance += _provenance(result, command or result.call, file)
    report.provenance.append(Answer("Software", _versions(check)))
    return report


def _parts(whole: object, seen: set[int]) -> Iterator[object]:
    """A result and, depth first, the records inside it, such as the fits of a study's stages."""
    if isinstance(whole, str) or id(whole) in seen:
        return
    seen.add(id(whole))
    yield whole
    if isinstance(whole, tuple):
        for part in whole:
            yield from _parts(part, seen)
    elif is_dataclass(whole):
        for field in fields(whole):
            yield from _parts(getattr(whole, field.name), seen)


def _provenance(result: Result, command: str, file: str) -> Iterator[Answer]:
    if command:
        yield Answer("Made by", [Span(command, code=True)])
    if (seed := getattr(result, "seed", None)) is not None:
        yield Answer("Seed", str(seed))
    data = result.original
    if file and data is not None and (digest := Declarations.of(data).digest):
        yield Answer("File", [f"{file}, SHA-256 ", Span(digest, code=True)])
    else:
        yield Answer("File", file)
    if data is not None:
        cells = Span(fingerprint(data), code=True)
        yield Answer("Data hash", [cells, ", of the names and cells analysed"])


def _versions(check: Check | None) -> str:
    versions = {"pybridge": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _PACKAGES}
    if check:
        versions |= {name: one for name, one in check.versions.items() if name not in _PARTS_OF_R}
    return ", ".join(f"{name} {one}" for name, one in versions.items() if one)
