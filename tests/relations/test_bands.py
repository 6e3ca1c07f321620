import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import expit, hers, notice


def pressures(n=3000, seed=0):
    """The whole data, and with `sbp` and `high` lost together where `before` and `y` are high."""
    random = np.random.default_rng(seed)
    before, z = random.normal(size=(2, n))
    sbp = np.round(130 + 15 * (0.7 * before + 0.3 * z + 0.65 * random.normal(size=n)))
    whole = pd.DataFrame({"high": 1.0 * (sbp > 140), "sbp": sbp, "before": before, "z": z})
    whole["y"] = 0.8 * whole["high"] + 0.3 * z + random.normal(size=n)
    data = whole.copy()
    data.loc[random.random(n) < expit(1.2 * before + 0.7 * whole["y"] - 0.6), ["sbp", "high"]] = (
        None
    )
    return whole, data


@pytest.mark.parametrize(
    "formula", ["sbp ~ before", "y ~ high + z", "y ~ sbp + high + z", "high ~ before"]
)
def test_a_measurement_and_its_bands_lost_together_give_the_whole_datas_answer(formula):
    whole, data = pressures()
    imputed = pb.impute(data, formula=formula, m=10, seed=1)
    assert notice(imputed, "bands").columns == ("high", "sbp")
    found, truth = pb.fit(formula, imputed).tidy(), pb.fit(formula, whole).tidy()
    assert ((found["estimate"] - truth["estimate"]).abs() < 2 * found["std_error"]).all()
    done = imputed.complete(0)
    assert done["high"].eq(done["sbp"] > 140).all()


@pytest.mark.parametrize("formula", [None, "y ~ stage"])
@pytest.mark.parametrize("method", [None, "pmm", "mvn"])
def test_named_bands_agree_with_the_measurement_whichever_is_observed(formula, method):
    whole, data = pressures(n=600)
    names = ["normal", "raised", "high"]
    stage = pd.cut(whole["sbp"], [0, 120, 140, 300], labels=names).astype(str)
    data = data.drop(columns="high").assign(stage=stage.mask(data["sbp"].isna()))
    data.loc[:19, "stage"], data.loc[:19, "sbp"] = stage[:20], np.nan
    data.loc[20:39, "stage"], data.loc[20:39, "sbp"] = None, whole["sbp"][20:40]
    done = pb.impute(data, formula=formula, method=method, m=2, seed=1).complete(0)
    bands = pd.cut(done["sbp"], [0, 120.5, 140.5, 300], labels=names)
    assert list(bands) == list(done["stage"])


def test_a_grouping_that_overlaps_or_has_a_method_is_imputed_like_any_column():
    _, data = pressures(n=600)
    overlapping = data.assign(high=data["high"].mask(data["sbp"] == 120, 1))
    for imputed in (
        pb.impute(overlapping, m=2, seed=1),
        pb.impute(data, method={"high": "logreg"}, m=2, seed=1),
    ):
        assert "bands" not in [one.code for one in imputed.notices]


def test_analysing_bands_that_the_imputation_did_not_expect_is_noticed(tmp_path):
    pb.impute(pressures(n=600)[1], m=2, seed=1).save(tmp_path / "i.pbi")
    assert (
        "high"
        in notice(pb.fit("y ~ high", pb.load(tmp_path / "i.pbi")), "imputation_lacked_term").fact
    )


def test_on_hers_the_flag_for_high_pressure_does_not_hold_the_dropouts_down():
    formula, model = "sbp ~ nvisit", pb.GEE("pptid", "nvisit")
    options = {"id": "pptid", "time": "nvisit", "columns": ["highsbp"], "formula": formula}
    found = pb.fit(formula, pb.impute(hers("miss_mar"), m=20, seed=1, **options), model=model)
    truth = pb.fit(formula, hers(), model=model).coefficients["nvisit"]
    visit = found.tidy().set_index("term").loc["nvisit"]
    assert visit["conf_low"] < truth < visit["conf_high"]


def test_bands_never_move_a_measurement_out_of_the_users_bounds():
    data = pressures(n=600)[1].assign(limit=135.0)
    options = {"bounds": {"sbp": (None, "limit")}, "formula": "y ~ high"}
    assert pb.impute(data, m=2, seed=1, **options).cells["sbp"].max() <= 135
