import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from tests.support import DATA, notice, types

INPUT = DATA / "input"
QUICK = {"m": 2, "iterations": 2, "seed": 1, "workers": 1}


def test_ids_keep_their_spelling(tmp_path):
    data = pb.read(INPUT / "ids-1.1-and-1.10.csv")
    fit = pb.fit("y ~ arm * week", data, model=pb.Mixed("id"))
    assert fit.coefficients.iloc[1] == approx(-0.93551, abs=1e-4)  # lmer, with text ids
    data.rename(columns={"id": "who"}).to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(pb.PybridgeError, match=r"both 1\.1 and 1\.10.*who=identifier"):
        pb.fit("y ~ week", pb.read(tmp_path / "d.csv"), model=pb.Mixed("who"))


@pytest.mark.parametrize("name", ["hospno", "v1"])
def test_a_hospital_number_is_not_a_candidate(name):
    data = pb.read(INPUT / "numeric-id-named-hospno.csv").rename(columns={"hospno": name})
    study = pb.analyze(data, "y", bootstrap=0, **QUICK)
    assert notice(study, "not_modelled").columns == (name,)
    assert types(data)[name] == "identifier"


def test_a_name_alone_makes_no_category_or_identifier():
    random = np.random.default_rng(0)
    measures = {
        "age_at_diagnosis": random.integers(30, 80, 600),
        "years_school": random.integers(8, 17, 600),
        "hospital": random.poisson(12, 600),
        "LV_ID": random.normal(4.8, 0.5, 600).round(1).astype(str),
    }
    others = {"has_phone": ["yes", "no"] * 300, "_1_age": random.normal(size=600)}
    found = types(pb.declare(pd.DataFrame(measures | others)))
    assert list(found.values()) == [*["continuous"] * 4, "binary", "imputed"]
