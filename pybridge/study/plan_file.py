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
from pybridge.io.fingerprint import fingerprint
from pybridge.io.reading import read, read_like
from pybridge.options.declared import OPTIONS, reading_options
from pybridge.options.kinds import INPUT
from pybridge.results import plain
from pybridge.study.analysis import analyze
from pybridge.study.result import Study
from pybridge.study.settings import Settings
from pybridge.text import listed

VERSION = 1
_SETTINGS = tuple(part.name for part in fields(Settings))
_PASSED_ON = (*_SETTINGS, "workers")
KEYS = ("format_version", "fingerprint", "data", "external", *reading_options(), *_PASSED_ON)


@dataclass(frozen=True)
class AnalysisPlan:
    content: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The paths among them, from the working folder rather than the plan's."""

    @staticmethod
    def load(path: PathLike) -> AnalysisPlan:
        file = Path(path).expanduser()
        content = read_toml(file, path, "plan")
        if isinstance(found := content.get("format_version"), int) and found > VERSION:
            raise DataError(f"The plan has format version {found}; upgrade pybridge to run it.")
        files = {}
        for key, value in content.items():
            require_known(key, KEYS, "plan key")
            OPTIONS[key].kind.check(f"In the plan, {key}", value)
            if OPTIONS[key].kind is INPUT and value:
                files[key] = str(file.parent / Path(value).expanduser())
        return AnalysisPlan(content, files)

    def read(self, path: PathLike | None = None, **options: Any) -> pd.DataFrame:
        if not (path := path or self.files.get("data")):
            raise DataError("Name the data file, here or as data in a plan.")
        content = self.content | self.files
        stated = {key: content[key] for key in reading_options() if key in content}
        if isinstance(stated.get("missing"), list):
            stated["missing"] = {EVERY_COLUMN: stated["missing"]}
        return read(path, **Declarations(options=stated).given(**options).options)

    def run(self, data: pd.DataFrame, **changes: Any) -> Study:
        """`changes` are arguments of `analyze`, and the result notes where they depart from it."""
        planned = {key: value for key, value in self.content.items() if key in _PASSED_ON}
        if isinstance(changes.get("thresholds"), dict):
            changes["thresholds"] = planned.get("thresholds", {}) | changes["thresholds"]
        options = planned | changes
        if "external" in self.files and "external" not in changes:
            options["external"] = read_like(self.files["external"], data)
        if "outcome" not in options:
            raise DataError("Name the outcome, here or in a plan.")
        data, notices = self._as_first_run(data, options)
        study = analyze(data, **options)
        departs = [key for key in _SETTINGS if options.get(key) != planned.get(key)]
        if self.content and departs:
            fact = f"This run departs from its plan in {listed(departs, quote='')}."
            notices.append(Notice("departs_from_plan", fact))
        if (expected := self.content.get("fingerprint")) and expected != _fingerprint(study):
            fact = "These data differ from those for which the plan was written."
            notices.append(Notice("other_data", fact))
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
    """Run the analysis in a plan file, on the file that it names or on `data` as they are.

    `changes` are arguments of `analyze`. They win over the plan, with a notice.

    >>> with open("prespecified.toml", "w") as plan:
    ...     print('outcome = "apache"', "m = 2", "bootstrap = 0", "seed = 1", sep="\\n", file=plan)
    >>> data = pb.demo_cohort()[["apache", "male"]]
    >>> pb.run_plan("prespecified.toml", data, seed=2, workers=1).notices[0].code
    'departs_from_plan'
    """
    plan = AnalysisPlan.load(path)
    return plan.run(plan.read() if data is None else data, **changes)


def write_plan(study: Study, path: PathLike, *, force: bool = False) -> None:
    """Write the plan that repeats this study exactly. `force` replaces one that was edited.

    >>> data = pb.demo_cohort()[["apache", "male"]]
    >>> pb.write_plan(pb.analyze(data, "apache", bootstrap=0, seed=7, workers=1), "plan.toml")
    >>> pb.run_plan("plan.toml", data, workers=1).seed
    7
    """
    if not isinstance(study, Study):
        raise DataError(f"write_plan takes the result of analyze, not a {type(study).__name__}.")
    with atomic(path, study.source, kind="plan", force=force) as scratch:
        scratch.write_text(plan_text(study, scratch.parent), encoding="utf-8")


def plan_text(study: Study, folder: Path | None = None) -> str:
    """Paths start from `folder`; without one they are bare names."""
    import tomlkit

    options = dict(Declarations.of(study.original).options) if study.original is not None else {}
    sources = {"data": study.source, "external": study.external and study.external.source}
    files = [key for key in reading_options() if OPTIONS[key].kind is INPUT]
    sources |= {key: options.pop(key, None) for key in files}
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
