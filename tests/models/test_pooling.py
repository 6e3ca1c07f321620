import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from tests.support import cohort, real, table

IMPUTED = pb.impute(cohort(), m=6, seed=1)


def test_rubins_rules_by_hand():
    row = pb.pool([1.0, 2.0, 3.0], [4.0, 4.0, 4.0]).tidy().iloc[0]
    assert row[["estimate", "std_error", "riv", "df", "mc_error"]].tolist() == approx(
        [2, (16 / 3) ** 0.5, 1 / 3, 32, 3**-0.5]
    )


def test_pooling_statsmodels_results_equals_our_own_fit():
    ours = pb.fit("sbp ~ site + age", IMPUTED).tidy().iloc[:, 1:]
    assert np.allclose(
        pb.pool(smf.ols("sbp ~ site + age", d).fit() for d in IMPUTED).tidy().iloc[:, 1:], ours
    )
    assert np.allclose(
        pb.pool(pb.fit("sbp ~ site + age", d) for d in IMPUTED).tidy().iloc[:, 1:], ours
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        lambda d: smf.quantreg("sbp ~ age", d),
        lambda d: smf.mixedlm("sbp ~ smoker", d, groups=d["age"] // 5),
        lambda d: smf.gee("died ~ age", d.index // 4, d, family=sm.families.Binomial()),
        lambda d: sm.MNLogit(d["site"], sm.add_constant(d["age"])),
        lambda d: sm.PHReg(d["sbp"], d[["age"]], d["died"]),
        lambda d: sm.OLS(d["sbp"].to_numpy(), d[["age"]].to_numpy()),
    ],
)
def test_any_statsmodels_result(model):
    results = [model(d).fit() for d in IMPUTED]
    pooled = pb.pool(results)
    assert pooled.coefficients.to_numpy() == approx(
        np.mean([np.ravel(r.params, "F") for r in results], axis=0)
    )
    assert np.isfinite(pooled.tidy()["p_value"][:2]).all()
    assert "Pooled" in repr(pooled)


def test_what_cannot_be_pooled():
    fits = [smf.ols(formula, IMPUTED.complete(0)).fit() for formula in ("sbp ~ age", "sbp ~ bmi")]
    for results, message in [
        (fits, "differs"),
        (fits[:1], "at least two"),
        (["a", "b"], "Cannot pool"),
        ([(1, -1), (1, 1)], "no valid"),
    ]:
        with pytest.raises(pb.PybridgeError, match=message):
            pb.pool(results)


def test_pooled_derived_quantities_equal_pooling_them_one_by_one():
    fit, each = (
        pb.fit("died ~ age * smoker", IMPUTED),
        [pb.fit("died ~ age * smoker", d) for d in IMPUTED],
    )
    columns = ["estimate", "std_error"]
    assert np.allclose(
        fit.effects("smoker").tidy()[columns],
        pb.pool(f.effects("smoker") for f in each).tidy()[columns],
    )
    new = IMPUTED.complete(0).head(1)
    singly = [f.predict(new, scale="link").iloc[0] for f in each]
    expected = pb.pool([p["estimate"] for p in singly], [p["std_error"] ** 2 for p in singly])
    assert np.allclose(fit.predict(new, scale="link")[columns], expected.tidy()[columns])


def test_hers_table_11_3():
    hers = pb.read(real("hers_nodm_visit4_only.csv"))
    model = ["glucose", "bmi", "csmker", "white", "sbp", "diabetes"]
    # Stata imputed glucose alone, wherever its predictors were complete.
    rows = hers[
        hers[model[1:]].notna().all(axis=1)
        | hers[["sbp", "glucose", "white", "bmi"]].notna().all(axis=1)
    ]
    fit = pb.fit(
        "sbp ~ glucose + white + bmi", pb.impute(rows[model], m=200, method="norm", seed=1)
    )
    found, header = table(fit), fit.summary()
    error_of_five_draws = found["mc_error"] * np.sqrt(200 / 5 + 1)
    assert (
        abs(found["estimate"] - [130.8553, 0.0269531, -2.199165, 0.1467563])
        < 3 * error_of_five_draws
    ).all()
    # From five draws, the variance between imputations is ours times a χ²(4)/4.
    between = 200 * found["mc_error"] ** 2
    low, high = (
        np.sqrt(found["std_error"] ** 2 + between * (1.2 * ratio - 1)) for ratio in (0, 4.6)
    )
    published = np.array([2.930445, 0.0116979, 1.500637, 0.0836029])
    assert ((0.99 * low < published) & (published < 1.01 * high)).all()
    assert (fit.n, header["complete_df"], header["f_df1"]) == (1750, 1746, 3)
    assert header["df_min"] < header["df_average"] < header["df_max"] < 1746
    assert 0 < header["average_rvi"] < 0.05
