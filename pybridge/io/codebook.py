"""pb.codebook: how each column will be read, for the study's owner to correct once."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.audit import Doubt, Doubts
from pybridge.data.cleaning import with_text_names
from pybridge.data.columns import MODELLED, Column
from pybridge.data.declarations import EVERY_COLUMN, Declarations
from pybridge.data.identifiers import named_like_identifier
from pybridge.data.independence import imputation_number
from pybridge.data.table import Table
from pybridge.errors import DataError
from pybridge.files import PathLike, atomic
from pybridge.io.codebook_file import Entry, codebook_text
from pybridge.io.declaring import declare
from pybridge.io.reading import read
from pybridge.results import Result, recorded
from pybridge.text import bullets, counted

_GUIDE = (
    "How pybridge reads each column. Correct it, then add --codebook and this file's name to any "
    "command (codebook= in pb.read).",
    "",
    "type: continuous, binary, nominal or ordinal; or identifier, date or text, which stay out of "
    "models. levels: in order, the reference first.",
    'Each DOUBT needs your decision. Rename "suspect" to "missing" or to "real", or share its '
    "values between the two. For codes in every column, add a line such as missing = [-99] above "
    "the first column.",
    "",
)
_COULD_BE_CODES = (
    "has whole numbers that could be codes. A formula takes them as a slope, and analyze as "
    "categories; make the type nominal, ordinal or continuous"
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Codebook(Result):
    """How each column will be read. `save` writes it as a file to edit, which `pb.read` takes.

    `tidy()` has a row for each column, and `doubts` a sentence for each that needs a decision.

    >>> pb.codebook(pb.demo_cohort()).save("study.toml")
    >>> cohort = pb.declare(pb.demo_cohort(), codebook="study.toml")
    """

    rows: int
    entries: dict[str, Entry]
    variables: pd.DataFrame
    settings: dict[str, Any]
    """What holds for the whole file."""

    @property
    def doubts(self) -> list[str]:
        doubtful = self.variables[self.variables["doubt"] != ""]
        return [f"'{row.variable}' {row.doubt}." for row in doubtful.itertuples()]

    def heading(self) -> str:
        doubts = counted(len(self.doubts), "doubt") if self.doubts else "no doubt"
        return f"{counted(len(self.entries), 'column')} of {counted(self.rows, 'row')}; {doubts}"

    def tidy(self) -> pd.DataFrame:
        return self.variables.copy()

    def summary(self) -> dict[str, Any]:
        return {"n": self.rows, "columns": len(self.entries), "doubts": len(self.doubts)}

    def shown(self) -> pd.DataFrame:
        return self.variables[["variable", "type", "missing", "missing_codes", "levels"]]

    def text(self) -> str:
        doubts = f"\n\nDoubts\n{bullets(self.doubts)}" if self.doubts else ""
        return super().text() + doubts

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write it as TOML. A codebook that you have edited is replaced only by `force`."""
        with atomic(path, self.source, kind="codebook", force=force) as scratch:
            settings = dict(self.settings)
            if "catalog" in settings:
                relative = os.path.relpath(settings["catalog"], scratch.parent)
                settings["catalog"] = Path(relative).as_posix()
            scratch.write_text(codebook_text(_GUIDE, settings, self.entries), encoding="utf-8")


