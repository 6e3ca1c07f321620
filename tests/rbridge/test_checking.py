"""check_r on every kind of result."""

from dataclasses import replace

import numpy as np
import pytest

import pybridge as pb
from pybridge.rbridge.tolerances import TOLERANCES
from tests.support import DATA, agreeing, case, cohort, real, survival

COHORT = cohort().assign(w=np.arange(400) % 3 + 1.0, years=np.arange(400) % 5 + 1.0)
IMPUTED = pb.impute(COHORT, m=6, seed=1)
COX = "Surv(time, status) ~ age + bmi + site"
BURSTS = COHORT.assign(visits=COHORT["visits"] * np.random.default_rng(0).poisson(2, 400))


def test_the_tolerances_are_the_promised_ones():
    assert [TOLERANCES[key] for key in ("glm", "little", "pool", "isni")] == [
        1e-6,
        1e-3,
        1e-8,
        1e-3,
    ]


FITS = {
    "gaussian": lambda d: pb.fit("sbp ~ age * site + grade", d, weights="w"),
    "binomial": lambda d: pb.fit("died ~ ns(age, 3) + site", d),
    "poisson": lambda d: pb.fit("visits ~ bmi + site", d, family="poisson", offset="log(years)"),
    "quasipoisson": lambda d: pb.fit("visits ~ bmi + site", d, family="quasipoisson"),
    "gamma": lambda d: pb.fit("sbp ~ bmi + site", d, family="gamma"),
    "inverse_gaussian": lambda d: pb.fit("sbp ~ bmi + site", d, family="inverse_gaussian"),
    "grouped": lambda d: pb.fit("cbind(visits, years) ~ bmi", d),
    "sampling": lambda d: pb.fit("died ~ bmi + site", d, weights="w / 7"),
    "precision": lambda d: pb.fit("sbp ~ . - died", d, weights="w / 7", robust=False),
    "robust": lambda d: pb.fit("died ~ bmi + site", d, robust="HC3"),
    "aliased": lambda d: pb.fit("sbp ~ bmi + I(2 * bmi) + site", d, robust="HC1"),
    "firth": lambda d: pb.fit("died ~ bmi + site", d, firth=True),
    "ordinal": lambda d: pb.fit("grade ~ bmi + site", d, family="ordinal"),
    "multinomial": lambda d: pb.fit("site ~ age + grade", d, family="multinomial"),
}


@pytest.mark.parametrize("name", FITS)
def test_complete_case_and_pooled_fits(name):
    assert agreeing(FITS[name](COHORT))
    assert agreeing(FITS[name](IMPUTED))


def test_cox_and_negative_binomial_models():
    data = survival().assign(w=COHORT["w"])
    assert (
        agreeing(pb.fit(COX, data))
        == agreeing(pb.fit(COX, data, weights="w", offset="w / 10"))
        == agreeing(pb.fit(COX, data, weights="w / 7"))
        == {"survival"}
    )
    assert agreeing(pb.fit(COX, pb.impute(data, m=6, formula=COX, seed=1))) == {"mice"}
    assert agreeing(pb.fit("visits ~ age + site", BURSTS, family="negative_binomial")) == {"MASS"}


def test_screens():
    assert agreeing(pb.patterns(COHORT)) | agreeing(pb.mcar_test(COHORT)) | agreeing(
        pb.em(COHORT)
    ) == {"base", "naniar", "norm"}


@pytest.mark.parametrize(
    "name",
    [
        "scales-1e-8-to-1e9",
        "awkward-column-names",
        "level-only-where-outcome-missing",
        "rare-factor-level",
    ],
)
def test_awkward_inputs(name):
    data = case(name)
    assert (
        len(
            agreeing(
                pb.analyze(data, data.columns[0], keep=data.columns[-1:], m=10, seed=1, bootstrap=0)
            )
        )
        >= 4
    )


@pytest.mark.parametrize(
    ("data", "outcome"),
    [
        (COHORT, "died"),
        (COHORT, "visits"),
        (COHORT.rename(columns={"age": '"); q("'}), "sbp"),
        (survival(), "Surv(time, status)"),
    ],
    ids=["binary", "count", "continuous", "survival"],
)
def test_whole_studies(data, outcome):
    assert {"stats", "naniar", "mice"} <= agreeing(
        pb.analyze(data, outcome, m=10, iterations=3, seed=1, bootstrap=0)
    )


def test_support():
    data = pb.read(real("support_icu60.csv"))
    study = pb.analyze(
        data,
        "poor",
        exclude=["sno", "hospdead"],
        auxiliary=["aps", "sps", "hday"],
        m=8,
        iterations=3,
        seed=1,
        bootstrap=0,
    )
    assert {"stats", "naniar", "base", "mice"} <= agreeing(study)


def isni_case(family, **options):
    data = pb.read(DATA / "isni" / f"glm_{family.replace('inverse_gaussian', 'invgauss')}.csv")
    return pb.isni("y ~ x1 + grp", data, family=family, missing_model="~ x1 + aux", **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "inverse_gaussian"])
def test_isni_against_the_selection_model_in_base_r(family):
    rows = pb.check_r(isni_case(family, weights="w", offset="off")).tidy()
    assert set(rows.loc[rows["reference"] == "base", "verdict"]) == {"agree"}


def test_isni_against_its_package(r):
    if not r("list(found = requireNamespace('isni', quietly = TRUE))")["found"][0]:
        pytest.skip("The isni package is on CRAN only, and is not installed in this R.")

    def verdicts(result):
        return set(pb.check_r(result).tidy().query("reference == 'isni'")["verdict"])

    for family in ("gaussian", "binomial", "poisson", "inverse_gaussian"):
        assert verdicts(isni_case(family, weights="w")) == {"agree"}
    gamma = isni_case("gamma")
    assert (
        verdicts(gamma) == verdicts(isni_case("poisson", offset="log(expo)")) == {"reference_fault"}
    )
    assert verdicts(replace(gamma, isni=gamma.isni * 1.1)) == {"differ"}


def test_naniars_overflow_is_named_not_blamed_on_us():
    check = pb.check_r(pb.mcar_test(case("forty-incomplete-columns")))
    assert check.counts["reference_fault"] == 1
    assert "31 columns" in repr(check)
    result = pb.mcar_test(case("forty-incomplete-columns"))
    assert not pb.check_r(replace(result, statistic=1.01 * result.statistic)).ok


def test_wrong_imputations_are_caught():
    shifted = replace(IMPUTED, cells=IMPUTED.cells | {"sbp": IMPUTED.cells["sbp"] + 8})
    assert pb.check_r(shifted).tidy().query("verdict == 'differ'")["quantity"].tolist() == [
        "its own imputations: mean of imputed sbp"
    ]
