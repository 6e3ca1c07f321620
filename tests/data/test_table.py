import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort, notice, noticed

QUICK = {"m": 2, "iterations": 2, "seed": 1, "workers": 1}


@pytest.mark.parametrize(
    ("name", "code"), [("race", "read_as_categories"), ("v1", "could_be_codes")]
)
def test_codes_are_a_slope_only_in_a_formula(name, code):
    data = cohort(200, holes=False)[["age", "sbp"]].assign(**{name: np.arange(200) % 5 + 1})
    data["sbp"] += 20 * (data[name] == 3)
    study = pb.analyze(data, "sbp", bootstrap=0, **QUICK)
    explicit = pb.fit(f"sbp ~ age + factor({name})", data)
    assert sorted(study.final.fit.coefficients) == approx(sorted(explicit.coefficients))
    assert study.final.fit.predict(data).to_numpy() == approx(explicit.predict(data).to_numpy())
    assert pb.fit(f"sbp ~ {name}", data).terms[1:] == (name,)
    assert notice(study, "read_as_categories").columns == (name,)
    assert notice(pb.impute(data, **QUICK), code).columns == (name,)
    declared = pb.declare(data, types={name: "continuous"})
    assert not noticed(pb.impute(declared, **QUICK), "read_as_categories", "could_be_codes")
