"""A REDCap data dictionary, as a codebook."""

from __future__ import annotations

import re
from html import unescape
from pathlib import Path

import pandas as pd

from pybridge.errors import DataError
from pybridge.io.formats.binary import read_workbook
from pybridge.io.formats.delimited import read_delimited
from pybridge.io.formats.grid import Layout
from pybridge.io.formats.value_labels import are_quantities
from pybridge.io.statements import Statement

# How each heading begins: in the download, and through the API.
_HEADINGS = {
    "name": ("variable / field name", "field_name"),
    "form": ("form name", "form_name"),
    "type": ("field type", "field_type"),
    "label": ("field label", "field_label"),
    "choices": ("choices", "select_choices"),
    "validation": ("text validation type", "text_validation_type"),
    "identifier": ("identifier",),
}
_BOOKKEEPING = ("redcap_repeat_instrument", "redcap_survey_identifier")


def read_dictionary(file: Path) -> Statement:
    codebook = Statement(source=str(file), dictionary=True)
    fields = _fields(file)
    for field in fields.itertuples():
        label = _plain(field.label)
        choices = _choices(field.choices)
        if field.type == "checkbox":
            for code, choice in choices.items():
                suffix = re.sub(r"\W", "_", code.lower())
                codebook.labels[f"{field.name}___{suffix}"] = f"{label}: {choice}"
            continue
        if label:
            codebook.labels[field.name] = label
        if field.type in ("radio", "dropdown"):
            codebook.codes[field.name] = choices
        if kind := _type(field.type, field.validation, field.identifier, choices):
            codebook.types[field.name] = kind
    forms = [f"{form}_{part}" for form in fields["form"] for part in ("complete", "timestamp")]
    codebook.types.update(dict.fromkeys([*forms, *_BOOKKEEPING], "text"))
    codebook.types[fields["name"].iloc[0]] = "identifier"
    return codebook


def _fields(file: Path) -> pd.DataFrame:
    layout = Layout(header=1, footer=0)
    try:
        if file.suffix.lower() == ".xlsx":
            table = read_workbook(file, layout)
        else:
            table = read_delimited(file, layout)[0]
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise DataError(f"'{file.name}' cannot be read as a data dictionary: {error}") from error
    fields = {
        key: cells.fillna("").str.strip()
        for key, openings in _HEADINGS.items()
        for heading, cells in table.items()
        if heading.lower().startswith(openings)
    }
    if not {"name", "type"} <= fields.keys():
        raise DataError(
            f"'{file.name}' is not a REDCap data dictionary: it lacks the columns 'Variable / "
            "Field Name' and 'Field Type'. `pybridge codebook` writes a codebook of ours."
        )
    return pd.DataFrame(dict.fromkeys(_HEADINGS, "") | fields)


def _type(field: str, validation: str, identifier: str, choices: dict[str, str]) -> str | None:
    if identifier.lower() == "y" or field in ("notes", "file"):
        return "text"
    if field in ("radio", "dropdown"):
        return "continuous" if are_quantities(choices) else "nominal"
    if field in ("calc", "slider") or validation.startswith(("integer", "number")):
        return "continuous"
    if validation.startswith(("date", "time")):
        return "date"
    return "text" if validation.startswith(("email", "phone", "zip", "postal")) else None


def _choices(text: str) -> dict[str, str]:
    """From "1, Never | 2, Once, or more"."""
    parts = (choice.partition(",") for choice in text.split("|"))
    return {code.strip(): _plain(label) or code.strip() for code, comma, label in parts if comma}


def _plain(html: str) -> str:
    return " ".join(unescape(re.sub(r"</?[a-zA-Z][^>]*>", " ", html)).split())
