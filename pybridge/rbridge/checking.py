"""pb.check_r: run each job in R and give a verdict on every figure."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pybridge.errors import Notice, RError, distinct
from pybridge.files import PathLike
from pybridge.parallel import Progress, silent
from pybridge.rbridge.checks.default_mice import MiceDefault
from pybridge.rbridge.checks.pairing import jobs_for
from pybridge.rbridge.jobs import MAX_CELLS, Job, Reply
from pybridge.rbridge.reproduction import write_folder
from pybridge.rbridge.runtime.session import TIMEOUT, Session
from pybridge.rbridge.workspace import Workspace
from pybridge.results import Result
from pybridge.text import counted, listed, wrapped

VERDICTS = ("agree", "differ", "reference_fault", "not_run")
_TOO_LARGE = "The data are too large for R to check in reasonable time."


@dataclass(frozen=True)
class Row:
    reference: str
    check: str
    quantity: str
    verdict: str
    native: float = np.nan
    r: float = np.nan
    difference: float = np.nan
    tolerance: float = np.nan
    note: str = ""
    headline: bool = False


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Check(Result):
    """A result's figures beside R's, each with a verdict.

    `agrees` says that nothing differs and that the headline was compared. `tidy()` has a row for
    each figure, and `export` writes a folder that reproduces R's side with R alone.

    >>> check = pb.check_r(pb.fit("delirium ~ male", pb.demo_cohort()))  # doctest: +SKIP
    >>> check.counts["differ"], check.not_checked  # doctest: +SKIP
    (0, ())
    """

    rows: tuple[Row, ...]
    versions: dict[str, str]
    jobs: tuple[Job, ...]
    """Those that ran, or would with R."""
    not_checked: tuple[str, ...]
    """The parts of the result that no check covers, and the checks that did not run."""
    headline_checked: bool
    """Whether all the figures that the result exists to give were compared."""
    mice_default: MiceDefault | None = None
    """For a pooled fit, what mice's defaults give. It has no part in any verdict."""

    @property
    def counts(self) -> dict[str, int]:
        return {verdict: sum(row.verdict == verdict for row in self.rows) for verdict in VERDICTS}

    @property
    def ok(self) -> bool:
        """Something was compared, and nothing differs."""
        return not self.counts["differ"] and self.counts["not_run"] < len(self.rows)

    @property
    def agrees(self) -> bool:
        """Nothing differs, and the headline was compared."""
        return self.ok and self.headline_checked

    def heading(self) -> str:
        counts = self.counts
        compared = len(self.rows) - counts["not_run"]
        if not compared:
            return "The check against R could not run."
        if counts["differ"]:
            verdict = f"R DISAGREES on {counts['differ']:,} of {counted(compared, 'figure')}"
        elif not self.headline_checked:
            verdict = (
                f"R did not check the whole headline; of the {counted(compared, 'figure')} "
                f"compared, {counts['agree']:,} match"
            )
        else:
            figures = counted(counts["agree"], "figure")
            extent = f"all {figures} compared" if counts["agree"] == compared else figures
            verdict = f"R agrees on {extent}, the headline among them"
        if counts["reference_fault"]:
            verdict += f"; {counts['reference_fault']:,} differ through a known fault in R"
        return f"{verdict}."

    def omissions(self) -> str:
        return f"Not checked: {'; '.join(self.not_checked)}." if self.not_checked else ""

    def text(self) -> str:
        beside = self.mice_default.text() if self.mice_default else ""
        return "\n\n".join(filter(None, [super().text(), wrapped(self.omissions(), "  "), beside]))

    def _repr_html_(self) -> str:
        beside = self.mice_default._repr_html_() if self.mice_default else ""
        return super()._repr_html_() + beside

    def tidy(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.rows), columns=[field.name for field in fields(Row)])

    def shown(self) -> pd.DataFrame:
        """A line for each check, with its worst verdict."""
        severity = ("differ", "reference_fault", "not_run", "agree")
        groups = self.tidy().groupby(["reference", "check"], sort=False)["verdict"]
        lines = groups.agg(
            figures=lambda verdicts: (verdicts != "not_run").sum(),
            verdict=lambda verdicts: min(verdicts, key=severity.index),
        )
        return lines.reset_index()

    def summary(self) -> dict[str, Any]:
        return {"ok": self.ok, "headline_checked": self.headline_checked, **self.counts}

    def details(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "not_checked": self.not_checked,
            "versions": self.versions,
            "mice_default": self.mice_default,
        }

    def export(self, folder: PathLike) -> None:
        """Write a new folder with the data and a plain R script that reproduces the R column.

        The folder holds patient-level data, so treat it as you treat the data set.
        """
        write_folder(self.jobs, folder)


