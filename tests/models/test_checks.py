import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from pytest import approx
from scipy.stats import chi2
from statsmodels.stats.outliers_influence import variance_inflation_factor

import pybridge as pb
from tests.support import cohort, measures, survival


def test_linear_checks_equal_statsmodels():
    data = cohort().dropna(subset=["sbp", "bmi", "smoker"])
    checks, theirs = (f("sbp ~ age + bmi + smoker", data) for f in (pb.fit, smf.ols))
    checks, exog, theirs = checks.checks(), theirs.exog, theirs.fit()
    influence = theirs.get_influence()
    expected = [
        influence.resid_studentized_internal,
        influence.hat_matrix_diag,
        influence.cooks_distance[0],
    ]
    assert approx(np.array(expected)) == checks.rows.to_numpy().T
    assert checks.rows.index.equals(data.index)
    assert list(checks.inflation["vif"]) == approx(
        [variance_inflation_factor(exog, j) for j in (1, 2, 3)]
    )
    found = measures(checks)["mean"]
    assert (found["r_squared"], found["dispersion"]) == approx((theirs.rsquared, theirs.scale))


def test_hosmer_lemeshow_by_hand_and_over_imputations():
    imputed = pb.impute(cohort(), m=4, seed=1)
    checks, expected = pb.fit("died ~ age + bmi", imputed).checks(), []
    for data in imputed:
        risk = smf.logit("died ~ age + bmi", data).fit(disp=False).predict()
        groups = data.assign(risk=risk).groupby(pd.qcut(risk, 10))[["died", "risk"]].sum()
        expected.append(
            (
                (groups["died"] - groups["risk"]) ** 2
                / (groups["risk"] * (1 - groups["risk"] / 40))
            ).sum()
        )
    assert list(checks.each["hosmer_lemeshow_p"]) == approx(chi2.sf(expected, 8))
    assert checks.calibration["rows"].sum() == 400


def test_cox_influence_is_the_change_on_leaving_a_row_out():
    data, formula = survival().dropna().reset_index(drop=True), "Surv(time, status) ~ age + bmi"
    fit = pb.fit(formula, data)
    distance = fit.checks().rows["cooks_distance"]
    row = distance.sort_values().index[-20]
    change = pb.fit(formula, data.drop(row)).estimates[0] - fit.estimates[0]
    assert distance[row] == approx(
        change @ np.linalg.solve(fit.covariances[0], change) / 2, rel=0.15
    )
