"""A folder that reproduces a check's R column with R alone."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.writing import write_table
from pybridge.errors import PybridgeError
from pybridge.files import PathLike, atomic, require_new_folder, shipped
from pybridge.rbridge.jobs import Job

_OPENING = """\
# Reproduces the R column of a pybridge check. In this folder, run: Rscript check.R
# quantities.csv names each figure and holds pybridge's value; results.csv gets R's beside it.
# The data files use the column names that scripts/common.R describes.
source("scripts/common.R")
found <- list()
"""
_CLOSING = """
results <- read.csv("quantities.csv", encoding = "UTF-8")
value <- function(job, key, position) c(found[[job]][[key]], NA)[position]
results$r <- mapply(value, results$job, results$key, results$position, USE.NAMES = FALSE)
results <- results[c("reference", "quantity", "native", "r")]
write.csv(results, "results.csv", row.names = FALSE, fileEncoding = "UTF-8")
print(results, right = FALSE)
"""


def write_folder(jobs: Sequence[Job], folder: PathLike) -> None:
    require_new_folder(folder)
    if not jobs:
        raise PybridgeError("This result has no check in R to reproduce.")
    with atomic(folder) as scratch:
        (scratch / "scripts").mkdir(parents=True)
        for script in {"common", *(job.script for job in jobs)}:
            shutil.copyfile(
                shipped("r_scripts") / f"{script}.R", scratch / "scripts" / f"{script}.R"
            )
        code, quantities = [_OPENING], []
        for number, job in enumerate(jobs, 1):
            arguments = (
                f"    {name} = {_literal(value, scratch, number)}"
                for name, value in job.arguments().items()
            )
            code += [
                f"# {job.title}",
                f'source("scripts/{job.script}.R")',
                f'if (requireNamespace("{job.reference}", quietly = TRUE)) {{',
                f"  found$job{number} <- {job.function}(",
                ",\n".join(arguments),
                "  )\n}\n",
            ]
            quantities += [
                (
                    f"job{number}",
                    part.key,
                    j + 1,
                    job.reference,
                    f"{job.title}: {part.labels[j]}",
                    part.native[j],
                )
                for part in job.expected
                for j in part.positions()
            ]
        columns = ["job", "key", "position", "reference", "quantity", "native"]
        write_table(pd.DataFrame(quantities, columns=columns), scratch / "quantities.csv")
        (scratch / "check.R").write_text("\n".join(code) + _CLOSING, encoding="utf-8")


def _literal(value: Any, folder: Path, number: int) -> str:
    if isinstance(value, pd.DataFrame):
        write_table(value, folder / f"data{number}.csv", missing="NA")
        return f'read.csv("data{number}.csv", colClasses = "numeric")'
    values = np.atleast_1d(value)
    if values.dtype.kind == "U":
        words = [f'"{word}"' for word in values]
    else:
        words = [
            f"{item:.17g}".replace("nan", "NA").replace("inf", "Inf")
            for item in values.astype(float)
        ]
    return words[0] if len(words) == 1 else f"c({', '.join(words)})"
