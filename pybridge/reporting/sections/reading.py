"""How the columns were read."""

from __future__ import annotations

from pybridge.data.account import Reading
from pybridge.io.codebook import Codebook
from pybridge.reporting.cells import count
from pybridge.reporting.document import Blocks, Bullets, Note, Report, Table
from pybridge.reporting.sections.general import headed, outline
from pybridge.reporting.wording import Names, series


def reading(found: Reading, names: Names) -> Blocks:
    header = ["Variable", "Read as", "Levels", "Codes for missing"]
    rows = [[names.columns(row.columns), row.kind, row.levels, row.missing] for row in found.rows()]
    yield Table("How the columns were read", header, rows)
    if found.everywhere:
        yield Note(f"Missing in every column: {series(found.everywhere)}.")
    if found.declarations.independent:
        yield Note("The rows were declared to be independent.")


@outline.register
def _codebook(book: Codebook, names: Names) -> Report:
    report = headed("Codebook", book)
    if book.doubts:
        report.section("doubts", "Doubts", [Bullets(list(map(str, book.doubts)))])
    table = book.variables
    columns = {
        "Column": table["variable"],
        "Label": table["label"],
        "Read as": table["type"],
        "Levels": table["levels"],
        "Codes for missing": table["missing_codes"],
        "Missing": map(count, table["missing"]),
    }
    report.section("detail", "Columns", [Table.of("How each column is read", columns)])
    report.methods.append(
        "Each column's type, levels and codes for missing values were listed before the analysis."
    )
    return report
