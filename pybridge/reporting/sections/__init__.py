"""What each result's report says. A module has a topic's blocks and sentences, and registers
with `outline` the results that are about it."""

from pybridge.reporting.sections import comparison, fit, reading, sensitivity, simulation, study
from pybridge.reporting.sections.general import outline

__all__ = ["comparison", "fit", "outline", "reading", "sensitivity", "simulation", "study"]
