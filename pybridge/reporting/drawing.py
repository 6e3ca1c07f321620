"""The figures' palette and shared layouts."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from textwrap import wrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"  # Okabe and Ito's palette
COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>"  # Colour never stands alone.
GREY, RULE = "#DDE3E8", "#66717A"
MAX_ROWS = 80
MAX_PANELS = 12
_WIDTH = 8.0
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pybridge",
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": RULE,
    "legend.frameon": False,
}


def new_figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def new_panels(
    titles: list[str], across: int | None = None, tall: float = 1.55
) -> tuple[Figure, list[Axes]]:
    across = across or (4 if len(titles) > 6 else 3)
    down = ceil(len(titles) / across)
    # Fixed margins: solving a layout for a dozen panels takes longer than drawing them.
    height = 0.75 + tall * down
    figure = Figure(figsize=(_WIDTH, height))
    figure.subplots_adjust(0.11, 0.6 / height, 0.98, 1 - 0.7 / height, 0.38, 0.7 / (tall - 0.7))
    panels = [figure.add_subplot(down, across, i + 1) for i in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(folded(title, 92 // across), fontsize=9, y=1)
        axes.tick_params(labelsize=8)
    return figure, panels


def folded(text: str, length: int) -> str:
    """On two lines at most."""
    first, *rest = wrap(shortened(text, 2 * length - 4), length) or [""]
    return f"{first}\n{shortened(' '.join(rest), length)}" if rest else first


def label_rows(axes: Axes, labels: Iterable[str]) -> None:
    short = [shortened(label, 44) for label in labels]
    axes.set_yticks(range(len(short)), short)
    axes.set_ylim(len(short) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def shortened(text: str, length: int) -> str:
    """Cut from the middle, since a term's level comes last."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    tail = length // 3
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"
