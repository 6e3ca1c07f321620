"""What every result offers: tables, plain data, and a view for terminals and notebooks."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from functools import wraps
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from pybridge.errors import Notice

if TYPE_CHECKING:
    from pybridge.data.account import Reading

FORMAT_VERSION = 1
_SHARES = ("coverage", "power", "exact", "fmi")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    notices: tuple[Notice, ...] = ()
    source: str | None = None
    """The file the data came from, which no output may replace."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Wording for columns, from the file or the user."""
    given: pd.DataFrame | None = None
    """The data as they were passed in, for the report's account of them."""
    reading: Reading | None = None
    """How the columns that it used were read."""
    call: str = ""
    """The call that made this result."""

    @abstractmethod
    def heading(self) -> str:
        """The result in a line or two."""

    @abstractmethod
    def tidy(self) -> pd.DataFrame:
        """One row per term, variable or pattern."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The figures that describe the result as a whole."""

    def details(self) -> dict[str, Any]:
        """What `to_dict` holds beside the summary."""
        return {"table": self.tidy()}

    @property
    def origin(self) -> dict[str, Any]:
        """For a result made from this one to inherit."""
        return {key: getattr(self, key) for key in ("source", "labels", "given", "reading")}

    def returned_by(self, call: str) -> Self:
        """As a public function hands it to the user."""
        return replace(self, call=call)

    def noted_as(self, part: str) -> tuple[Notice, ...]:
        """The notices, for a larger result of which this is one part."""
        return tuple(replace(notice, fact=f"{part}: {notice.fact}") for notice in self.notices)

    def glance(self) -> pd.DataFrame:
        """The summary as a one-row table."""
        return pd.DataFrame([self.summary()])

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data: a figure that is undefined or infinite becomes None."""
        head = {"format_version": FORMAT_VERSION, **self.summary()}
        return plain({**head, **self.details(), "notices": self.notices})

    def shown(self) -> pd.DataFrame:
        """The table for reading, which may be shorter than `tidy`."""
        return self.tidy()

    def text(self) -> str:
        """Heading and table, without the notices."""
        return f"{self.heading()}\n\n{text_table(self.shown())}".rstrip()

    def __repr__(self) -> str:
        return "\n".join([self.text(), *(f"Note: {notice}" for notice in self.notices)])

    def _repr_html_(self) -> str:
        heading = escape(self.heading()).replace("\n", "<br>")
        notes = "".join(f"<li>{escape(str(notice))}</li>" for notice in self.notices)
        return f"<p>{heading}</p>{rounded(self.shown()).to_html(index=False)}<ul>{notes}</ul>"


Made = TypeVar("Made", bound=Result)
Arguments = ParamSpec("Arguments")


def recorded(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """A public function whose result remembers the call, with the seed that was drawn."""

    @wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Made:
        result = function(*args, **kwargs)
        shown = {key: value for key, value in kwargs.items() if key != "progress"}
        if (seed := getattr(result, "drawn_seed", getattr(result, "seed", None))) is not None:
            shown["seed"] = seed
        words = [*map(_argument, args), *(f"{k}={_argument(v)}" for k, v in shown.items())]
        return result.returned_by(f"pb.{function.__name__}({', '.join(words)})")

    return run


def _argument(value: Any) -> str:
    if isinstance(value, pd.DataFrame | Result):
        return "data" if isinstance(value, pd.DataFrame) else value.call or "imputed"
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return repr(value.tolist())
    return getattr(value, "__name__", None) or repr(value)


def wrapped(text: str, indent: str = "") -> str:
    """Each line of `text`, folded to the width of a terminal."""
    return "\n".join(fill(line, 96, subsequent_indent=indent) for line in text.splitlines())


def bullets(sentences: Iterable[str]) -> str:
    return wrapped("\n".join(f"- {sentence}" for sentence in sentences), "  ")


def plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant figures, in positional notation wherever that is readable."""
    if value is None or math.isnan(value):
        return "-"
    if value == 0 or not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits}g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def p_text(p: float | None, name: str = "") -> str:
    """A p-value as journals print it; with a name, as in "p < 0.001"."""
    if p is None or math.isnan(p):
        return "-"
    if p < 0.001:
        return f"{name} < 0.001" if name else "<0.001"
    figure = f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
    return f"{name} = {figure}" if name else figure


def text_table(frame: pd.DataFrame) -> str:
    """Words to the left, figures to the right."""
    if frame.empty:
        return ""
    columns = []
    for name, cells in rounded(frame).items():
        words = [str(name), *cells]
        pad = str.rjust if frame[name].dtype.kind in "iuf" else str.ljust
        columns.append([pad(word, max(map(len, words))) for word in words])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def rounded(frame: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text."""

    def words(name: object, cells: pd.Series) -> list[str]:
        if name == "p_value":
            return list(map(p_text, cells))
        if str(name).removesuffix("_mc") in _SHARES:
            return ["-" if math.isnan(share) else f"{share:.3f}" for share in cells]
        return list(map(cell, cells))

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e7 else number(value, 4)
        return "-" if value is None else str(value)

    return pd.DataFrame({name: words(name, cells) for name, cells in frame.items()})
