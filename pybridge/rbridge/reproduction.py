"""A folder that reproduces a check's R column with R alone."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

import pandas as pd

from pybridge.errors import PybridgeError
from pybridge.files import PathLike, atomic, require_new_folder
from pybridge.io.writing import write_table
from pybridge.rbridge.code import COMMA, Code, Data, Rendering, block, is_plain, merged, r
from pybridge.rbridge.jobs import Job
from pybridge.rbridge.workspace import helper_scripts
from pybridge.text import commented, listed

_WIDTH = 100
_DEFINITIONS = ("formula", "long", "analyse", "imputation_model", "prepared")
_OPENING = """\
# Reproduces the R column of a pybridge check. In this folder, run: Rscript check.R
# quantities.csv names each figure and holds pybridge's value; results.csv gets R's beside it.
# Functions that are not from R or a package are in scripts/."""
_CLOSING = """\
results <- read.csv("quantities.csv", encoding = "UTF-8")
value <- function(check, key, position) unname(c(answers[[check]][[key]], NA)[position])
results$r <- mapply(value, results$check, results$key, results$position, USE.NAMES = FALSE)
results$difference <- results$native - results$r
results <- results[c("reference", "quantity", "native", "r", "difference")]
write.csv(results, "results.csv", row.names = FALSE, fileEncoding = "UTF-8")
options(width = 200)
print(results, right = FALSE)"""

_BESIDE = """\
beside <- read.csv("mice_default.csv", encoding = "UTF-8")
beside$mice_estimate <- answers[[@number]]$estimate
beside$mice_std_error <- answers[[@number]]$std_error
write.csv(beside, "mice_default.csv", row.names = FALSE, fileEncoding = "UTF-8")
print(beside, right = FALSE)"""


def write_folder(jobs: Sequence[Job], folder: PathLike) -> None:
    require_new_folder(folder)
    if not jobs:
        raise PybridgeError("This result has no check in R to reproduce.")
    data = merged(part for job in jobs for part in job.data)
    body = "\n\n".join(_sections(jobs, data))
    scripts = _needed(body)
    sources = "\n".join(f'source("scripts/{path.name}")' for path in scripts)
    with atomic(folder) as scratch:
        (scratch / "scripts").mkdir(parents=True)
        for path in scripts:
            shutil.copyfile(path, scratch / "scripts" / path.name)
        for variable, part in data.items():
            write_table(part.numbers(), scratch / f"{variable}.csv", missing="NA")
        write_table(_quantities(jobs), scratch / "quantities.csv")
        for job in jobs:
            if job.beside is not None:
                write_table(job.beside, scratch / "mice_default.csv")
        script = f"{_OPENING}\n{sources}\n\n{body}\n\n{_CLOSING}\n"
        (scratch / "check.R").write_text(script, encoding="utf-8")


def _sections(jobs: Sequence[Job], data: dict[str, Data]) -> Iterator[str]:
    """The code that reads each data set, then that of each job."""
    variables = {id(part.source): variable for variable, part in data.items()}
    sources = [{id(part.source) for part in job.data} for job in jobs]
    for variable, part in data.items():
        users = [number for number, used in enumerate(sources, 1) if id(part.source) in used]
        comment = f"For check {listed(users, quote='', most=len(users))}."
        yield _section([comment], _reading(variable, part), variables, {})
    yield "answers <- list()"
    defined: dict[str, str] = {}
    for number, job in enumerate(jobs, 1):
        answer = r("answers[[@number]] <- @answer", number=number, answer=job.answer)
        comments = [f"{number}. {job.title} ({job.reference})", *job.conventions]
        if job.beside is not None:
            answer = block(answer, r(_BESIDE, number=number))
        yield _section(comments, block(job.setup, answer), variables, defined)


def _reading(variable: str, data: Data) -> Code:
    options = 'colClasses = "numeric", blank.lines.skip = FALSE'
    reading = f'{variable} <- read.csv("{variable}.csv", {options})'
    if not all(map(is_plain, data.names)):
        reading += f"\nnames({variable}) <- plain_name(@names)"
    return block(r(reading, names=data.names), data.typing(variable))


def _section(
    comments: Sequence[str], code: Code, variables: dict[int, str], defined: dict[str, str]
) -> str:
    rendering = Rendering()
    statements = re.split(r"\n(?=[^\s}])", rendering(code, variables))
    text = "\n".join(one for one in statements if not _said_before(one, defined))
    if rendering.unusual_names:
        names = rendering(
            r("@names", names=list(dict.fromkeys(rendering.unusual_names))), variables
        )
        text = f"plainly({{\n{indent(text, '  ')}\n}}, {names})"
    return "\n".join([*commented(comments, _WIDTH - 2), *map(_folded, text.split("\n"))])


def _said_before(statement: str, defined: dict[str, str]) -> bool:
    """Each job defines its model, which a script need not do again while it stays the same."""
    name = statement.partition(" <- ")[0]
    if name not in _DEFINITIONS:
        return False
    # R's variable `made` holds other data in each job, so what is built from it is never the same.
    same = defined.get(name) == statement and not statement.endswith("made)")
    defined[name] = statement
    return same


def _folded(line: str) -> str:
    margin = " " * (len(line) - len(line.lstrip()) + 2)
    first, *others = line.split(COMMA)
    lines = [first]
    for piece in others:
        if len(lines[-1]) + len(piece) + 3 > _WIDTH:
            lines[-1] += ","
            lines.append(margin + piece)
        else:
            lines[-1] += f", {piece}"
    return "\n".join(lines)


def _needed(code: str) -> list[Path]:
    """common.R, the scripts that define what this code calls, and those that they call in turn."""
    texts = {path: path.read_text(encoding="utf-8") for path in helper_scripts()}
    defined = {
        path: set(re.findall(r"^(\w+) <- ", text, re.MULTILINE)) for path, text in texts.items()
    }
    found: set[Path] = set()
    while True:
        words = set(re.findall(r"\w+", code))
        more = {p for p in texts if p.stem == "common" or defined[p] & words} - found
        if not more:
            return [path for path in texts if path in found]
        found |= more
        code = "\n".join(re.sub("#.*", "", texts[path]) for path in more)


def _quantities(jobs: Sequence[Job]) -> pd.DataFrame:
    rows = [
        (number, part.key, j + 1, job.reference, f"{job.title}: {part.labels[j]}", part.native[j])
        for number, job in enumerate(jobs, 1)
        for part in job.expected
        for j in part.positions()
    ]
    columns = ["check", "key", "position", "reference", "quantity", "native"]
    return pd.DataFrame(rows, columns=columns)
