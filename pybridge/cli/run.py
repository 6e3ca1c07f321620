"""One run of a command: from what was typed to a call of its function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

import pybridge as pb
from pybridge.cli.delivery import Delivery
from pybridge.cli.progress import progress
from pybridge.options.declared import declared, reading_options
from pybridge.signatures import REQUIRED, parameters

if TYPE_CHECKING:
    from pybridge.cli.command import Command


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Run:
    command: Command
    typed: Mapping[str, Any]
    """The options that were given, not yet parsed."""

    def call_and_deliver(self) -> None:
        deliver = Delivery(self.typed)
        deliver(self.result())

    def result(self) -> Any:
        """Of the command's function, on the data."""
        data = self._read() if "data" in self.typed else None
        arguments = self.arguments(data)
        leading = [arguments.pop("formula", None), data] if self.command.takes_formula else [data]
        return self.call(getattr(pb, self.command.function), *leading, **arguments)

    def call(self, function: Callable[..., Any], *leading: Any, **arguments: Any) -> Any:
        if "progress" not in parameters(self.command.function):
            return function(*leading, **arguments)
        with progress() as show:
            return function(*leading, **arguments, progress=show)

    def arguments(self, data: Any = None) -> dict[str, Any]:
        """Those of the function that were given, but for the data."""
        offered = self.command.offered
        found = self.values((name for name in offered if name != "data"), _columns(data))
        needs_visits = REQUIRED in (offered.get("time"), offered.get("model"))
        if needs_visits and not (self.typed.get("id") and self.typed.get("time")):
            raise click.UsageError("Give --id and --time, or --wide.")
        if self.command.repeated and (model := self.command.repeated.model(self.typed)):
            found["model"] = model
        # An empty list, as from --exclude "$NONE", leaves the default.
        return {k: v for k, v in found.items() if v != [] or offered[k] is REQUIRED}

    def values(self, names: Iterable[str], columns: Sequence[str] = ()) -> dict[str, Any]:
        """Those of these options that were given, as Python takes them."""
        found = {}
        for name in filter(self.typed.__contains__, names):
            try:
                found[name] = declared(self.command.key, name).kind.parse(self.typed[name], columns)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint=flag(name)) from error
        return found

    def _read(self) -> Any:
        if not self.command.imputations:
            return self._read_table()
        from pybridge.imputation.storage.long_form import is_long_form
        from pybridge.imputation.storage.saving import is_saved
        from pybridge.io.formats.r_files import NoDataFrame

        path = self.typed["data"]
        if is_saved(path):
            if (self.typed.keys() - {"independent"}) & {*reading_options(), "wide"}:
                raise click.UsageError(
                    "Saved imputations are already typed; give reading options to impute."
                )
            return pb.load(path, independent="independent" in self.typed)
        try:
            data = self._read_table()
        except NoDataFrame:
            return pb.read_mids(path)
        return pb.from_long(data) if is_long_form(data) else data

    def _read_table(self) -> Any:
        data = pb.read(self.typed["data"], **self.values(reading_options()))
        if measures := self.values(["wide"], _columns(data)).get("wide"):
            return pb.to_long(data, measures, id=self.typed["id"], time=self.typed["time"])
        return data


def _columns(data: Any) -> list[str]:
    """Of a DataFrame, of imputations, or of no data."""
    from pandas import DataFrame

    if data is None:
        return []
    return list(data.columns if isinstance(data, DataFrame) else data.table.names)
