"""pb.load: opening saved imputations."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pybridge.data.declarations import Declarations
from pybridge.data.independence import imputation_number
from pybridge.data.table import Table
from pybridge.errors import DataError, Notice
from pybridge.files import PathLike
from pybridge.imputation.imputations import Imputations
from pybridge.imputation.plan import ColumnPlan, Omission, Plan
from pybridge.imputation.storage.migration import migrated
from pybridge.imputation.storage.saving import FORMAT, VERSION

_DAMAGE = (
    zipfile.BadZipFile,
    pa.ArrowException,
    KeyError,
    TypeError,
    ValueError,
    OSError,
    EOFError,
)


def load(path: PathLike, *, independent: bool = False) -> Imputations:
    """Open a file written by `Imputations.save`. `independent` is as in `declare`.

    >>> pb.impute(pb.demo_cohort(), m=2, seed=1).save("icu.pbi")
    >>> pb.load("icu.pbi").m
    2
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file '{path}'.")
    try:
        with zipfile.ZipFile(file) as archive:
            return _restore(archive, str(file.resolve()), independent)
    except _DAMAGE as error:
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
    manifest = migrated(manifest)

    def arrays(folder: str) -> dict[str, Any]:
        names = enumerate(manifest[folder])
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
    table = Table(Declarations(**stated).attached_to(frame), manifest["plan"]["subject"])
    # The stored types stand, whatever today's rules would make of these columns.
    for name, typed in manifest["columns"].items():
        table.restore(name, typed["kind"], tuple(typed["levels"]))
    cells = arrays("cells")
    if any(
        values.shape != (manifest["m"], len(table[name].missing_rows))
        for name, values in cells.items()
    ):
        raise ValueError("the imputed cells do not fit the data")
    return Imputations(
        table=table.disclosed(),
        m=manifest["m"],
        cells=cells,
        plan=_plan(manifest["plan"]),
        traces=arrays("traces"),
        computed=arrays("computed"),
        iterations=manifest["iterations"],
        seed=manifest["seed"],
        notices=_notices(manifest["notices"]),
        **table.origin,
    )


def _notices(stored: list[dict[str, Any]]) -> tuple[Notice, ...]:
    return tuple(Notice(n["code"], n["fact"], n["remedy"], tuple(n["columns"])) for n in stored)


def _plan(stored: dict[str, Any]) -> Plan:
    steps = []
    for step in stored["steps"]:
        left_out = {name: Omission[why] for name, why in step["left_out"].items()}
        steps.append(ColumnPlan(**_with_tuples(step | {"left_out": left_out})))
    terms = tuple(map(tuple, stored["terms"]))
    return Plan(**_with_tuples(stored | {"steps": steps, "terms": terms}))


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}
