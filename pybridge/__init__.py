"""Missing-data screens, imputation and reports for clinical research, checked against R.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

from pybridge.version import __version__

_HOMES = {
    "errors": ("PybridgeError", "Notice"),
    "data.reading": ("read",),
    "data.declaring": ("declare",),
    "data.codebook": ("codebook",),
    "imputation.impute": ("impute",),
    "imputation.imputations": ("Imputations",),
    "imputation.storage": ("load",),
    "imputation.long_form": ("from_long",),
    "imputation.joint_normal": ("em",),
    "imputation.visit": ("Visit",),
    "models.fitting": ("fit",),
    "models.pooling": ("pool",),
    "screens.missingness": ("patterns",),
    "screens.little": ("mcar_test",),
    "screens.isni": ("isni",),
    "data.panel": ("to_long",),
    "models.repeated": ("GEE", "Mixed", "MMRM"),
    "screens.retention": ("dropout",),
    "screens.mechanisms": ("mechanism",),
    "weighting.weighted_fit": ("ipw",),
    "mnar.sensitivity": ("sensitivity",),
    "mnar.reference": ("reference_based",),
    "mnar.mixture": ("pattern_mixture",),
    "mnar.selection": ("selection_model",),
    "mnar.joint": ("joint_model",),
    "study.simple_methods": ("fill",),
    "study.comparison": ("compare",),
    "study.analysis": ("analyze",),
    "study.external": ("validate",),
    "study.amputation": ("ampute",),
    "study.simulation": ("simulate",),
    "study.plans": ("run_plan", "write_plan"),
    "study.thresholds": ("Thresholds",),
    "study.demo": ("demo_cohort", "demo_trial"),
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
