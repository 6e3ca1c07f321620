"""A new method, family or estimand takes one definition and one registration."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from pybridge.families import FAMILIES
from pybridge.imputation.methods import METHODS
from pybridge.imputation.methods.method import CONTINUOUS, Method
from pybridge.models.estimands.estimand import MarginalEstimand, Population
from pybridge.models.fit import Fit
from pybridge.numerics.families import POSITIVE, ExponentialFamily
from tests.support import QUICK, cohort, text_of


def hot_deck(visit):
    holes = visit.x_missing.shape[-1]
    return np.array([random.choice(visit.y, holes) for random in visit.random.generators])


def test_a_new_imputation_method(monkeypatch, command, tmp_path):
    method = Method("deck", hot_deck, "a random hot deck", CONTINUOUS)
    monkeypatch.setitem(METHODS, method.name, method)
    data = cohort(200)[["age", "bmi", "site"]]
    imputed = pb.impute(data, method={"bmi": "deck"}, m=3, **QUICK)
    assert np.isin(imputed.cells["bmi"], data["bmi"]).all()
    with pytest.raises(pb.PybridgeError, match="is nominal"):
        pb.impute(data, method={"site": "deck"})

    data.to_csv("d.csv", index=False)
    command("impute", "d.csv", "--method", "bmi=deck", "--m", 3, "--seed", 1, "-o", "d.pbi")
    loaded = pb.load("d.pbi")
    assert loaded.cells["bmi"] == approx(imputed.cells["bmi"])
    assert method.title in text_of(pb.fit("age ~ bmi", loaded), tmp_path)


class Tweedie(ExponentialFamily):
    """Between Poisson and gamma: the variance is μ^1.5, and the canonical link is 1/√μ."""

    name = "tweedie"
    title = "Tweedie regression"
    outcomes = POSITIVE
    free_dispersion = True
    k = -0.5

    def link(self, mean):
        return mean**-0.5

    def evaluate(self, y, eta):
        return eta**-2, -2 * (y * eta + 1 / eta)

    def variance(self, mean):
        return mean**1.5

    def saturated(self, y):
        return -4 * np.sqrt(y)


@pytest.mark.filterwarnings("ignore:.*link function")
def test_a_new_family(monkeypatch, command, tmp_path):
    monkeypatch.setitem(FAMILIES, Tweedie.name, Tweedie())
    formula, data = "sbp ~ site + age", cohort(holes=False)
    family = sm.families.Tweedie(sm.families.links.Power(-0.5), var_power=1.5)

    def theirs(rows):
        return smf.glm(formula, rows, family=family).fit(tol=1e-13)

    fit, expected = pb.fit(formula, data, family="tweedie"), theirs(data)
    assert fit.combined.estimate == approx(expected.params.to_numpy())
    assert fit.combined.std_error == approx(expected.bse.to_numpy())
    ours, predicted = fit.predict(data), expected.get_prediction(data)
    assert ours["estimate"].to_numpy() == approx(predicted.predicted_mean)
    assert ours["std_error"].to_numpy() == approx(predicted.se_mean)

    imputed = pb.impute(cohort(), formula=formula, family="tweedie", m=2, iterations=2, **QUICK)
    pooled = pb.fit(formula, imputed, family="tweedie")
    assert pooled.estimates == approx(np.array([theirs(one).params for one in imputed]))
    assert "tweedie regression" in text_of(pooled, tmp_path).lower()

    data.to_csv("d.csv", index=False)
    assert command("fit", "d.csv", formula, "--family", "tweedie").stdout.strip() == fit.text()


class ArmMeans(MarginalEstimand):
    title = "Adjusted means"
    scale = "response"

    def __init__(self, fit, arm):
        self.fit = fit
        self.arm = fit.sample.table[arm]

    def grid(self):
        everyone = Population.fitted(self.fit.sample)
        for code, level in enumerate(self.arm.levels):
            yield level, everyone.at(self.arm.name, code)

    def contrasts(self, means):
        return {f"{self.arm.name} = {level}": mean for level, mean in means.items()}


def arm_means_by_hand(data):
    """The mean risk at each site, and its variance by the delta method."""
    model = smf.logit("died ~ site + age", data).fit(disp=False)
    for dummies in ([0, 0], [1, 0], [0, 1]):
        x = model.model.exog.copy()
        x[:, 1:3] = dummies
        risk = model.predict(x, transform=False)
        gradient = (risk * (1 - risk)) @ x / len(x)
        yield risk.mean(), gradient @ model.cov_params() @ gradient


def test_a_new_estimand(monkeypatch, tmp_path):
    def means(fit, arm):
        return fit.derive(ArmMeans(fit, arm))

    monkeypatch.setattr(Fit, "means", means, raising=False)
    imputed = pb.impute(cohort(), m=3, iterations=2, **QUICK)
    found = pb.fit("died ~ site + age", imputed).means("site")
    each = np.array([list(arm_means_by_hand(one)) for one in imputed])
    risks, variances = each[..., 0], each[..., 1]
    total = variances.mean(axis=0) + (1 + 1 / 3) * risks.var(axis=0, ddof=1)
    assert found.terms == ("site = east", "site = north", "site = west")
    assert found.combined.estimate == approx(risks.mean(axis=0))
    assert found.combined.std_error == approx(np.sqrt(total))
    assert ArmMeans.title in found.text()
    assert ArmMeans.title in text_of(found, tmp_path)
