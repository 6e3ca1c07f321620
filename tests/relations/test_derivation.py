import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import cohort, notice


@pytest.mark.parametrize("columns", [8, 60])
def test_a_total_is_named_and_kept_consistent_even_without_complete_rows(columns):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(500, columns))).add_prefix("v")
    data.insert(0, "total", data["v0"] + data["v1"] + 2 * data["v2"])
    data = data.mask(random.random(data.shape) < 0.12)
    imputed = pb.impute(data, m=2, iterations=2, seed=1)
    assert notice(imputed, "exact_relation").columns == ("total", "v0", "v1", "v2")
    done = imputed.complete(0)
    assert np.allclose(done["total"], done["v0"] + done["v1"] + 2 * done["v2"])
    assert done.where(data.notna()).equals(data)


def test_a_factor_coded_twice_counts_once():
    data = cohort()
    twice = data.assign(code=data["site"].map({"east": "z", "north": "y", "west": "x"}))
    once, again = pb.mcar_test(data), pb.mcar_test(twice)
    assert again.df == once.df
    assert again.statistic == pytest.approx(once.statistic)
    done = pb.impute(twice, m=2, seed=1).complete(0)
    assert len(done[["site", "code"]].drop_duplicates()) == 3
