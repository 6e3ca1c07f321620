"""Delivering a result: to stdout, to files, and to R for checking."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pybridge as pb
from pybridge.cli.progress import progress
from pybridge.cli.values import Options
from pybridge.errors import PybridgeError, listed
from pybridge.files import FIGURE_ENDINGS, atomic, require_new_folder, require_writable

if TYPE_CHECKING:
    from pybridge.rbridge.checking import Check
    from pybridge.results import Result

Writer = Callable[[Any, str], None]
R_DISAGREES = 3
TYPED = "pybridge.arguments"  # the key under which click's context keeps the command as typed
_WITH_CHECK = (".html", ".htm", ".json", ".xlsx")


class Delivery:
    """Made before the work starts, so that a bad output path costs no waiting."""

    def __init__(
        self,
        options: Options,
        writers: Mapping[str, Writer] | None = None,
        inputs: Iterable[str | None] = (),
    ) -> None:
        self.paths: tuple[str, ...] = options.pop("output")
        self.as_json, self.check_r, self.r_script, self.export = map(
            options.pop, ("as_json", "check_r", "r_script", "export")
        )
        self.predict: tuple[str, str] | None = options.pop("predict", None)
        self.writers: dict[str, Writer] = {".csv": _write_tidy, ".tsv": _write_tidy}
        self.writers |= dict.fromkeys(FIGURE_ENDINGS, _write_figure) | dict(writers or {})
        new, predicted = self.predict or (None, None)
        sources = [options.get("data"), options.get("external"), new, *inputs]
        targets = [*self.paths, *filter(None, [predicted])]
        self.files = {*sources, *targets, self.r_script, self.export}
        for path in targets:
            for source in sources:
                require_writable(path, source)
        if len(set(map(require_writable, targets))) < len(targets):
            raise PybridgeError("Two outputs have the same name.")
        endings = [*_WITH_CHECK, *self.writers]
        for path in self.paths:
            if _ending(path) not in endings:
                choices = listed(endings, quote="", most=20)
                raise click.UsageError(f"Cannot tell what to write to '{path}'; use {choices}.")
        for folder in filter(None, [self.r_script, self.export]):
            require_new_folder(folder)

    def __call__(self, result: Result) -> None:
        """Native results are out before R starts, so nothing that R does can lose them."""
        if not self.as_json:
            click.echo(result.text())
        _notify(result)
        check = None
        try:
            self._write(result, None, self.paths)
            if self.predict:
                _write_predictions(result, *self.predict)
            if self.check_r or self.r_script:
                with progress() as show:
                    check = pb.check_r(result, progress=show)
        finally:
            if self.as_json:
                click.echo(_json(result, check))
        if check is not None:
            click.echo(f"\n{check.text() if check.versions else check.heading()}", err=self.as_json)
            _notify(check)
            self._write(
                result, check, [path for path in self.paths if _ending(path) in _WITH_CHECK]
            )
        if self.export:
            pb.export(result, self.export, check=check)
        if check is not None and self.r_script:
            check.export(self.r_script)
        for path in filter(
            None, [*self.paths, *(self.predict or ())[1:], self.export, self.r_script]
        ):
            click.echo(f"Wrote {path}", err=True)
        if check is not None and self.check_r and not check.ok:
            sys.exit(R_DISAGREES)
        if getattr(result, "interrupted", False):
            sys.exit(1)

    def _write(self, result: Result, check: Check | None, paths: Iterable[str]) -> None:
        for path in paths:
            if (ending := _ending(path)) == ".json":
                with atomic(path, result.source) as scratch:
                    scratch.write_text(_json(result, check), encoding="utf-8")
            elif ending == ".xlsx":
                pb.export(result, path, check=check)
            elif ending in _WITH_CHECK:
                pb.report(result, path, check=check, command=self._command(result))
            else:
                self.writers[ending](result, path)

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


def _notify(result: Result) -> None:
    from pybridge.results import wrapped

    for notice in result.notices:
        text = f"Note: {notice}"
        click.echo(wrapped(text, "  ") if sys.stderr.isatty() else text, err=True)


def _json(result: Result, check: Check | None) -> str:
    content = result.to_dict() | ({"r_check": check.to_dict()["rows"]} if check else {})
    return json.dumps(content, indent=2, allow_nan=False)


def _write_tidy(result: Result, path: str) -> None:
    from pybridge.data.writing import write_table

    table = result.tidy().map(lambda cell: ", ".join(cell) if isinstance(cell, tuple) else cell)
    write_table(table, path, result.source)


def _write_figure(result: Result, path: str) -> None:
    pb.plot(result).save(path)


def _write_predictions(model: Any, path: str, target: str) -> None:
    from pybridge.data.reading import read_like
    from pybridge.data.writing import write_table

    if model.summary()["family"] == "cox":
        click.echo(
            "Note: Predictions are hazard ratios, against a row of zeros and reference levels.",
            err=True,
        )
    new = read_like(path, model.given)
    write_table(new.assign(**model.predict(new).add_prefix("predicted_")), target)
