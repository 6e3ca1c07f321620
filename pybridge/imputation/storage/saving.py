"""The saved form of imputations: a zip of JSON, Arrow and NumPy files. Nothing is pickled."""

from __future__ import annotations

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pybridge.errors import DataError
from pybridge.files import IMPUTATIONS_ENDING, PathLike, atomic
from pybridge.imputation.plan import Plan
from pybridge.results import plain
from pybridge.version import __version__

if TYPE_CHECKING:
    from pybridge.imputation.imputations import Imputations

FORMAT, VERSION = "pybridge-imputations", 4
_ARRAYS = ("cells", "traces", "computed")
_DECLARED = ("types", "real", "labels", "codes", "missing", "merged", "independent", "notices")


def save(imputed: Imputations, path: PathLike, force: bool) -> None:
    table = imputed.table
    frame = imputed.frame.copy(deep=False)
    intervals = {}
    for name, dtype in frame.dtypes.items():  # Arrow cannot read back the levels that pd.cut makes.
        bins = getattr(dtype, "categories", None)
        if isinstance(bins, pd.IntervalIndex):
            ends = [list(map(str, side)) for side in (bins.left, bins.right)]
            intervals[name] = [*ends, bins.closed, str(bins.dtype.subtype)]
            frame[name] = frame[name].cat.rename_categories(str)
    try:
        data = pa.Table.from_pandas(frame)
        data.slice(0, 1).to_pandas()
    except (pa.ArrowException, TypeError) as error:
        raise DataError(
            f"A column holds values that cannot be saved; make it text. {error}"
        ) from error
    typed = {
        c.name: {"kind": c.kind, "levels": c.spellings} for c in table.columns(imputed.plan.columns)
    }
    manifest = {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": __version__,
        "m": imputed.m,
        "iterations": imputed.iterations,
        "seed": imputed.seed,
        "plan": _stored_plan(imputed.plan),
        "notices": imputed.notices,
        "declarations": {key: getattr(imputed.declarations, key) for key in _DECLARED},
        "columns": typed,
        "object_columns": [
            name for name, dtype in imputed.frame.dtypes.items() if dtype == np.dtype(object)
        ],
        "intervals": intervals,
        **{folder: list(getattr(imputed, folder)) for folder in _ARRAYS},
    }
    with (
        atomic(path, imputed.source, kind="imputations file", force=force) as scratch,
        zipfile.ZipFile(scratch, "w") as archive,
    ):
        archive.writestr("manifest.json", json.dumps(plain(manifest), indent=1))
        with archive.open("data.arrow", "w", force_zip64=True) as member:
            options = pa.ipc.IpcWriteOptions(compression="zstd")
            with pa.ipc.new_stream(member, data.schema, options=options) as writer:
                writer.write_table(data)
        for folder in _ARRAYS:
            for number, array in enumerate(getattr(imputed, folder).values()):
                with archive.open(f"{folder}/{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def _stored_plan(plan: Plan) -> dict[str, Any]:
    stored = asdict(plan)
    for step in stored["steps"]:
        step["left_out"] = {name: why.name for name, why in step["left_out"].items()}
    return stored


def is_saved(path: PathLike) -> bool:
    """Whatever the file is called."""
    if not zipfile.is_zipfile(path):
        return Path(path).suffix.lower() == IMPUTATIONS_ENDING
    with zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()
