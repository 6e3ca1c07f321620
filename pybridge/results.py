"""What every result offers: tables, plain data, and a view for terminals and notebooks."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from functools import wraps
from html import escape
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from pybridge.errors import Notice
from pybridge.text import rounded, text_table

if TYPE_CHECKING:
    from pybridge.data.account import Reading

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    notices: tuple[Notice, ...] = ()
    source: str | None = None
    """The file the data came from, which no output may replace."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Wording for columns, from the file or the user."""
    original: pd.DataFrame | None = None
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
        return {key: getattr(self, key) for key in ("source", "labels", "original", "reading")}

    def seed_to_repeat(self) -> int | None:
        """The seed that the call which made it would need, if that call drew anything."""
        return getattr(self, "drawn_seed", getattr(self, "seed", None))

    def returned_by(self, call: str) -> Self:
        """As a public function hands it to the user."""
        return replace(self, call=call)

    def noted_as(self, part: str) -> tuple[Notice, ...]:
        """The notices, for a larger result of which this is one part."""
        return tuple(replace(notice, fact=f"{part}: {notice.fact}") for notice in self.notices)

    def notices_as_part(self) -> tuple[Notice, ...]:
        """The notices, for a fit that is shown with this result."""
        return self.notices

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
        table = pd.DataFrame(rounded(self.shown())).to_html(index=False)
        return f"<p>{heading}</p>{table}<ul>{notes}</ul>"


Made = TypeVar("Made", bound=Result)
Arguments = ParamSpec("Arguments")


def recorded(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """A public function whose result remembers the call, with the seed that was drawn."""

    @wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Made:
        result = function(*args, **kwargs)
        shown = {key: value for key, value in kwargs.items() if key != "progress"}
        if (seed := result.seed_to_repeat()) is not None:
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
