"""Missing-data screens, imputation and reports for clinical research, checked against R.

The public names are listed in __init__.pyi. Each loads on first use, so that importing the package
costs nothing.
"""

from importlib import import_module
from typing import Any

from pybridge.signatures import HOMES

__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'pybridge' has no attribute '{name}'")
    return getattr(import_module(HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
