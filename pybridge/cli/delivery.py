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
from pybridge.options.declared import OPTIONS
from pybridge.options.kinds import INPUT
from pybridge.text import listed, wrapped

if TYPE_CHECKING:
    from pybridge.rbridge.checking import Check
    from pybridge.results import Result

OUTPUT = ("output", "export", "force", "json", "check_r", "r_script")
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
    """Made before the work starts, so that a bad output path costs no waiting.

    writers: for the endings that are the command's own.
    inputs: files that it reads, besides those typed.
    tables: the paths and kinds of tables that it writes by itself.
    hint: what to say if no file was asked for.
    """

    def __init__(
        self,
        typed: Mapping[str, Any],
        writers: Mapping[str, Writer] | None = None,
        inputs: Iterable[str | None] = (),
        tables: Iterable[tuple[str, str]] = (),
        hint: str = "",
    ) -> None:
        self.typed = typed
        self.hint = hint
        self.paths: tuple[str, ...] = typed.get("output", ())
        self.force = "force" in typed
        self.writers = dict.fromkeys((".csv", ".tsv"), Writer("table of results", _write_tidy))
        self.writers |= dict.fromkeys(FIGURE_ENDINGS, Writer("figure", _write_figure))
        self.writers |= writers or {}
        read = [typed.get(name) for name, option in OPTIONS.items() if option.kind is INPUT]
        sources = [path for path in (*read, *inputs) if path]
        tables = list(tables)
        if "predict" in typed:
            new, predicted = typed["predict"]
            sources.append(new)
            tables.append((predicted, "table of predictions"))
        for path, _ in tables:
            _require_ending(path, TABLE_ENDINGS)
        targets = [*((path, self._kind(path)) for path in self.paths), *tables]
        folders = [typed[name] for name in ("export", "r_script") if typed.get(name)]
        self.written = [*(path for path, _ in targets), *folders]
        self.files = {*sources, *self.written}
        if len({Path(path).expanduser().resolve() for path in self.written}) < len(self.written):
            raise PybridgeError("Two outputs have the same name.")
        for path, kind in targets:
            for source in sources:
                require_writable(path, source, force=True)
            require_writable(path, kind=kind, force=self.force)
        of_data = [ending for ending, writer in self.writers.items() if writer.is_data]
        self.companions = [companion_of(Path(p)) for p in self.paths if _ending(p) in of_data]
        for companion in self.companions:
            require_writable(companion, typed.get("codebook"), kind=COMPANION, force=self.force)
        for folder in folders:
            require_new_folder(folder)

    def _kind(self, path: str) -> str:
        kinds = _WITH_CHECK | {ending: writer.kind for ending, writer in self.writers.items()}
        _require_ending(path, kinds)
        return kinds[_ending(path)]

    def __call__(self, result: Result) -> None:
        """Native results are out before R starts, so nothing that R does can lose them."""
        as_json = "json" in self.typed
        script = self.typed.get("r_script")
        if not as_json:
            click.echo(result.text())
        _notify(result)
        check = None
        try:
            self._write(result, None, self.paths, self.force)
            if "predict" in self.typed:
                _write_predictions(result, self.typed["predict"], self.force)
            if "check_r" in self.typed or script:
                with progress() as show:
                    check = pb.check_r(result, progress=show)
        finally:
            if as_json:
                click.echo(_json(result, check))
        if check is not None:
            click.echo(f"\n{check.text() if check.versions else check.heading()}", err=as_json)
            _notify(check)
            again = [path for path in self.paths if _ending(path) in _WITH_CHECK]
            self._write(result, check, again, force=True)
        if folder := self.typed.get("export"):
            pb.export(result, folder, check=check)
        if check is not None and script:
            check.export(script)
        for path in self.written:
            click.echo(f"Wrote {path}", err=True)
        for companion in filter(Path.exists, self.companions):
            click.echo(f"Keep {companion} beside it, for its types and labels", err=True)
        if check is not None and "check_r" in self.typed and not check.ok:
            sys.exit(R_DISAGREES)
        if getattr(result, "interrupted", False):
            sys.exit(1)
        if self.hint and not self.paths:
            click.echo(self.hint, err=True)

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
        unseeded = "seed" in context.params and self.typed.keys().isdisjoint({"seed", "plan"})
        if unseeded and (seed := result.seed_to_repeat()) is not None:
            words += ["--seed", str(seed)]
        return shlex.join(["pybridge", *words])


def _ending(path: str) -> str:
    return Path(path).suffix.lower()


def _require_ending(path: str, endings: Iterable[str]) -> None:
    if _ending(path) not in endings:
        choices = listed(endings, quote="", most=20)
        raise click.UsageError(f"Cannot tell what to write to '{path}'; use {choices}.")


def _notify(result: Result) -> None:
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


def _write_predictions(model: Any, paths: tuple[str, str], force: bool) -> None:
    from pybridge.io.reading import read_like
    from pybridge.io.writing import write_table

    if model.summary()["family"] == "cox":
        click.echo(
            "Note: Predictions are hazard ratios, against a row of zeros and reference levels.",
            err=True,
        )
    path, target = paths
    new = read_like(path, model.original)
    table = new.assign(**model.predict(new).add_prefix("predicted_"))
    write_table(table, target, kind="table of predictions", force=force)
