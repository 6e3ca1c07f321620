"""The saved form of imputations: a zip of JSON, Arrow and NumPy files. Nothing is pickled."""

from __future__ import annotations

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pybridge.data.declarations import Declarations
from pybridge.data.independence import imputation_number
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice, PybridgeError
from pybridge.files import PathLike, atomic
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import ColumnPlan, Plan
from pybridge.results import plain
from pybridge.version import __version__

FORMAT, VERSION = "pybridge-imputations", 3
ENDING = ".pbi"
_ARRAYS = ("cells", "traces", "computed")
_DECLARED = ("types", "real", "labels", "codes", "missing", "merged", "independent", "notices")


def save(imputed: Imputations, path: PathLike, force: bool) -> None:
    table = imputed.table
    frame, intervals = imputed.frame.copy(deep=False), {}
    for name, dtype in frame.dtypes.items():  # Arrow cannot read back the levels that pd.cut makes.
        if isinstance(dtype, pd.CategoricalDtype) and isinstance(
            dtype.categories, pd.IntervalIndex
        ):
            bins = dtype.categories
            intervals[name] = [
                list(map(str, bins.left)),
                list(map(str, bins.right)),
                bins.closed,
                str(bins.dtype.subtype),
            ]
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
        "plan": asdict(imputed.plan),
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


def is_saved(path: PathLike) -> bool:
    """Whatever the file is called."""
    if not zipfile.is_zipfile(path):
        return Path(path).suffix.lower() == ENDING
    with zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()


def load(path: PathLike, *, independent: bool = False) -> Imputations:
    """Open a file written by `Imputations.save`. `independent` is as in `declare`."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file '{path}'.")
    try:
        with zipfile.ZipFile(file) as archive:
            return _restore(archive, str(file.resolve()), independent)
    except PybridgeError:
        raise
    except (
        zipfile.BadZipFile,
        pa.ArrowException,
        KeyError,
        TypeError,
        ValueError,
        OSError,
        EOFError,
    ) as error:
        raise DataError(
            f"'{path}' is damaged, or is not a file of saved imputations ({error})."
        ) from error


def _restore(archive: zipfile.ZipFile, source: str, independent: bool) -> Imputations:
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] != FORMAT:
        raise ValueError("another format")
    if manifest["format_version"] > VERSION:
        raise DataError(
            f"The file has format version {manifest['format_version']}; upgrade pybridge to open "
            "it."
        )

    def arrays(folder: str) -> dict[str, Any]:
        names = enumerate(manifest.get(folder, []))  # Version 1 has no computed columns.
        return {
            name: np.load(archive.open(f"{folder}/{i}.npy"), allow_pickle=False)
            for i, name in names
        }

    frame: pd.DataFrame = pa.ipc.open_stream(archive.read("data.arrow")).read_pandas()
    frame = frame.astype(dict.fromkeys(manifest["object_columns"], object))
    for name, (left, right, closed, kind) in manifest["intervals"].items():
        bins = pd.IntervalIndex.from_arrays(
            pd.Index(left).astype(kind), pd.Index(right).astype(kind), closed
        )
        frame[name] = frame[name].cat.rename_categories(bins)
    stated = manifest["declarations"] | {
        "notices": _notices(manifest["declarations"]["notices"]),
        "source": source,
    }
    if independent:
        stated["independent"] = True
    if number := imputation_number(frame, Declarations()):  # Version 1 took a stack for patients.
        stated["types"] = {number: "continuous"} | stated["types"]
    table = Table(Declarations(**stated).attached_to(frame), manifest["plan"].get("subject"))
    # The stored types stand, whatever today's rules would make of these columns.
    for name, typed in manifest["columns"].items():
        table.restore(name, typed["kind"], tuple(typed["levels"]))
    cells, plan = arrays("cells"), manifest["plan"]
    if any(
        values.shape != (manifest["m"], len(table[name].missing_rows))
        for name, values in cells.items()
    ):
        raise ValueError("the imputed cells do not fit the data")
    steps = [
        ColumnPlan(**step | {"predictors": tuple(step["predictors"])}) for step in plan["steps"]
    ]
    lists = {key: tuple(value) for key, value in plan.items() if isinstance(value, list)}
    return Imputations(
        table=table.disclosed(),
        m=manifest["m"],
        cells=cells,
        plan=Plan(**plan | lists | {"steps": tuple(steps)}),
        traces=arrays("traces"),
        computed=arrays("computed"),
        iterations=manifest["iterations"],
        seed=manifest["seed"],
        notices=_notices(manifest["notices"]),
        **table.origin,
    )


def _notices(stored: list[dict[str, Any]]) -> tuple[Notice, ...]:
    return tuple(Notice(n["fact"], n["remedy"], tuple(n["columns"])) for n in stored)
