"""The built-in methods. Each takes a `Visit`, draws its parameters, and returns imputations."""

from pybridge.imputation.methods.cart import cart
from pybridge.imputation.methods.logreg import logreg
from pybridge.imputation.methods.lrd import lrd
from pybridge.imputation.methods.negbin import negbin
from pybridge.imputation.methods.norm import norm
from pybridge.imputation.methods.pmm import pmm
from pybridge.imputation.methods.polr import polr
from pybridge.imputation.methods.polyreg import polyreg

METHODS = {m.__name__: m for m in (lrd, pmm, norm, negbin, logreg, polyreg, polr, cart)}
METHODS["tobit"] = norm
DEFAULTS = {"continuous": "lrd", "binary": "logreg", "nominal": "polyreg", "ordinal": "polr"}
COMPATIBLE = ("lrd", "norm", "tobit", "negbin", "logreg", "polyreg", "polr")
"""The methods whose draws an analysis model's likelihood can weigh."""
SUITS = {
    "lrd": ("continuous",),
    "pmm": ("continuous", "binary", "ordinal"),
    "norm": ("continuous",),
    "tobit": ("continuous",),
    "negbin": ("continuous",),
    "mvn": ("continuous",),
    "logreg": ("binary",),
    "polyreg": ("binary", "nominal", "ordinal"),
    "polr": ("binary", "ordinal"),
    "cart": ("continuous", "binary", "nominal", "ordinal"),
}
