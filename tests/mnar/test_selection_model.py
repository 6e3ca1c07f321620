import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import pybridge as pb
from tests.support import at, cohort, expit


@pytest.mark.parametrize("imputed", [False, True])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("sbp ~ age + site", {"weights": "w"}),
        ("died ~ bmi", {"missing_model": "~ age"}),
        ("visits ~ age + smoker", {"family": "poisson", "offset": "log(w)"}),
    ],
)
def test_a_selection_model_starts_from_mar_with_isnis_slope(formula, options, imputed):
    data = cohort().assign(w=np.arange(400) % 3 + 1.0)
    source = pb.impute(data, m=2, seed=1) if imputed else data
    result = pb.selection_model(formula, source, gamma=[-1e-4, 0, 1e-4], **options)
    low, high = (at(result, gamma=gamma) for gamma in (-1e-4, 1e-4))
    index = pb.isni(formula, source, **options)
    assert ((high["estimate"] - low["estimate"]) / 2e-4).to_numpy() == approx(index.isni, rel=1e-5)
    assert (low["std_error"] + high["std_error"]).to_numpy() / 2 == approx(
        at(result, gamma=0)["std_error"].to_numpy(), rel=1e-5
    )
    if not imputed:
        options = {key: value for key, value in options.items() if key != "missing_model"}
        assert at(result, gamma=0).equals(pb.fit(formula, data, **options).tidy())


@pytest.mark.parametrize("gamma", [-3, 0.7])
def test_a_selection_model_maximises_its_likelihood(gamma):
    data = cohort(150)[["age", "sbp"]].pipe(lambda d: (d - d.mean()) / d.std())
    x, y = data.to_numpy().T
    nodes = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)

    def cost(theta):
        mean, odds, sigma = theta[0] + theta[1] * x, theta[2] + theta[3] * x, np.exp(theta[4])
        kept = stats.norm.logpdf(y, mean, sigma) + np.log(expit(-odds - gamma * y))
        lost = expit((odds + gamma * mean)[np.isnan(y), None] + gamma * sigma * nodes).mean(axis=1)
        return -np.nansum(kept) - np.log(lost).sum()

    found = pb.selection_model("sbp ~ age", data, gamma=[gamma]).tidy()["estimate"].to_numpy()
    assert found == approx(optimize.minimize(cost, np.zeros(5)).x[:2], abs=1e-3)
