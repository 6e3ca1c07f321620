"""Every family that can be fitted. A new one is a class, and its entry here."""

from pybridge.errors import require_known
from pybridge.families.categorical import MULTINOMIAL, ORDINAL
from pybridge.families.negative_binomial import NEGATIVE_BINOMIAL
from pybridge.families.positive import GAMMA, INVERSE_GAUSSIAN
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN, POISSON, QUASIPOISSON, Family

FAMILIES = {
    family.name: family
    for family in (
        GAUSSIAN,
        BINOMIAL,
        POISSON,
        QUASIPOISSON,
        GAMMA,
        INVERSE_GAUSSIAN,
        COX,
        NEGATIVE_BINOMIAL,
        ORDINAL,
        MULTINOMIAL,
    )
}


def family_named(name: object) -> Family:
    """R's spellings, such as Gamma and inverse.gaussian, are ours too."""
    key = str(name).lower().replace(".", "_")
    require_known(key, FAMILIES, "family")
    return FAMILIES[key]
