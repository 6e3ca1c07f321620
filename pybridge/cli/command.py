"""A command, built from a public function's parameters and the declarations of the options."""

from functools import cached_property, partial
from typing import Any

import click
from click.core import ParameterSource

from pybridge.cli.delivery import OUTPUT
from pybridge.cli.repeated import SUBJECTS, Repeated
from pybridge.cli.run import Run, flag
from pybridge.options.declared import declared, reading_options
from pybridge.options.kinds import FLAG, NAMES
from pybridge.signatures import REQUIRED, parameters

PYTHON_ONLY = ("progress",)


class Command(click.Command):
    """Its callback takes a `Run`, and the first line of its docstring is its summary.

    function: the public function whose parameters it offers; by default, its namesake.
    repeated: how it makes that function's `model`.
    own: options that the callback reads, which the function lacks.
    only: the parameters to offer, if not all.
    optional: parameters that the function requires, but the callback can find elsewhere.
    imputations: whether DATA may be imputations.
    """

    def __init__(
        self,
        name: str,
        function: str = "",
        repeated: Repeated | None = None,
        own: tuple[str, ...] = (),
        only: tuple[str, ...] = (),
        optional: tuple[str, ...] = (),
        imputations: bool = False,
        **attributes: Any,
    ) -> None:
        super().__init__(name, short_help=attributes["help"].splitlines()[0], **attributes)
        del self.params  # They are built when needed, which for most commands is never.
        self.key = name.replace("-", "_")
        self.function = function or self.key
        self.repeated = repeated
        self.own = own
        self.only = only
        self.optional = optional
        self.imputations = imputations

    @cached_property
    def offered(self) -> dict[str, Any]:
        """The function's parameters that the command line can set, with their defaults."""
        defaults = parameters(self.function) | dict.fromkeys(self.optional)
        return {name: defaults[name] for name in self.only or defaults if name not in PYTHON_ONLY}

    @property
    def takes_formula(self) -> bool:
        """As an argument, like the function."""
        return next(iter(self.offered)) == "formula"

    def sections(self) -> dict[str, dict[str, Any]]:
        """The options under each heading of the help, with their defaults."""
        visits = dict.fromkeys(SUBJECTS) if self.repeated or "time" in self.offered else {}
        heading = "Repeated measures"
        if self.repeated:
            visits |= self.repeated.defaults()
            heading += f" (with --id, the model is {self.repeated.implied} by default)"
        elsewhere = ("data", "model", *visits)
        main = {name: default for name, default in self.offered.items() if name not in elsewhere}
        if self.takes_formula:
            main["formula"] = None
        return {
            "Options": main | dict.fromkeys(self.own),
            heading: visits,
            "Output": dict.fromkeys(OUTPUT),
            "Reading DATA": dict.fromkeys(reading_options() if "data" in self.offered else ()),
        }

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        found: list[click.Parameter] = []
        if "data" in self.offered:
            required = self.offered["data"] is REQUIRED
            found.append(click.Argument(["data"], required, type=click.Path(dir_okay=False)))
        if self.takes_formula:
            found.append(click.Argument(["text"], required=False, metavar="FORMULA"))
        for section in self.sections().values():
            found += [self._option(name, default) for name, default in section.items()]
        return found

    def _option(self, name: str, default: Any) -> click.Option:
        kind, words, flags = declared(self.key, name)
        settings: dict[str, Any] = {"required": default is REQUIRED, "multiple": kind.repeatable}
        if kind.repeatable and kind is not NAMES:
            words += " Repeatable."
        if default and default is not REQUIRED:
            settings |= {"default": default, "show_default": True}
        if kind is FLAG:
            settings["is_flag"] = True
        else:
            settings |= {"metavar": kind.metavar, "nargs": len(kind.metavar.split())}
        if kind.least is not None:
            settings["type"] = click.IntRange(min=kind.least)
        elif kind.choices:
            settings["type"] = click.Choice(kind.choices, case_sensitive=False)
        elif kind.alone:
            settings |= {"is_flag": False, "flag_value": kind.alone}
        return click.Option([name, *(flags or flag(name)).split()], help=words, **settings)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        records = {option.name: option.get_help_record(context) for option in self.params}
        for heading, names in self.sections().items():
            if rows := [record for name in names if (record := records[name])]:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def invoke(self, context: click.Context) -> None:
        """Only what was typed is passed on, so that the function's own defaults apply."""
        typed = {
            name: value
            for name, value in context.params.items()
            if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        if self.takes_formula and typed.keys() & {"data", "formula"}:
            typed |= _data_and_formula(typed)
        if "wide" in typed:
            typed = {name: parameters("to_long")[name] for name in ("id", "time")} | typed
        assert self.callback
        context.invoke(self.callback, Run(self, typed))


command = partial(click.command, cls=Command)


def _data_and_formula(typed: dict[str, Any]) -> dict[str, str]:
    """The formula may come before the file, after it, or as --formula."""
    formulas = [typed[name] for name in ("text", "formula") if typed.get(name)]
    if len(formulas) != 1:
        raise click.UsageError('Give one formula, such as "y ~ x + z".')
    if "data" not in typed:
        raise click.UsageError("Give the data too.")
    if "~" in typed["data"] and "~" not in formulas[0]:
        return {"data": formulas[0], "formula": typed["data"]}
    return {"formula": formulas[0]}
