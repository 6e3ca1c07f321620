"""The kinds of option: how each is typed on the command line, and what Python or TOML may give."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

from pybridge.errors import DataError
from pybridge.options import parsing
from pybridge.options.parsing import Texts

Parser = Callable[[Any, Texts], Any]


class Kind(NamedTuple):
    metavar: str
    parse: Parser = parsing.unchanged
    repeatable: bool = False
    expected: str = "text in quotes"
    accepts: Callable[[Any], bool] = lambda value: isinstance(value, str)
    least: int | None = None
    choices: tuple[str, ...] = ()
    alone: str | None = None
    """The text meant by the flag without any."""

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise DataError(f"{name} must be {self.expected}, not {value!r:.60}.")

    def taking(self, types: Any, expected: str) -> "Kind":
        """The same on the command line, but of these types elsewhere."""
        return self._replace(expected=expected, accepts=lambda value: isinstance(value, types))


def whole(least: int) -> Kind:
    def accepts(value: Any) -> bool:
        return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least

    return Kind("N", expected=f"a whole number of at least {least}", accepts=accepts, least=least)


def choice(*choices: str) -> Kind:
    return Kind(f"[{'|'.join(choices)}]", choices=choices)


def table(metavar: str, parse: Parser) -> Kind:
    return Kind(metavar, parse, repeatable=True).taking(dict, "a table")


def by_column(metavar: str, parse_value: Parser = parsing.unchanged, or_all: bool = False) -> Kind:
    """COLUMN=VALUE, repeated; with `or_all`, one value alone is for every column."""

    def parse(texts: Texts, columns: Texts) -> Any:
        if or_all and len(texts) == 1 and "=" not in texts[0]:
            return parse_value(texts[0], columns)
        return {name: parse_value(text, columns) for name, text in parsing.pairs(texts)}

    return table(metavar, parse)


def _are_names(value: Any) -> bool:
    return isinstance(value, str | list | tuple) and all(isinstance(name, str) for name in value)


def _is_one_value(value: Any) -> bool:
    return not isinstance(value, list | dict)


FLAG = Kind("", expected="true or false", accepts=lambda value: value in (True, False))
NUMBER = Kind("NUMBER", lambda text, _: parsing.number(text)).taking(int | float, "a number")
VALUE = Kind("VALUE", expected="text or a number", accepts=_is_one_value)
NAMES = Kind("A,B", parsing.names, repeatable=True, expected="a list of names", accepts=_are_names)
COLUMN = Kind("COLUMN", expected="a column's name")
NAME = Kind("NAME")
TEXT = Kind("TEXT")
INPUT = Kind("FILE")
"""A file that is read, which no output may replace."""
FOLDER = Kind("FOLDER")
