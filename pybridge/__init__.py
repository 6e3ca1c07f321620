"""Missing-data screens, imputation and reports for clinical research, checked against R.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

from pybridge.version import __version__

_HOMES = {
    "errors": ("PybridgeError", "Notice"),
    "io.reading": ("read",),
    "io.declaring": ("declare",),
    "io.codebook": ("codebook",),
    "imputation.impute": ("impute",),
    "imputation.imputations": ("Imputations",),
    "imputation.storage.loading": ("load",),
    "imputation.storage.long_form": ("from_long",),
    "imputation.sampling.joint_normal": ("em",),
    "imputation.engine.visit": ("Visit",),
    "models.fitting": ("fit",),
    "models.pooling": ("pool",),
    "screens.patterns": ("patterns",),
    "screens.little": ("mcar_test",),
    "screens.isni.isni": ("isni",),
    "design.wide": ("to_long",),
    "models.repeated": ("GEE", "Mixed", "MMRM"),
    "screens.dropout": ("dropout",),
    "screens.mechanism": ("mechanism",),
    "weighting.weighted_fit": ("ipw",),
    "mnar.delta.sensitivity": ("sensitivity",),
    "mnar.reference": ("reference_based",),
    "mnar.mixture": ("pattern_mixture",),
    "mnar.selection_model": ("selection_model",),
    "mnar.joint": ("joint_model",),
    "comparison.simple_methods": ("fill",),
    "comparison.compare": ("compare",),
    "study.analysis": ("analyze",),
    "validation.external": ("validate",),
    "simulation.amputation": ("ampute",),
    "simulation.simulate": ("simulate",),
    "study.plan_file": ("run_plan", "write_plan"),
    "selection.thresholds": ("Thresholds",),
    "simulation.demo": ("demo_cohort", "demo_trial"),
    "rbridge.checking": ("check_r",),
    "rbridge.mids": ("write_mids", "read_mids"),
    "reporting.page": ("report",),
    "reporting.exports": ("export", "plot"),
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = ["__version__", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'pybridge' has no attribute '{name}'")
    return getattr(import_module(f"pybridge.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
