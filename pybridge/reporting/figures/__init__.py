"""The figures. They show counts and estimates, never a patient's row."""

from pybridge.reporting.figures.curves import delta_curves, delta_map, selection_curves
from pybridge.reporting.figures.estimates import forest, methods
from pybridge.reporting.figures.missing import distributions, dropout, missingness, traces
from pybridge.reporting.figures.validation import calibration, operating, shares

__all__ = [
    "calibration",
    "delta_curves",
    "delta_map",
    "distributions",
    "dropout",
    "forest",
    "methods",
    "missingness",
    "operating",
    "selection_curves",
    "shares",
    "traces",
]