@recorded
def codebook(data: pd.DataFrame | PathLike) -> Codebook:
    """How each column will be read: its type, levels, label and missing codes, and any doubt.

    `data` is a data frame or a file. Cells that would stop an analysis are listed as doubts
    instead, and whatever was declared already is included.

    >>> pb.codebook(pb.demo_cohort()).tidy().set_index("variable").loc["male", "type"]
    'binary'
    """
    frame = read(data) if isinstance(data, str | os.PathLike) else with_text_names(data)
    if number := imputation_number(frame, Declarations.of(frame)):
        frame = frame[frame[number] == frame[number].min()]
    table = Table(frame)
    entries = {}
    rows = []
    for name in table.names:
        column, doubt = _read_despite_doubts(table, name)
        evidence = _evidence(table, column, doubt)
        entry = _entry(table, column, evidence, list(doubt.values) if doubt else [])
        entries[name] = entry
        rows.append(
            {
                "variable": name,
                "label": entry.label,
                "type": entry.type,
                "missing": int(table.frame[name].isna().sum()),
                "missing_codes": ", ".join(entry.missing),
                "levels": column.levels_in_brief(),
                "doubt": evidence,
            }
        )
    declarations = table.declarations
    settings = declarations.layout | {"missing": declarations.missing.get(EVERY_COLUMN)}
    settings["independent"] = declarations.independent or None
    return Codebook(
        rows=table.rows,
        entries=entries,
        variables=pd.DataFrame(rows),
        settings={key: value for key, value in settings.items() if value is not None},
        notices=declarations.notices,
        source=declarations.source,
        labels=declarations.labels,
        original=table.original,
    )


def _read_despite_doubts(table: Table, name: str) -> tuple[Column, Doubt | None]:
    """The column as it would be without its doubtful cells."""
    try:
        return table[name], None
    except Doubts as stop:
        doubt = stop.doubts[0]
    except DataError as fault:
        doubt = Doubt(name, f"cannot be used. {fault}".removesuffix("."))
    with suppress(DataError):
        alone = table.declarations.attached_to(table.frame[[name]])
        return Table(declare(alone, missing={name: doubt.values}))[name], doubt
    guess = "continuous" if doubt.values or doubt.example else "text"
    kind = table.declarations.types.get(name, guess)
    return Column(name, kind, np.full(table.rows, np.nan)), doubt


def _evidence(table: Table, column: Column, doubt: Doubt | None) -> str:
    if doubt:
        return doubt.evidence
    if table.repeats and table.repeats.column == column.name:
        return (
            f"repeats, as with {table.repeats.cause}: {table.repeats.subject.max() + 1:,} subjects "
            f"have {table.rows:,} rows. Give each analysis its id and time; or, if the rows are "
            "independent, add independent = true above the first column"
        )
    return _COULD_BE_CODES if table.undecided_codes([column.name]) else ""


def _entry(table: Table, column: Column, evidence: str, suspect: list[str]) -> Entry:
    declarations = table.declarations
    name = column.name
    entry = Entry(
        type=_type(table, column),
        label=declarations.labels.get(name, ""),
        missing=declarations.missing.get(name, []),
        real=declarations.real.get(name, []),
        suspect=suspect,
        comments=(f"DOUBT: It {evidence}.",) if evidence else (),
    )
    if entry.type not in MODELLED or not column.levels or table.frame[name].dtype.kind in "biuf":
        return entry
    # A rare level could be a name. Unlisted, the levels are read as they are now.
    if column.rare and column.kind != "ordinal" and "codebook" not in declarations.options:
        return replace(entry, comments=(*entry.comments, f"Levels: {column.levels_in_brief()}."))
    return replace(entry, levels=_levels(column, declarations))


def _type(table: Table, column: Column) -> str:
    name = column.name
    if name in table.declarations.types:
        return table.declarations.types[name]
    if column.kind == "binary" and getattr(table.frame[name].dtype, "ordered", False):
        return "ordinal"
    if table.repeats and table.repeats.column == name:
        return "identifier"
    if column.kind == "identifier" and not named_like_identifier(name):
        # Declared an identifier, a column that repeats would be taken for the subjects.
        return "identifier" if table.frame[name].dropna().is_unique else "text"
    return "codes" if column.could_be_codes else column.kind


def _levels(column: Column, declarations: Declarations) -> list[str] | dict[str, str]:
    """With their codes, where they have them."""
    if not (labels := declarations.codes.get(column.name)):
        return list(column.levels)
    levels: dict[str, str] = {}
    for level in column.levels:
        codes = [code for code, label in labels.items() if label == level]
        levels |= dict.fromkeys(codes or [level], level)
    return levels
