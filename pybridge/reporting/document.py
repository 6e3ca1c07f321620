"""A report as data: sections of tables, figures and paragraphs, in no particular format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from pybridge.reporting.cells import Cell
from pybridge.reporting.plots import Plot
from pybridge.reporting.references import Citations


class Span(NamedTuple):
    """Words within a text that are code, link to a section's anchor, or else are emphasised."""

    text: str
    code: bool = False
    link: str = ""


Text = str | Sequence[str | Span]
Row = Sequence[str | Cell]
Columns = Mapping[str, Iterable[str | Cell]]


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Note:
    """Small print, as under a table."""

    text: Text


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    sentences: Sequence[str]


class Panel(NamedTuple):
    """A row that heads the rows below it."""

    title: str


@dataclass(frozen=True, eq=False)
class Table:
    """Strings are set to the left and `Cell`s to the right. A short row's last cell fills it."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Row]

    @staticmethod
    def of(caption: str, columns: Columns) -> Table:
        return Table(caption, list(columns), list(zip(*columns.values(), strict=True)))

    def in_panels(self, keys: Iterable[Any], title: Callable[[Any], str]) -> Table:
        """With a heading wherever the rows' key changes."""
        rows: list[Row] = []
        previous = None
        for key, row in zip(keys, self.rows, strict=True):
            if key != previous:
                rows.append(Panel(title(key)))
            rows.append(row)
            previous = key
        return replace(self, rows=rows)

    @property
    def worded(self) -> list[int]:
        """The positions of the columns that hold words."""
        first = next((row for row in self.rows if not isinstance(row, Panel)), ())
        return [j for j, cell in enumerate(first) if isinstance(cell, str)]


@dataclass(frozen=True, eq=False)
class Figure:
    plot: Plot
    caption: str


@dataclass(frozen=True)
class Folded:
    """Blocks that a reader opens by their summary. They are always printed and exported."""

    summary: str
    blocks: Sequence[Block]
    open: bool = False


class Box(NamedTuple):
    question: str
    answer: Text = ""
    text: Text = ""
    decides: bool = True


@dataclass(frozen=True)
class Flowchart:
    boxes: Sequence[Box]
    end: str


Block = Paragraph | Note | Heading | Bullets | Table | Figure | Folded | Flowchart
Blocks = Iterator[Block]
Kind = TypeVar("Kind", Table, Figure)


class Answer(NamedTuple):
    question: str
    text: Text
    warn: bool = False


class Section(NamedTuple):
    anchor: str
    title: str
    blocks: list[Block]


@dataclass
class Report:
    """In the order in which it is read. Answers and sentences with no text are not shown."""

    title: str
    finding: str
    badge: str = ""
    byline: str = ""
    answers: list[Answer] = field(default_factory=list)
    headline: list[Block] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    """Sentences for a paper, as are `methods`. By default, the finding."""
    cite: Citations = field(default_factory=Citations)
    provenance: list[Answer] = field(default_factory=list)
    plan: str = ""
    main_figures: tuple[str, ...] = ()
    """The names that `pb.plot` tries before it takes the first figure."""

    def answer(self, question: str, text: Text, *, warn: bool = False) -> None:
        self.answers.append(Answer(question, text, warn))

    def section(self, anchor: str, title: str, *parts: Iterable[Block]) -> None:
        self.sections.append(Section(anchor, title, []))
        self.add(*parts)

    def add(self, *parts: Iterable[Block]) -> None:
        """To the latest section."""
        self.sections[-1].blocks.extend(block for part in parts for block in part)

    @property
    def paragraphs(self) -> dict[str, str]:
        """The text for a paper, by heading."""
        parts = {"Methods": self.methods, "Results": self.results or [self.finding]}
        return {heading: " ".join(filter(None, part)) for heading, part in parts.items()}

    def captions(self, kind: type[Kind]) -> dict[Kind, str]:
        """Every table, or every figure, with its numbered caption."""
        blocks = [*self.headline, *(block for part in self.sections for block in part.blocks)]
        found = (block for block in _unfolded(blocks) if isinstance(block, kind))
        return {one: f"{kind.__name__} {i}. {one.caption}" for i, one in enumerate(found, 1)}

    def plots(self, source: str | None) -> dict[str, Plot]:
        """By name, none of them drawn yet. They refuse to be saved over the file `source`."""
        plots = {}
        seen: Counter[str] = Counter()
        for figure in self.captions(Figure):
            name = figure.plot.name
            seen[name] += 1
            if seen[name] > 1:
                name += f"_{seen[name]}"
            plots[name] = replace(figure.plot, name=name, source=source)
        return plots


def _unfolded(blocks: Iterable[Block]) -> Blocks:
    for block in blocks:
        yield from _unfolded(block.blocks) if isinstance(block, Folded) else [block]
