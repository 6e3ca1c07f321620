"""pb.report: any result as one HTML file that needs no network."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import get_args

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from pybridge.files import PathLike, atomic, require_writable, shipped
from pybridge.rbridge.checking import Check
from pybridge.reporting.building import build, require_result
from pybridge.reporting.document import Block, Figure, Panel, Report, Table
from pybridge.results import Result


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

    >>> pb.report(pb.codebook(pb.demo_cohort()), "codebook.html").name
    'codebook.html'
    """
    require_result(result)
    target = require_writable(path, result.source, kind="report", force=force)
    page = render(build(result, check, title, command))
    with atomic(target, kind="report", force=force) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return target


def render(document: Report) -> str:
    captions = document.captions(Table) | document.captions(Figure)
    return _template().render(report=document, captions=captions)


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(shipped("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        trim_blocks=True,
    )
    for kind in (*get_args(Block), Panel):  # For the templates' `block is Table`
        environment.tests[kind.__name__] = lambda value, kind=kind: isinstance(value, kind)
    return environment.get_template("page.html.j2")
