"""Plan files: an analysis written down in TOML, beforehand or to repeat a run."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.data.cleaning import with_text_names
from pybridge.data.declarations import EVERY_COLUMN, Declarations
from pybridge.data.independence import Repeats, imputation_number
from pybridge.errors import DataError, Notice, distinct, require_known
from pybridge.files import PathLike, atomic, read_toml
from pybridge.io.codebook_file import LAYOUT
from pybridge.io.fingerprint import fingerprint
from pybridge.io.reading import read, read_like
from pybridge.results import plain
from pybridge.study.analysis import analyze
from pybridge.study.result import Study
from pybridge.study.settings import Settings
from pybridge.text import listed

VERSION = 1
_READING = (*LAYOUT, "codebook", "missing", "real", "types", "labels", "independent")
_FILES = ("codebook", "catalog")
_SETTINGS = tuple(part.name for part in fields(Settings))
_KINDS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "text in quotes": (
        str,
        (
            *("data", "external", *_FILES, "fingerprint", "outcome", "family", "id"),
            *("delimiter", "decimal", "encoding"),
        ),
    ),
    "a list of names": (list | str, ("candidates", "auxiliary", "keep", "exclude")),
    "a whole number": (
        int,
        (
            "format_version",
            "m",
            "iterations",
            "bootstrap",
            "bootstrap_m",
            "seed",
            "workers",
            "footer",
        ),
    ),
    "true or false": (bool, ("stepwise", "weighting", "independent")),
    "text or a number": (str | int | float, ("event", "sheet")),
    "a row's number, or a list of them": (int | list, ("header",)),
    "a table, or a list of codes": (dict | list, ("missing",)),
    "a table": (dict, ("thresholds", "real", "types", "labels")),
}


@dataclass(frozen=True)
class AnalysisPlan:
    content: dict[str, Any] = field(default_factory=dict)
    folder: Path = Path()
    """Where its paths start from."""

    @staticmethod
    def load(path: PathLike) -> AnalysisPlan:
        file = Path(path).expanduser()
        content = read_toml(file, path, "plan")
        if isinstance(found := content.get("format_version"), int) and found > VERSION:
            raise DataError(f"The plan has format version {found}; upgrade pybridge to run it.")
        kinds = {key: (words, kind) for words, (kind, keys) in _KINDS.items() for key in keys}
        for key, value in content.items():
            require_known(key, kinds, "plan key")
            words, kind = kinds[key]
            items = value if isinstance(value, list) and key not in ("header", "missing") else []
            nested = not all(isinstance(name, str) for name in items)
            if not isinstance(value, kind) or nested or (kind is int and isinstance(value, bool)):
                raise DataError(f"In the plan, {key} must be {words}, not {value!r}.")
        return AnalysisPlan(content, file.parent)

    def path(self, key: str) -> str | None:
        given = self.content.get(key)
        return str(self.folder / Path(given).expanduser()) if given else None

    def read(self, path: PathLike | None = None, **options: Any) -> pd.DataFrame:
        if not (path := path or self.path("data")):
            raise DataError("Name the data file, here or as data in a plan.")
        stated = {key: self.content[key] for key in _READING if key in self.content}
        stated |= {key: self.path(key) for key in _FILES if key in stated}
        if isinstance(stated.get("missing"), list):
            stated["missing"] = {EVERY_COLUMN: stated["missing"]}
        return read(path, **Declarations(options=stated).given(**options).options)

    def run(self, data: pd.DataFrame, **changes: Any) -> Study:
        """`changes` are arguments of `analyze`, and the result notes where they depart from it."""
        options = {k: v for k, v in self.content.items() if k in (*_SETTINGS, "workers")}
        if "thresholds" in changes and isinstance(changes["thresholds"], dict):
            changes["thresholds"] = options.get("thresholds", {}) | changes["thresholds"]
        departs = [
            k
            for k in _SETTINGS
            if self.content and changes.get(k, options.get(k)) != options.get(k)
        ]
        if external := "external" not in changes and self.path("external"):
            options["external"] = read_like(external, data)
        if "outcome" not in (options := options | changes):
            raise DataError("Name the outcome, here or in a plan.")
        data, notices = self._as_first_run(data, options)
        study = analyze(data, **options)
        if departs:
            notices.append(
                Notice(
                    "departs_from_plan",
                    f"This run departs from its plan in {listed(departs, quote='')}.",
                )
            )
        if (expected := self.content.get("fingerprint")) and expected != _fingerprint(study):
            notices.append(
                Notice("other_data", "These data differ from those for which the plan was written.")
            )
        return replace(study, notices=distinct(notices, study.notices))

    def _as_first_run(
        self, data: pd.DataFrame, options: dict[str, Any]
    ) -> tuple[pd.DataFrame, list[Notice]]:
        """Version 0.2 took any rows as independent, and the plans that it wrote repeat its runs."""
        known = Declarations.of(data)
        if "fingerprint" not in self.content or "id" in options or known.independent:
            return data, []
        repeats = Repeats.of(with_text_names(data), known)
        number = imputation_number(data, known)
        name = number or (repeats and repeats.column)
        if not name or self.content["fingerprint"] != fingerprint(data, options.get("external")):
            return data, []
        notice = Notice(
            "repeats_as_stored",
            f"By '{name}', each patient has several rows. They are taken as independent only to "
            "repeat the stored run, whose standard errors are therefore too small.",
            "Run the analysis anew, with one row for each patient.",
        )
        types = known.types | ({number: "continuous"} if number else {})
        known = replace(known, types=types, independent=True)
        return known.attached_to(data.copy(deep=False)), [notice]


def run_plan(path: PathLike, data: pd.DataFrame | None = None, **changes: Any) -> Study:
    """Run the analysis in a plan file, on the file that it names or on `data` as they are."""
    plan = AnalysisPlan.load(path)
    return plan.run(plan.read() if data is None else data, **changes)


def write_plan(study: Study, path: PathLike, *, force: bool = False) -> None:
    """Write the plan that repeats this study exactly. `force` replaces one that was edited."""
    if not isinstance(study, Study):
        raise DataError(f"write_plan takes the result of analyze, not a {type(study).__name__}.")
    with atomic(path, study.source, kind="plan", force=force) as scratch:
        scratch.write_text(plan_text(study, scratch.parent), encoding="utf-8")


def plan_text(study: Study, folder: Path | None = None) -> str:
    """Paths start from `folder`; without one they are bare names."""
    import tomlkit

    options = dict(Declarations.of(study.original).options) if study.original is not None else {}
    sources = {"data": study.source, "external": study.external and study.external.source}
    sources |= {key: options.pop(key, None) for key in _FILES}
    paths = {
        key: Path(os.path.relpath(source, folder or Path(source).parent)).as_posix()
        for key, source in sources.items()
        if isinstance(source, str)
    }
    content = {"format_version": VERSION, **paths, "fingerprint": _fingerprint(study)}
    content |= {k: v for k, v in asdict(study.settings).items() if v not in (None, ())} | options
    return tomlkit.dumps(plain(content))


def _fingerprint(study: Study) -> str:
    return fingerprint(study.original, study.external.original if study.external else None)
