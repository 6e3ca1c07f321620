"""A figure that is drawn when first needed: for a page, a file or a notebook."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, ParamSpec

from markupsafe import Markup, escape
from matplotlib import rc_context
from matplotlib.figure import Figure

from pybridge.errors import DataError
from pybridge.files import FIGURE_ENDINGS, PathLike, atomic
from pybridge.reporting.drawing import STYLE
from pybridge.text import listed

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True, repr=False)
class Plot:
    name: str
    draw: Callable[[], tuple[Figure, str]]
    """Gives the figure and its text alternative."""
    source: str | None = None

    @cached_property
    def _drawn(self) -> tuple[Figure, str]:
        with _styled():
            return self.draw()

    @property
    def figure(self) -> Figure:
        """matplotlib's own, for you to change before saving."""
        return self._drawn[0]

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """As .pdf, .svg or .png (300 dots per inch). `force` replaces any file of that name."""
        if Path(path).suffix.lower() not in FIGURE_ENDINGS:
            raise DataError(
                f"Cannot save a figure as '{path}': use {listed(FIGURE_ENDINGS, quote='')}."
            )
        with atomic(path, self.source, kind="figure", force=force) as scratch, _styled():
            self.figure.savefig(scratch, format=Path(path).suffix.lower()[1:], dpi=300)

    def inline(self) -> Markup:
        buffer = io.StringIO()
        with _styled():
            anonymous = dict.fromkeys(["Date", "Creator", "Format", "Type"])
            self.figure.savefig(buffer, format="svg", metadata=anonymous)
        opening, body = buffer.getvalue().split("<svg", 1)[1].split(">", 1)
        box = re.findall(r'viewBox="[^"]*"', opening)[0]
        body = re.sub(r'<g id="[^"]*"', "<g", body)
        return Markup(f'<svg role="img" aria-label="{escape(self._drawn[1])}" {box}>{body}')

    def _repr_html_(self) -> str:
        return f'<div style="max-width: 50rem">{self.inline()}</div>'

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with _styled():
            self.figure.savefig(buffer, format="png")
        return buffer.getvalue()

    def __repr__(self) -> str:
        return f"Plot '{self.name}': {self._drawn[1]}"


def plotted(draw: Callable[Arguments, tuple[Figure, str]]) -> Callable[Arguments, Plot]:
    @wraps(draw)
    def plot(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Plot:
        return Plot(draw.__name__, partial(draw, *args, **kwargs))

    return plot


@contextmanager
def _styled() -> Iterator[None]:
    style: Any = STYLE
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # In a page, the browser's fonts draw the text.
        yield
