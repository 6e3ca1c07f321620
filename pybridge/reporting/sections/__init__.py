"""What each result's report says: a module has one topic's blocks and sentences.

Importing it registers that topic's results with `outline`.
"""

from pybridge.reporting.sections import comparison, fit, reading, sensitivity, simulation, study
from pybridge.reporting.sections.general import outline

__all__ = ["comparison", "fit", "outline", "reading", "sensitivity", "simulation", "study"]
