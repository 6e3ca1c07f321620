"""What mice gives with its plain defaults, shown beside a pooled fit. It gets no verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from pybridge.design.study import StudyDesign
from pybridge.errors import RError
from pybridge.imputation.imputations import Imputations
from pybridge.models.estimates import Estimates
from pybridge.models.fit import Fit
from pybridge.rbridge.checks.imputation import MAX_IMPUTED_CELLS, cells_of, hazard_in_r
from pybridge.rbridge.code import Code, Data, block, call, columns, r
from pybridge.rbridge.jobs import Job
from pybridge.rbridge.model_code import Model, long_in_r
from pybridge.rbridge.workspace import Workspace
from pybridge.results import Result
from pybridge.text import number, text_table, wrapped

_TITLE = "mice's default, for information"
_ANOTHER_METHOD = (
    "mice's default, with its five imputations, is another method: it is shown for information, "
    "and need not agree."
)


@dataclass(frozen=True)
class Beside:
    term: str
    estimate: float
    std_error: float
    mice_estimate: float
    mice_std_error: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MiceDefault(Result):
    """The same model after mice's default imputation: shown beside ours, and not compared.

    >>> from pybridge.rbridge.checks.default_mice import MiceDefault
    >>> print(MiceDefault(why_not="It cannot impute these data.").heading())
    mice's default is not shown. It cannot impute these data.
    """

    rows: tuple[Beside, ...] = ()
    why_not: str = ""
    """Why there are no rows."""

    @staticmethod
    def of(job: Job, workspace: Workspace) -> MiceDefault:
        assert job.beside is not None
        if job.why_not:
            return MiceDefault(why_not=job.why_not)
        try:
            reply = workspace.run(job)
        except RError as error:
            return MiceDefault(why_not=str(error))
        if len(reply["estimate"]) != len(job.beside):
            return MiceDefault(why_not="Its fit has other terms than ours.")
        theirs = np.array([reply["estimate"], reply["std_error"]], float).T.tolist()
        pairs = zip(job.beside.itertuples(index=False), theirs, strict=True)
        return MiceDefault(rows=tuple(Beside(*ours, *mice) for ours, mice in pairs))

    def heading(self) -> str:
        return _ANOTHER_METHOD if self.rows else f"mice's default is not shown. {self.why_not}"

    def tidy(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.rows), columns=[f.name for f in fields(Beside)])

    def shown(self) -> pd.DataFrame:
        def written(estimate: float, error: float) -> str:
            return f"{number(estimate)} ({number(error, 2)})"

        lines = [
            (
                row.term,
                written(row.estimate, row.std_error),
                written(row.mice_estimate, row.mice_std_error),
            )
            for row in self.rows
        ]
        return pd.DataFrame(lines, columns=["term", "pybridge (SE)", "mice's default (SE)"])

    def text(self) -> str:
        return f"{wrapped(self.heading())}\n\n{text_table(self.shown())}".rstrip()

    def summary(self) -> dict[str, Any]:
        return {"why_not": self.why_not}


def default_mice_jobs(fit: Estimates) -> Iterator[Job]:
    """R imputes the same columns with mice(data), fits the same model and pools."""
    if not (isinstance(fit, Fit) and fit.terms and fit.pooled and fit.sample.imputations.cells):
        return
    imputed = fit.sample.imputations
    model = Model.of(fit)
    too_long = f"mice would take too long beyond {MAX_IMPUTED_CELLS:,} cells."
    yield Job(
        "mice",
        _TITLE,
        block(model.definitions(), model.prepared(fit.sample)[0], _imputing(imputed, model)),
        r("combined(lapply(lapply(sets, prepared), analyse))"),
        headline=False,
        why_not=model.why_not or (too_long if cells_of(imputed) > MAX_IMPUTED_CELLS else ""),
        conventions=(_ANOTHER_METHOD,),
        beside=fit.tidy().loc[fit.estimable, ["term", "estimate", "std_error"]],
    )


def _imputing(imputed: Imputations, model: Model) -> Code:
    """Leaves `sets`. The Nelson-Aalen hazard stands in for a survival time."""
    plan, table, formula = imputed.plan, imputed.table, model.regression.formula
    names = [name for name in plan.columns if name in table.names]
    wanted = tuple(dict.fromkeys([*names, *model.data().columns]))
    subject = plan.subject or model.data().subject
    lines = [r("observed <- @data", data=Data(table, wanted, subject))]
    used = columns(names)
    long = None
    if plan.subject:
        # The model's own `long` may tell the visits by another column.
        visits = long_in_r(StudyDesign(table, plan.subject, plan.time), formula.measured)
        long = r("local(@visits)", visits=visits)
    elif formula.pair == "Surv":
        lines.append(hazard_in_r(formula, table))
        names = [name for name in names if name not in formula.response[0].columns]
        used = r("c(@names, column(.hazard))", names=columns(names))
    needed = [name for name in model.regression.columns if name in imputed.cells and name in names]
    sets = call("impute_by_default", r("observed"), used, columns(needed), long=long)
    seed = call("set.seed", (imputed.seed or 0) % 2**31)
    return block(*lines, seed, r("sets <- @sets", sets=sets))
