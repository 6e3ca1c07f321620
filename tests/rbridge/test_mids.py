"""A mids holds the data and the methods that were used."""

import pandas as pd
from pandas.testing import assert_frame_equal
from pytest import approx

import pybridge as pb
from tests.support import cohort


def test_a_mids_says_what_was_run(r, tmp_path):
    data = cohort(80)[["age", "bmi", "grade", "sbp"]].assign(
        seen=pd.date_range("2020-01-01", periods=80),
        ward=pd.Categorical(["z", "a"] * 40, ["z", "a"]),
    )
    data = pb.declare(data, labels={"sbp": "Systolic"})
    options = {"method": {"sbp": "norm"}, "predictors": {"bmi": ["age"]}, "exclude": "ward"}
    imputed = pb.impute(data, m=2, iterations=3, seed=1, **options)
    pb.write_mids(imputed, tmp_path / "imp.rds")
    found = r(
        """library(mice); imp <- readRDS(path); pdf(NULL); print(plot(imp)); dev.off()
        list(method = unname(imp$method), bmi = unname(imp$predictorMatrix["bmi", ]),
             last = unname(imp$chainMean["sbp", 3, ]), drawn = unname(colMeans(imp$imp$sbp)),
             seen = format(complete(imp, 2)$seen[2]))""",
        path=str(tmp_path / "imp.rds"),
    )
    assert found["method"] == ["", "lrd", "polr", "norm", "", ""]
    assert found["bmi"] == [1, 0, 0, 0, 0, 0]
    assert found["last"] == approx(found["drawn"], rel=1e-5)
    assert found["seen"] == ["2020-01-02"]
    back = pb.read_mids(tmp_path / "imp.rds")
    assert_frame_equal(back.complete(1), imputed.complete(1), check_dtype=False)
    assert back.labels == {"sbp": "Systolic"}
    assert back.tidy()["method"].tolist() == ["lrd", "polr", "norm"]


def test_mice_completes_and_pools_methods_that_it_lacks(r, tmp_path):
    data = cohort(120)[["visits", "age", "bmi", "sbp"]]
    data["sbp"] = data["sbp"].where(data["sbp"] > 120)
    options = {"formula": "visits ~ bmi + sbp", "family": "poisson"}
    imputed = pb.impute(data, bounds={"sbp": (None, 120)}, m=3, seed=1, **options)
    pb.write_mids(imputed, tmp_path / "imp.rds")
    found = r(
        """library(mice); imp <- readRDS(path); capture.output(print(imp), summary(imp))
        pooled <- pool(with(imp, glm(visits ~ bmi + sbp, poisson)))$pooled
        list(method = unname(imp$method), holes = sum(is.na(complete(imp, "long"))),
             estimate = pooled$estimate)""",
        path=str(tmp_path / "imp.rds"),
    )
    assert found["method"] == ["negbin", "", "lrd", "tobit"]
    assert found["holes"] == [0]
    fit = pb.fit(options["formula"], imputed, family="poisson")
    assert found["estimate"] == approx(fit.tidy()["estimate"].tolist(), rel=1e-5)
