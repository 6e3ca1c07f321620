"""pb.isni: the index of local sensitivity to nonignorability."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from pybridge.errors import DataError, distinct
from pybridge.formula.expression import columns_in
from pybridge.imputation.imputations import Imputations
from pybridge.models.regression import Regression
from pybridge.models.repeated import Repeated
from pybridge.parallel import one_blas_thread
from pybridge.results import recorded
from pybridge.screens.attendance import missingness_model
from pybridge.screens.isni.glm import Isni, local_sensitivity
from pybridge.screens.isni.repeated import longitudinal_isni


@recorded
def isni(
    formula: str,
    data: pd.DataFrame | Imputations,
    *,
    family: str | None = None,
    model: Repeated | None = None,
    missing_model: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    event: object = None,
) -> Isni:
    """How fast each coefficient moves as the outcome's missingness departs from MAR.

    With logit P(y missing) = s'α + γy, ISNI is dβ/dγ at γ = 0 (Troxel, Ma and Heitjan, 2004), as
    isni::isniglm but right for Gamma models, offsets and weights. `standardized` is 1/c.

    missing_model: s, as "~ x + z"; by default the formula's own terms.
    model: for long data, a pb.Mixed or pb.MMRM with its time. `yp` in the missingness model is
        then the last observed earlier outcome, and the result has MISNI too.
    weights: frequencies; for grouped binomial data, the trials behind "events/trials". Weights
        that cannot be counts are sampling weights, and the standard errors are then robust.
    On imputations, the predictors are filled and the outcome stays missing; the index is averaged
    and the standard error follows Rubin's rules.

    >>> list(pb.isni("delirium ~ male", pb.demo_cohort(), missing_model="~ apache").tidy())
    ['term', 'estimate', 'std_error', 'isni', 'standardized', 'c']
    """
    regression = Regression.of(
        formula, data, model=model, family=family, weights=weights, offset=offset, event=event
    )
    source = regression.source(data)
    used = regression.columns + columns_in(missing_model, source.table)
    with one_blas_thread():
        if model is None:
            regression.design.require_independent()
            missing = missingness_model(missing_model, source.table, regression.formula.terms)
            result = local_sensitivity(source, regression, missing)
        elif isinstance(source, Imputations):
            raise DataError("Longitudinal ISNI takes the incomplete data, not imputations.")
        else:
            result = longitudinal_isni(regression, missing_model)
    return replace(result, notices=distinct(source.table.notices(used), result.notices))
