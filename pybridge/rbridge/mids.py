"""Imputations as a real `mids` object of mice, in an .rds file."""

from __future__ import annotations

from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import Declarations, spell
from pybridge.errors import DataError
from pybridge.files import PathLike, atomic
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.storage.long_form import from_long
from pybridge.numerics.linalg import Array
from pybridge.rbridge.runtime.session import Session
from pybridge.text import listed

_DAY = 86_400  # seconds


def write_mids(imputed: Imputations, path: PathLike, *, force: bool = False) -> None:
    """In R, readRDS(path) then works with complete(), with(), pool() and plot(). Needs R.

    It names the methods that were run. mice lacks lrd, negbin and tobit, so it cannot go on with
    such chains.

    >>> pb.write_mids(pb.impute(pb.demo_cohort(), m=2, seed=1), "imp.rds")  # doctest: +SKIP
    """
    if imputed.computed:
        raise DataError(
            f"A mids cannot hold {listed(imputed.computed)}, whose observed cells differ between "
            "imputations. Export the long table instead."
        )
    table = imputed.table
    long = imputed.long()
    columns: dict[str, Any] = {name: long[name].to_numpy(float) for name in (".imp", ".id")}
    levels = {}
    classes = []
    for number, name in enumerate(table.names):
        cells = long[name]
        if name in imputed.plan.columns and table[name].levels:
            words = cells.astype(object).map(spell, na_action="ignore")
            ordered = table[name].kind == "ordinal"
            cells = words.astype(pd.CategoricalDtype(table[name].spellings, ordered))
        columns[f"v{number}"], levels[f"v{number}"], kind = _for_r(cells)
        classes.append(kind)
    arguments = {
        "long": columns,
        "titles": table.names,
        "levels": levels,
        "classes": classes,
        "labels": [imputed.labels.get(name, "") for name in table.names],
        "model": _model(imputed),
    }
    with atomic(path, imputed.source, kind="mids", force=force) as scratch, Session() as session:
        session.call("mids", "write_mids", arguments | {"path": str(scratch)})


def _for_r(cells: pd.Series) -> tuple[Array, Array, str]:
    """The cells, any levels, and the class that they are to have."""
    levels = np.array([], str)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = np.array(list(map(spell, cells.cat.categories)), str)
        codes = cells.cat.codes.where(cells.notna()).to_numpy(float)
        return codes, levels, "ordered" if cells.cat.ordered else "factor"
    if pd.api.types.infer_dtype(cells) in ("date", "datetime", "datetime64"):
        elapsed = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
        seconds = elapsed.dt.total_seconds().to_numpy(float)
        if (seconds % _DAY > 0).any():
            return seconds, levels, "POSIXct"
        return seconds / _DAY, levels, "Date"
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan), levels, "numeric"
    return cells.astype("str").to_numpy(object), levels, "character"


def _model(imputed: Imputations) -> dict[str, Any]:
    """By column: the method, the predictors, and the chains' means and variances."""
    names, plan = imputed.table.names, imputed.plan
    sweeps = max((trace.shape[2] for trace in imputed.traces.values()), default=0)
    owner = {step.column: step.repeats or step.column for step in plan.steps}
    methods = dict.fromkeys(names, "")
    predictors = np.zeros((len(names), len(names)))
    moments = np.full((2, imputed.m, sweeps, len(names)), np.nan)
    for j, name in enumerate(names):
        steps = plan.steps_of(name) if name in imputed.cells else []
        for step in steps:
            methods[name] = step.method
            used = {owner.get(predictor, predictor) for predictor in step.predictors} - {name}
            predictors[j, np.isin(names, list(used))] = 1
        # In long data each visit has its own trace; the last visit's is the slowest to settle.
        for trace in (imputed.traces[s.column] for s in steps if s.column in imputed.traces):
            moments[:, :, : trace.shape[2], j] = trace[0], trace[1] ** 2
    return {
        "methods": list(methods.values()),
        "predictors": predictors.ravel(),
        "sweeps": sweeps,
        "means": moments[0].ravel(),
        "variances": moments[1].ravel(),
    }


def read_mids(path: PathLike) -> Imputations:
    """Imputations that mice made and saveRDS wrote. Needs R.

    >>> pb.fit("delirium ~ male", pb.read_mids("imp.rds"))  # doctest: +SKIP
    """
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise DataError(f"There is no file '{path}'.")
    with Session() as session:
        reply = session.call("mids", "read_mids", {"path": str(file)})
    parts = zip(reply["columns"], reply["levels"], reply["classes"], strict=True)
    long = pd.DataFrame(dict(zip(reply["titles"], starmap(_from_r, parts), strict=True)))
    copies = int(reply["m"][0]) + 1
    long[".imp"], long[".id"] = np.divmod(np.arange(len(long)), len(long) // copies)
    labels = {n: text for n, text in zip(reply["titles"], reply["labels"], strict=True) if text}
    imputed = from_long(Declarations(labels=labels, source=str(file)).attached_to(long))
    methods = dict(zip(reply["titles"], reply["methods"], strict=True))
    steps = [replace(s, method=methods[s.column] or s.method) for s in imputed.plan.steps]
    return replace(imputed, plan=replace(imputed.plan, steps=tuple(steps)))


def _from_r(cells: list[Any], levels: list[str], kind: str) -> pd.Series:
    if kind == "character":
        return pd.Series(cells, dtype="str")
    numbers = pd.Series(cells, dtype=float)
    if kind in ("factor", "ordered"):
        codes = numbers.fillna(-1).astype(int)
        return pd.Series(pd.Categorical.from_codes(codes, levels, kind == "ordered"))
    if kind in ("Date", "POSIXct"):
        return pd.to_datetime(numbers, unit="D" if kind == "Date" else "s")
    return numbers
