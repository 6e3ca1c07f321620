"""pb.to_long: wide data as long."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.data.cleaning import with_text_names
from pybridge.data.declarations import Declarations, as_names
from pybridge.errors import DataError, require_known
from pybridge.text import listed


def to_long(
    data: pd.DataFrame,
    repeated: Mapping[str, Sequence[str]],
    *,
    id: str = "id",
    time: str = "visit",
    times: Sequence[object] | None = None,
) -> pd.DataFrame:
    """Wide data as long. `repeated` lists each measure's columns: {"sbp": ["sbp0", "sbp1"]}.

    Visits are numbered from 0 unless `times` names them. Subjects are numbered if there is no `id`.

    >>> import pandas as pd
    >>> wide = pd.DataFrame({"sbp0": [140, 150], "sbp1": [135, 142]})
    >>> list(pb.to_long(wide, {"sbp": ["sbp0", "sbp1"]}))
    ['id', 'visit', 'sbp']
    """
    known = Declarations.of(data)
    wide = with_text_names(data)
    groups = {name: as_names(columns) for name, columns in repeated.items()}
    used = [column for columns in groups.values() for column in columns]
    for column in used:
        require_known(column, wide.columns, "column")
    times = list(range(max(map(len, groups.values()), default=0)) if times is None else times)
    if len(times) < 2 or any(len(columns) != len(times) for columns in groups.values()):
        raise DataError("Each repeated measure needs one column for each of two or more visits.")
    rest = wide.drop(columns=used)
    if taken := [name for name in (time, *groups) if name in rest]:
        raise DataError(f"The data have a column {listed(taken)} already; choose another name.")
    if id not in rest:
        rest.insert(0, id, np.arange(1, len(rest) + 1))
    parts = [
        rest.assign(**{time: when}, **{name: wide[columns[j]] for name, columns in groups.items()})
        for j, when in enumerate(times)
    ]
    long = pd.concat(parts, ignore_index=True)
    if isinstance(times[0], str):
        long[time] = pd.Categorical(long[time], times, ordered=True)
    real = {
        name: [v for column in columns for v in known.real.get(column, [])]
        for name, columns in groups.items()
    }
    types = {
        name: known.types[columns[0]]
        for name, columns in groups.items()
        if columns[0] in known.types
    }
    return replace(
        known,
        independent=False,
        real=real | known.real,
        types=types | known.types | {id: "identifier"},
    ).attached_to(long)
