"""A hash of a data set's names and cells, whatever file they came from."""

from __future__ import annotations

import hashlib

import pandas as pd


def fingerprint(*frames: pd.DataFrame | None) -> str:
    digest = hashlib.sha256()
    for frame in frames:
        if frame is None:
            continue
        for name, cells in frame.items():
            numeric = cells.dtype.kind in "biuf"
            comparable = cells.astype("float64") if numeric else cells.astype("str")
            digest.update(str(name).encode(errors="replace"))
            digest.update(pd.util.hash_pandas_object(comparable, index=False).to_numpy().tobytes())
    return digest.hexdigest()
