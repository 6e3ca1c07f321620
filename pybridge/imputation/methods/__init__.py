"""The built-in methods. A new one is a file with its `Method`, and its entry here."""

from __future__ import annotations

from pybridge.imputation.methods.cart import CART
from pybridge.imputation.methods.logreg import LOGREG
from pybridge.imputation.methods.lrd import LRD
from pybridge.imputation.methods.negbin import NEGBIN
from pybridge.imputation.methods.norm import MVN, NORM, TOBIT
from pybridge.imputation.methods.pmm import PMM
from pybridge.imputation.methods.polr import POLR
from pybridge.imputation.methods.polyreg import POLYREG

METHODS = {m.name: m for m in (LRD, PMM, NORM, TOBIT, NEGBIN, MVN, LOGREG, POLYREG, POLR, CART)}
DEFAULTS = {"continuous": LRD, "binary": LOGREG, "nominal": POLYREG, "ordinal": POLR}