def check_r(result: Result, *, timeout: float = TIMEOUT, progress: Progress = silent) -> Check:
    """Recompute a result in R, from the typed data and the model, and compare.

    `timeout` is in seconds, for each check. If R is absent, crashes, hangs or does not converge,
    the checks affected get the verdict "not_run" and say why.

    >>> pb.check_r(pb.fit("delirium ~ male", pb.demo_cohort())).agrees  # doctest: +SKIP
    True
    """
    planned = list(jobs_for(result))
    jobs = _within_reach([job for job in planned if job.reference and job.beside is None])
    shown = next((job for job in planned if job.beside is not None), None)
    mice_default = None
    rows: list[Row] = []
    versions: dict[str, str] = {}
    runnable = [job for job in jobs if not job.why_not]
    try:
        with Session(timeout=timeout) as session:
            progress("Starting R", 0, len(jobs))
            versions = session.versions(dict.fromkeys(j.reference for j in planned if j.reference))
            workspace = Workspace(session)
            runnable = []
            for done, job in enumerate(jobs):
                progress(f"Checking in R: {job.reference}, {job.title}", done, len(jobs))
                rows += _run(job, workspace, versions, rows)
                if workspace.last_answered is job:
                    runnable.append(job)
            if shown:
                progress("Imputing with mice's defaults", len(jobs), len(jobs))
                mice_default = MiceDefault.of(shown, workspace)
                if mice_default.rows:
                    runnable.append(shown)
    except RError as error:
        rows = [_not_run(job, str(error)) for job in jobs]
    unrun = [row for row in rows if row.verdict == "not_run"]
    uncovered = [job for job in planned if not job.reference]
    missed = any(row.headline for row in unrun) or any(job.headline for job in uncovered)
    not_checked = [row.check for row in unrun] + [job.title for job in uncovered]
    compared = {row.check for row in rows if row.verdict != "not_run"}
    conventions = (text for job in jobs if job.title in compared for text in job.conventions)
    return Check(
        rows=tuple(rows),
        versions=versions,
        jobs=tuple(runnable),
        not_checked=tuple(dict.fromkeys(not_checked)),
        headline_checked=any(row.headline for row in rows) and not missed,
        mice_default=mice_default,
        notices=distinct(
            (Notice("r_check", row.note) for row in rows if row.note),
            (Notice("r_convention", text) for text in conventions),
        ),
        **result.origin,
    )


def _within_reach(jobs: list[Job]) -> list[Job]:
    """With the reason on each job that is too large, or that continues one which cannot run."""
    found: list[Job] = []
    earlier = ""
    for job in jobs:
        large = job.cost * max((data.cells for data in job.data), default=0) > MAX_CELLS
        why_not = job.why_not or (_TOO_LARGE if large else "")
        if job.continues:
            why_not = why_not or earlier
        else:
            earlier = why_not
        found.append(replace(job, why_not=why_not))
    return found


def _not_run(job: Job, reason: str) -> Row:
    return Row(job.reference, job.title, job.title, "not_run", note=reason, headline=job.headline)


def _not_installed(package: str) -> str:
    return (
        f"The R package {package} is not installed. Get it with `pybridge r install`, or in your "
        f'own R with install.packages("{package}").'
    )


def _run(job: Job, workspace: Workspace, versions: dict[str, str], earlier: list[Row]) -> list[Row]:
    if job.why_not:
        return [_not_run(job, f"{job.title} was not checked. {job.why_not}")]
    if not versions[job.reference]:
        workspace.skip(job)
        return [_not_run(job, _not_installed(job.reference))]
    try:
        reply = workspace.run(job)
    except RError as error:
        if absent := re.search(r"there is no package called .(\w+)", str(error)):
            return [_not_run(job, _not_installed(absent[1]))]
        return [_not_run(job, f"{job.title} was not checked. {error}")]
    rows = list(_compare(job, reply))
    if _all_agree(rows) or not job.fault:
        return rows
    if not (job.without_fault or job.vouched_by):
        reason = f"{job.title} was not checked. {job.fault} No second figure from R can settle it."
        return [_not_run(job, reason)]
    if not _fault_explains(job, workspace, earlier):
        return rows
    excused = partial(replace, verdict="reference_fault", note=job.fault)
    return [excused(row) if row.verdict == "differ" else row for row in rows]


def _all_agree(rows: Iterable[Row]) -> bool:
    return {row.verdict for row in rows} == {"agree"}


def _fault_explains(job: Job, workspace: Workspace, earlier: list[Row]) -> bool:
    """A second, independent figure from R must agree with ours."""
    if job.without_fault is None:
        return _all_agree(row for row in earlier if row.check == job.vouched_by)
    try:
        return _all_agree(_compare(job, workspace.evaluate(job.without_fault)))
    except RError:
        return False


def _compare(job: Job, reply: Reply) -> Iterator[Row]:
    row = partial(Row, job.reference, job.title, headline=job.headline)
    for expected in job.expected:
        theirs = np.array(reply[expected.key], float)
        aligned = theirs.shape == expected.native.shape
        if not aligned:
            theirs = np.full(expected.native.shape, np.nan)
        tolerance = expected.tolerance(reply)
        for j in expected.positions():
            native, r, limit = (float(side[j]) for side in (expected.native, theirs, tolerance))
            both_absent = expected.may_be_absent and aligned and np.isnan([native, r]).all()
            gap = 0.0 if native == r else native - r
            agrees = both_absent or gap == 0 or abs(gap) <= limit
            note = ""
            if expected.key == "count" and not agrees and "terms" in reply:
                note = f"{job.title}: R's are {listed(reply['terms'], quote='', most=30)}."
            quantity = f"{job.title}: {expected.labels[j]}"
            verdict = "agree" if agrees else "differ"
            yield row(quantity, verdict, native, r, gap, limit, note)
