import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort


@pytest.mark.parametrize("otherwise", [0.0, np.nan])
def test_a_value_applies_only_under_its_condition(otherwise):
    random, data = np.random.default_rng(1), cohort(holes=False)
    data["packs"] = np.where(data["smoker"], random.gamma(6, 0.3, 400), otherwise)
    data = data.mask(
        pd.DataFrame(random.random((400, 2)) < 0.25, columns=["smoker", "packs"]).reindex(
            columns=data.columns, fill_value=False
        )
    )
    imputed = pb.impute(data, m=4, applies={"packs": "smoker == 1"}, seed=1)
    for done in imputed:
        assert ((done["packs"] > 0) == (done["smoker"] == 1)).all()
        assert np.array_equal(
            done.loc[done["smoker"] == 0, "packs"].unique(), [otherwise], equal_nan=True
        )
    each = pb.pool(pb.fit("sbp ~ packs", done) for done in imputed)
    assert pb.fit("sbp ~ packs", imputed).estimates == approx(each.estimates)


def test_a_derived_column_stays_consistent():
    random, data = np.random.default_rng(1), cohort(holes=False)
    data["height"] = random.normal(170, 9, 400)
    data["weight"] = data["bmi"] * (data["height"] / 100) ** 2
    for name in ("height", "weight", "bmi"):
        data.loc[random.random(400) < 0.25, name] = np.nan
    for source in (data, data.drop(columns="bmi")):
        done = pb.impute(
            source, m=2, derived={"bmi": "weight / (height / 100)^2"}, seed=1
        ).complete(0)
        assert np.allclose(done["bmi"], done["weight"] / (done["height"] / 100) ** 2)
        assert done[source.columns].where(source.notna()).equals(source)


def test_parts_agree_with_an_observed_score_or_category():
    random = np.random.default_rng(1)
    items = pd.DataFrame(random.integers(0, 4, (300, 4)), columns=list("abcd"), dtype=float)
    data = items.assign(total=items.sum(axis=1), bmi=random.normal(28, 4, 300))
    data["obese"] = (data["bmi"] >= 30) * 1.0
    data.loc[:59, ["a", "b", "bmi"]] = np.nan
    done = pb.impute(data, m=2, derived={"obese": "bmi >= 30"}, seed=1).complete(0)
    assert done[["a", "b"]].isin(range(4)).all(axis=None)
    assert done[list("abcd")].sum(axis=1).equals(done["total"])
    assert ((done["bmi"] >= 30) == done["obese"]).all()
    with pytest.raises(pb.PybridgeError, match="its units"):
        pb.impute(data, derived={"total": "(a + b + c + d) / 4"})
