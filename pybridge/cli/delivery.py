"""Delivering a result: to stdout, to files, and to R for checking."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import pybridge as pb
from pybridge.cli.progress import progress
from pybridge.cli.values import Options
from pybridge.errors import PybridgeError
from pybridge.files import (
    COMPANION,
    FIGURE_ENDINGS,
    TABLE_ENDINGS,
    atomic,
    companion_of,
    require_new_folder,
    require_writable,
)
from pybridge.text import listed

if TYPE_CHECKING:
    from pybridge.rbridge.checking import Check
    from pybridge.results import Result

R_DISAGREES = 3
TYPED = "pybridge.arguments"  # the key under which click's context keeps the command as typed
_WITH_CHECK = {".html": "report", ".htm": "report", ".json": "JSON result", ".xlsx": "workbook"}


class Writer(NamedTuple):
    kind: str
    """Of output, which is what it may replace."""
    write: Callable[..., None]
    """Takes the result, the path and `force`."""
    is_data: bool = False
    """Then a codebook may be written beside it."""


class Delivery:
    """Made before the work starts, so that a bad output path costs no waiting."""

    def __init__(
        self,
        options: Options,
        writers: Mapping[str, Writer] | None = None,
        inputs: Iterable[str | None] = (),
        data_sets: Iterable[tuple[str | None, str]] = (),
    ) -> None:
        """`data_sets` are the paths and kinds of files that the command writes by itself."""
        self.paths: tuple[str, ...] = options.pop("output")
        self.as_json, self.check_r, self.r_script, self.export, self.force = map(
            options.pop, ("as_json", "check_r", "r_script", "export", "force")
        )
        self.predict: tuple[str, str] | None = options.pop("predict", None)
        self.writers = dict.fromkeys((".csv", ".tsv"), Writer("table of results", _write_tidy))
        self.writers |= dict.fromkeys(FIGURE_ENDINGS, Writer("figure", _write_figure))
        self.writers |= writers or {}
        new, predicted = self.predict or (None, None)
        read = [options.get(name) for name in ("data", "external", "codebook", "catalog")]
        sources = [*read, new, *inputs]
        tables = [
            (path, kind) for path, kind in [(predicted, "table of predictions"), *data_sets] if path
        ]
        for path, _ in tables:
            _require_ending(path, TABLE_ENDINGS)
        targets = [*((path, self._kind(path)) for path in self.paths), *tables]
        folders = [folder for folder in (self.export, self.r_script) if folder]
        self.written = [*(path for path, _ in targets), *folders]
        self.files = {*sources, *self.written}
        if len({Path(path).expanduser().resolve() for path in self.written}) < len(self.written):
            raise PybridgeError("Two outputs have the same name.")
        for path, kind in targets:
            for source in filter(None, sources):
                require_writable(path, source, force=True)
            require_writable(path, kind=kind, force=self.force)
        data = [p for p in self.paths if (w := self.writers.get(_ending(p))) and w.is_data]
        self.companions = [companion_of(Path(path)) for path in data]
        for companion in self.companions:
            require_writable(companion, options.get("codebook"), kind=COMPANION, force=self.force)
        for folder in folders:
            require_new_folder(folder)

    def _kind(self, path: str) -> str:
        kinds = _WITH_CHECK | {ending: writer.kind for ending, writer in self.writers.items()}
        _require_ending(path, kinds)
        return kinds[_ending(path)]

    def __call__(self, result: Result) -> None:
        """Native results are out before R starts, so nothing that R does can lose them."""
        if not self.as_json:
            click.echo(result.text())
        _notify(result)
        check = None
        try:
            self._write(result, None, self.paths, self.force)
            if self.predict:
                _write_predictions(result, *self.predict, self.force)
            if self.check_r or self.r_script:
                with progress() as show:
                    check = pb.check_r(result, progress=show)
        finally:
            if self.as_json:
                click.echo(_json(result, check))
        if check is not None:
            click.echo(f"\n{check.text() if check.versions else check.heading()}", err=self.as_json)
            _notify(check)
            again = [path for path in self.paths if _ending(path) in _WITH_CHECK]
            self._write(result, check, again, force=True)
        if self.export:
            pb.export(result, self.export, check=check)
        if check is not None and self.r_script:
            check.export(self.r_script)
        for path in self.written:
            click.echo(f"Wrote {path}", err=True)
        for companion in filter(Path.exists, self.companions):
            click.echo(f"Keep {companion} beside it, for its types and labels", err=True)
        if check is not None and self.check_r and not check.ok:
            sys.exit(R_DISAGREES)
        if getattr(result, "interrupted", False):
            sys.exit(1)

    def _write(
        self, result: Result, check: Check | None, paths: Iterable[str], force: bool
    ) -> None:
        for path in paths:
            if (ending := _ending(path)) == ".json":
                with atomic(path, result.source, kind="JSON result", force=force) as scratch:
                    scratch.write_text(_json(result, check), encoding="utf-8")
            elif ending == ".xlsx":
                pb.export(result, path, check=check, force=force)
            elif ending in _WITH_CHECK:
                pb.report(result, path, check=check, command=self._command(result), force=force)
            else:
                self.writers[ending].write(result, path, force=force)

    def _command(self, result: Result) -> str:
        """As typed, without the folders of this machine, and with the seed that was drawn."""
        context = click.get_current_context()
        words = [Path(word).name if word in self.files else word for word in context.meta[TYPED]]
        seed, typed = getattr(result, "seed", None), context.params
        if seed is not None and typed.get("seed", 0) is None and not typed.get("plan"):
            words += ["--seed", str(seed)] * (", seed=" in result.call)
        return shlex.join(["pybridge", *words])


def _ending(path: str) -> str:
    return Path(path).suffix.lower()


def _require_ending(path: str, endings: Iterable[str]) -> None:
    if _ending(path) not in endings:
        choices = listed(endings, quote="", most=20)
        raise click.UsageError(f"Cannot tell what to write to '{path}'; use {choices}.")


def _notify(result: Result) -> None:
    from pybridge.text import wrapped

    for notice in result.notices:
        text = f"Note: {notice}"
        click.echo(wrapped(text, "  ") if sys.stderr.isatty() else text, err=True)


def _json(result: Result, check: Check | None) -> str:
    content = result.to_dict()
    if check:
        content["r_check"] = check.to_dict()["rows"]
        content["r_agrees"] = check.agrees
        content["r_not_checked"] = list(check.not_checked)
        content["r_mice_default"] = check.to_dict()["mice_default"]
    return json.dumps(content, indent=2, allow_nan=False)


def _write_tidy(result: Result, path: str, force: bool) -> None:
    from pybridge.io.writing import write_table

    table = result.tidy().map(lambda cell: ", ".join(cell) if isinstance(cell, tuple) else cell)
    write_table(table, path, result.source, kind="table of results", force=force)


def _write_figure(result: Result, path: str, force: bool) -> None:
    pb.plot(result).save(path, force=force)


def _write_predictions(model: Any, path: str, target: str, force: bool) -> None:
    from pybridge.io.reading import read_like
    from pybridge.io.writing import write_table

    if model.summary()["family"] == "cox":
        click.echo(
            "Note: Predictions are hazard ratios, against a row of zeros and reference levels.",
            err=True,
        )
    new = read_like(path, model.original)
    table = new.assign(**model.predict(new).add_prefix("predicted_"))
    write_table(table, target, kind="table of predictions", force=force)
