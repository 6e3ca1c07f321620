import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.imputation import interval
from tests.support import DATA, QUICK, cohort, notice, noticed


def test_values_that_do_not_apply_say_nothing_of_censoring():
    random = np.random.default_rng(0)
    smoker = random.random(400) < 0.3
    packs = pd.Series(smoker * random.integers(1, 40, 400)).mask(random.random(400) < 0.2)
    options = {"applies": {"packs": "smoker == 1"}, "bounds": {"packs": (1, 60)}, "m": 2} | QUICK
    imputed = pb.impute(pd.DataFrame({"smoker": 1 * smoker, "packs": packs}), **options)
    assert imputed.plan.steps[0].method == "lrd"
    assert not noticed(imputed, "censored", "outside_bounds")


def test_values_below_a_detection_limit():
    data = pb.read(DATA / "below-detection-limit.csv")
    drawn = pb.impute(data, bounds={"conc": (0, "lod")}, m=5, **QUICK).cells["conc"]
    assert ((drawn >= 0) & (drawn <= data["lod"][data["conc"].isna()].to_numpy())).all()


@pytest.mark.parametrize("formula", [None, "y ~ log(conc)"])
@pytest.mark.parametrize("everywhere", [True, False])
def test_censored_values_give_the_full_datas_slope(formula, everywhere):
    random = np.random.default_rng(0)
    conc, lod = np.exp(random.normal(size=3000)), random.choice([0.4, 0.8, 1.0], 3000)
    full = pd.DataFrame({"y": np.log(conc) + random.normal(size=3000), "conc": conc})
    limits = np.where(everywhere | (conc < lod), lod, np.nan)
    data = full.assign(conc=full["conc"].mask(conc < lod), lod=limits)
    imputed = pb.impute(data, formula=formula, bounds={"conc": (0, "lod")}, m=5, **QUICK)
    ours, truth = (interval(pb.fit("y ~ log(conc)", d), "log")[0] for d in (imputed, full))
    assert ours == approx(truth, abs=0.04)
    assert notice(imputed, "censored").columns == ("conc",)


def test_a_censored_value_alone_is_no_empty_row():
    full = pd.Series(np.exp(np.random.default_rng(0).normal(size=2000)))
    imputed = pb.impute(pd.DataFrame({"conc": full.mask(full < 0.6)}), bounds={"conc": (0, 0.6)})
    fit = pb.fit("log(conc) ~ 1", imputed)
    assert fit.n == 2000
    assert interval(fit, "(")[0] == approx(np.log(full).mean(), abs=0.03)


def test_a_column_as_a_plausible_bound():
    random = np.random.default_rng(0)
    age = random.integers(30, 80, 500).astype(float)
    onset = pd.Series(age - random.poisson(2, 500)).mask(random.random(500) < 0.3)
    imputed = pb.impute(pd.DataFrame({"age": age, "onset": onset}), bounds={"onset": (0, "age")})
    years = age[onset.isna()] - imputed.cells["onset"]
    assert imputed.plan.steps[0].method == "lrd"
    assert years.min() >= 0
    assert years.mean() == approx(2, abs=0.4)


@pytest.mark.parametrize("has_row", [True, False])
def test_a_missed_visit_is_not_below_the_limit(has_row):
    random = np.random.default_rng(0)
    conc = np.exp(random.normal(size=(200, 1)) + 0.4 * random.normal(size=(200, 3))).ravel()
    data = pd.DataFrame({"id": np.arange(200).repeat(3), "week": [0, 4, 8] * 200, "lod": 0.5})
    data["conc"] = np.where(conc < 0.5, np.nan, conc)
    missed = (data["week"] == 8) & (data["id"] < 60)
    options = {"id": "id", "time": "week", "bounds": {"conc": (0, "lod")}, "m": 2} | QUICK
    data.loc[missed, ["conc", "lod"]] = np.nan
    imputed = pb.impute(data if has_row else data[~missed], **options)
    done = imputed.complete(0)["conc"]
    assert done.max() < 2 * conc.max()
    assert notice(imputed, "censored").columns == ("conc",)
    assert done[(conc < 0.5) & ~missed].max() <= 0.5 < done[missed].median()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bounds": {"bmi": (0, "lod")}}, "lod"),
        ({"bounds": {"bmi": (0, "site")}}, "cannot be a bound"),
        ({"bounds": {"bmi": (0, "bmi + 1")}}, "other columns"),
        ({"bounds": {"bmi": ("age", 30)}}, "above the upper"),
        ({"bounds": {"bmi": (0, "age")}, "method": "pmm"}, "bounds that are columns"),
        ({"family": "poisson"}, "needs the formula"),
        ({"formula": "visits ~ bmi", "family": "poison"}, "Did you mean 'poisson'"),
        ({"method": {"bmi": "negbin"}}, "imputes counts"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(pb.PybridgeError, match=cause):
        pb.impute(cohort(), m=2, **options)


@pytest.mark.parametrize("method", ["pmm", "norm", "cart"])
def test_bounds(method):
    cells = pb.impute(
        cohort(),
        m=4,
        iterations=2,
        method=method,
        bounds={"sbp": (135, None), "bmi": (26, 28)},
        seed=1,
    ).cells
    assert cells["sbp"].min() >= 135
    assert 26 <= cells["bmi"].min() < cells["bmi"].max() <= 28
