"""What a page keeps count of while it is written: sections, tables, figures and citations."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from markupsafe import Markup

from pybridge.reporting.plots import Plot
from pybridge.reporting.references import REFERENCES

CONTENTS = Markup("<nav></nav>")  # where the table of contents goes, once the sections are known


@dataclass
class Document:
    source: str | None
    drawn: bool
    """False when only the text and tables are wanted."""
    sections: dict[str, str] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)
    cited: list[str] = field(default_factory=list)
    tables: int = 0

    def section(self, anchor: str, title: str) -> Markup:
        self.sections[anchor] = title
        return Markup('<h2 id="{}">{}</h2>').format(anchor, title)

    def contents(self) -> Markup:
        links = (Markup('<a href="#{}">{}</a>').format(*pair) for pair in self.sections.items())
        return Markup('<nav aria-label="Contents">{}</nav>').format(Markup("").join(links))

    def table(self) -> int:
        self.tables += 1
        return self.tables

    def figure(self, plot: Plot) -> Markup:
        repeats = sum(name.startswith(plot.name) for name in self.plots)
        name = plot.name + f"_{repeats + 1}" * bool(repeats)
        self.plots[name] = plot = replace(plot, name=name, source=self.source)
        return plot.inline() if self.drawn else Markup("")

    def cite(self, *keys: str) -> str:
        self.cited += [key for key in keys if key not in self.cited]
        return f"[{', '.join(map(str, sorted(self.cited.index(key) + 1 for key in keys)))}]"

    @property
    def references(self) -> list[str]:
        return [REFERENCES[key] for key in self.cited]
