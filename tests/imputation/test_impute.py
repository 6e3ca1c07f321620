import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from benchmarks.coverage import SCENARIOS, coverage
from benchmarks.designs import DESIGNS
from benchmarks.imputation import by_default, operating
from pybridge.imputation.sampling import batch as engine
from tests.support import cohort, notice, noticed


@pytest.mark.parametrize("name", DESIGNS)
def test_the_defaults_intervals_cover_the_truth(name):
    """A quick run of benchmarks/imputation.py. The limits allow for its Monte Carlo error."""
    coverage, bias, _ = operating(name, [by_default(name, i, True, m=5) for i in range(60)])
    assert coverage >= 84
    assert abs(bias) < 0.637


def same(first, second):
    return all(np.array_equal(first.cells[name], cells) for name, cells in second.cells.items())


def test_the_seed_alone_decides():
    data = cohort()
    first = pb.impute(data, m=30, workers=1)
    assert same(
        first, pb.impute(data, m=30, iterations=first.iterations, seed=first.seed, workers=2)
    )
    assert not same(first, pb.impute(data, m=30, seed=first.seed + 1))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_intervals_cover_the_truth(scenario):
    """A quick run of benchmarks/coverage.py: 0.90 is 2.8 standard errors below 0.95."""
    found = coverage(scenario, replicates=150, m=5, workers=1)
    assert (found["coverage"] >= 0.90).all()
    assert (found["bias / SE"].abs() < 0.4).all()


def test_chains_run_on_until_they_mix_and_say_so(monkeypatch):
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 1000))
    data = pd.DataFrame(
        {"a": a, "b": b, "c": c, "nearly": a + b + c + random.normal(0, 0.55, 1000)}
    )
    data.loc[:599, ["a", "nearly"]] = np.nan
    looping = {"predictors": {"a": ["b", "c", "nearly"]}, "seed": 1}
    imputed = pb.impute(data, **looping)
    assert imputed.iterations > 10
    assert noticed(imputed, "more_sweeps")
    monkeypatch.setattr(engine, "MAX_SWEEPS", 10)
    capped = pb.impute(data, **looping)
    assert "a" in notice(capped, "not_mixed").columns
    assert capped.tidy()["r_hat"].min() > 1.2
    assert noticed(pb.fit("a ~ b", capped), "not_mixed")
    assert pb.impute(cohort(), seed=1).iterations == 10


def test_the_fraction_of_missing_information_of_a_mean():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x", "y"])
    data.loc[:799, "y"] = np.nan
    row = pb.impute(data, m=300, iterations=1, method="norm", seed=1).tidy().iloc[0]
    assert row["fmi"] == approx(0.4, abs=0.06)
    assert row["m_needed"] == approx(1 + 200 * row["fmi"] ** 2, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 0}, "whole number"),
        ({"method": "pnm"}, "Did you mean 'pmm'"),
        ({"method": {"site": "norm"}}, "is nominal"),
        ({"by": "site"}, "cannot define groups"),
        ({"bounds": {"bmi": (100, 200)}}, "within the bounds"),
        ({"derived": {"bmi": "bmi"}}, "circle"),
        ({"applies": {"bmi": "age"}}, "true or false"),
        ({"formula": "sbp ~ bmi", "exclude": ["sbp"]}, "both excluded and needed"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pb.PybridgeError, match=message):
        pb.impute(cohort(100), **options)
