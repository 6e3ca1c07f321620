"""Inverse probability weights."""

from __future__ import annotations

from collections.abc import Iterator

from pybridge.reporting.cells import count, decimals, significant
from pybridge.reporting.document import Blocks, Paragraph, Row, Table
from pybridge.reporting.references import Citations
from pybridge.reporting.wording import Names
from pybridge.weighting.weighted_fit import WeightedFit

_QUANTILES = {
    "Least": "weight_min",
    "1%": "weight_p1",
    "25%": "weight_p25",
    "Median": "weight_median",
    "75%": "weight_p75",
    "99%": "weight_p99",
    "Greatest": "weight_max",
}
_ERRORS = "Standard errors allow for estimating the weights."


def weights(fit: WeightedFit, names: Names) -> Blocks:
    found = fit.figures
    trim = fit.weights.trim
    capped = f"Weights are capped at their {trim} quantile. " if trim else ""
    yield Paragraph(
        f"Being observed {found['missing_model']}. The {count(fit.n)} weighted rows have an "
        f"effective N of {count(found['effective_n'])}, and the smallest fitted chance of being "
        f"observed is {significant(found['smallest_chance'], 2)}. {capped}{_ERRORS}"
    )
    kind = "Stabilised" if fit.weights.stabilise else "Unstabilised"
    quantiles = [significant(found[key]) for key in _QUANTILES.values()]
    yield Table("Distribution of the weights", ["Weights", *_QUANTILES], [[kind, *quantiles]])
    rows: list[Row] = [
        [names.term(row.term), decimals(row.unweighted), decimals(row.weighted)]
        for row in fit.balance.itertuples()
    ]
    if rows:
        caption = "Balance: standardized difference of the observed rows from all rows at risk"
        yield Table(caption, ["Variable", "Unweighted", "Weighted"], rows)


def weighting_methods(fit: WeightedFit, cite: Citations) -> Iterator[str]:
    rows = "Observed visits" if fit.model else "Complete cases"
    trim = fit.weights.trim
    capped = f", with weights capped at their {trim} quantile" if trim else ""
    yield (
        f"{rows} were weighted by the inverse of their chance of being observed {cite('robins')}, "
        f"from a logistic model ({fit.figures['missing_model']}){capped}."
    )
    yield (
        "This assumes that values are missing at random (MAR), and that every kind of participant "
        "can be observed."
    )
    yield _ERRORS
