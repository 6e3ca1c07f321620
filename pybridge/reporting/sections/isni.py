"""The index of local sensitivity to nonignorability."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from pybridge.formula.parameters import INTERCEPT
from pybridge.reporting.cells import Cell, formatted, significant
from pybridge.reporting.document import Blocks, Note, Panel, Report, Row, Span, Table, Text
from pybridge.reporting.sections.general import outline
from pybridge.reporting.wording import Names
from pybridge.screens.isni.glm import Isni
from pybridge.screens.isni.repeated import LongitudinalIsni


@outline.register
def _isni(index: Isni, names: Names) -> Report:
    report = Report("Sensitivity to data missing not at random", index.verdict())
    *analysis, _verdict = index.heading().splitlines()
    report.answer("Analysis", f"{'. '.join(analysis)}.")
    report.section(
        "detail", "The local index", isni("ISNI of each coefficient", {"": index}, names)
    )
    report.methods.append(
        f"Sensitivity of the model {index.formula} to departures from missing at random was "
        f"measured by the index of sensitivity to nonignorability (ISNI) {report.cite('troxel')}, "
        f"with the missingness model {index.missing_model}. A standardized index of "
        f"{index.threshold} or more counted as sensitive {report.cite('van_ness')}."
    )
    return report


def isni(
    caption: str, panels: Mapping[str, Isni], names: Names, only: Collection[str] | None = None
) -> Blocks:
    """`panels` has the indices by title. The first sets the threshold."""
    first = next(iter(panels.values()))
    repeated = isinstance(first, LongitudinalIsni)
    rows: list[Row] = []
    for title, index in panels.items():
        if title:
            rows.append(Panel(f"{title} (Firth's penalty)" if index.firth else title))
        table = index.tidy()
        if only is not None:
            table = table[table["term"].isin(only)]
        sensitive = (table["standardized"] >= first.threshold) & (table["term"] != INTERCEPT)
        sizes = [formatted(size, ".3f") for size in table["standardized"]]
        columns: dict[str, Iterable[str | Cell]] = {
            "Variable": map(names.term, table["term"]),
            "Coefficient": map(significant, table["estimate"]),
            "SE": map(significant, table["std_error"]),
            "ISNI": map(significant, table["isni"]),
            "Standardized ISNI": map(Cell.flagged, sizes, sensitive),
            "c": map(significant, table["c"]),
        }
        if repeated:
            columns["MISNI"] = map(significant, table["misni"])
            columns["Standardized MISNI"] = map(significant, table["misni_standardized"])
        rows += zip(*columns.values(), strict=True)
    yield Table(caption, list(columns), rows)
    misni = "MISNI is the largest change if gaps and dropout may each have their own γ. "
    note: Text = [
        "ISNI is the change in a coefficient per unit of γ, where γ multiplies the outcome in the "
        "log-odds of its being ",
        Span("missing"),
        ", as in R's isni package. Van Ness et al. print the opposite sign. The standardized index "
        "is 1/c: |ISNI|/SE for a binary or count outcome, further divided by the outcome's SD for "
        f"a continuous one. From {first.threshold} up (bold) a coefficient is sensitive. ",
        misni if repeated else "",
        "ISNI measures how far an answer would move; it cannot show that the data are missing at "
        "random.",
    ]
    yield Note(note)
