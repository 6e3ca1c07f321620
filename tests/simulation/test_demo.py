import pandas as pd
from pytest import approx

import pybridge as pb
from pybridge.simulation.demo import TRUE_EFFECTS
from tests.support import noticed


def test_the_demo_follows_the_papers_design():
    data = pb.demo_cohort()
    assert data.shape == (300, 12)
    assert data["delirium"].isna().sum() == 90
    assert (data.loc[data["delirium"].isna(), "apache"] > data["apache"].mean()).all()
    assert data["dementia_iqcode"].corr(data["dementia_chart"]) > 0.4
    assert noticed(pb.patterns(data), "synthetic")
    many = pd.concat([pb.demo_cohort(seed, complete=True) for seed in range(100)])
    fit = pb.fit(f"delirium ~ {'+'.join(TRUE_EFFECTS)}", many)
    assert fit.estimates[0, 1:] == approx(list(TRUE_EFFECTS.values()), abs=0.1)
