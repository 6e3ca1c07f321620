"""Formulas, tests and files, against R called directly."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge as pb
from pybridge.rbridge.runtime.location import find_runtime
from tests.support import cohort, lacked


@pytest.fixture
def from_r(r, tmp_path):
    """One of R's data sets, by way of an .rds file."""

    def load(expression):
        r(f"saveRDS({expression}, path); list(done = 1)", path=str(tmp_path / "data.rds"))
        return pb.read(tmp_path / "data.rds")

    return load


@pytest.mark.parametrize(
    "terms",
    [
        "I(age^2) + age",
        "I(-age^2 / 1e3) + log(bmi, 2) + sqrt(visits)",
        "(age + site + smoker)^2 - age:smoker",
        "site * grade",
        "site / age",
        "factor(site, levels = c('west', 'east', 'north'))",
        "site:age",
        "site:grade - 1",
        "0 + age + site + grade",
        "factor(visits > 1) + as.factor(smoker) + relevel(site, ref = 'west')",
        "I(age > 60 & !smoker | site == 'east') + I(site %in% c('east', 'west'))",
        "poly(age, 3) + poly(bmi, 2, raw = TRUE) + scale(visits)",
        "ns(age, df = 4) + bs(bmi, df = 5)",
        "ns(age, knots = c(55, 65)):smoker",
        "cut(age, c(0, 55, 65, Inf)) + ifelse(smoker == 1, bmi, 0) + pmin(visits, 3)",
        ". - died",
    ],
)
def test_a_formula_means_what_it_means_in_r(r, tmp_path, terms):
    path = tmp_path / "data.csv"
    cohort(holes=False).to_csv(path, index=False)
    code = (
        "library(splines); list(b = coef(lm(as.formula(f), read.csv(path, stringsAsFactors = "
        "TRUE))))"
    )
    expected = r(code, f=f"sbp ~ {terms}", path=str(path))["b"]
    assert pb.fit(f"sbp ~ {terms}", pb.read(path)).estimates[0] == approx(expected, rel=1e-7)


def test_little_on_airquality(from_r):
    test = pb.mcar_test(from_r("airquality"))
    assert (round(test.statistic, 5), test.df, test.patterns) == (35.10617, 14, 4)


@pytest.mark.parametrize("name", ["mice::boys", "mice::nhanes2", "survival::pbc"])
def test_rs_examples_agree_with_mice_under_its_methods(from_r, name):
    data = from_r(name)
    numbers = [
        step.column for step in pb.impute(data, m=2, seed=1).plan.steps if step.method == "lrd"
    ]
    imputed = pb.impute(data, method=dict.fromkeys(numbers, "pmm"), m=10, iterations=5, seed=1)
    assert imputed.complete(0).notna().all(axis=None)
    others = pb.check_r(imputed).tidy().query("verdict != 'agree'")
    if name == "mice::boys":
        # mice's pseudo-observations put a quarter of the boys under 8 in puberty.
        assert (pd.concat(imputed).query("age < 8")["phb"] == "P1").mean() > 0.98
        others = others[
            (others["verdict"] != "reference_fault") | ~others["quantity"].str.contains("phb|gen")
        ]
    assert others["quantity"].tolist() == []


@pytest.mark.parametrize("name", ["mice::boys", "mice::nhanes2", "survival::pbc"])
def test_rs_examples_run_with_defaults_and_agree(from_r, name):
    imputed = pb.impute(from_r(name), seed=1)
    assert imputed.complete(0).notna().all(axis=None)
    assert set(pb.check_r(imputed).tidy()["verdict"]) == {"agree"}


def test_r_files_keep_factors_labels_dates_and_missing_values(r, tmp_path):
    code = """
    trial <- data.frame(n = c(1L, NA, 3L, 4L), ok = c(TRUE, NA, FALSE, TRUE),
      day = as.Date("2020-01-02") + 0:3, word = c("é", NA, "b", "b"),
      pain = factor(c("none", "bad", NA, "none"), c("none", "bad"), ordered = TRUE))
    trial$sex <- structure(c(2, 1, 9, 1), labels = c(man = 1, woman = 2),
      na_values = 9, class = "haven_labelled")
    attr(trial$n, "label") <- "Count"
    other <- cars; f <- function(x) x
    save(trial, other, f, file = path); list(done = 1)
    """
    r(code, path=str(path := tmp_path / "trial.RData"))
    with pytest.raises(pb.PybridgeError, match="more than one data frame"):
        pb.read(path)
    data = pb.read(path, sheet="trial")
    assert data.isna().sum().tolist() == [1, 1, 0, 1, 1, 1]
    assert data["day"][0] == pd.Timestamp("2020-01-02")
    assert data["pain"].cat.ordered
    assert data["sex"][0] == "woman"
    assert data["word"][0] == "é"
    assert pb.patterns(data).labels == {"n": "Count"}


@pytest.mark.parametrize("outcome", ["sbp", "died"])
def test_d1_d2_d3_and_r_squared_on_a_mids(r, tmp_path, outcome):
    imputed = pb.impute(cohort(), m=8, seed=1)
    pb.write_mids(imputed, tmp_path / "mids.rds")
    code = """
    sets <- mice::complete(readRDS(path), "all")
    fit <- function(terms) lapply(sets, function(d) {
      d$grade <- factor(d$grade, ordered = FALSE)
      extra <- if (y != "sbp") list(family = "binomial", epsilon = 1e-14)
      do.call(if (y == "sbp") lm else glm, c(list(reformulate(terms, y), data = d), extra))
    })
    full <- fit(c("age", "site", "grade")); null <- fit("age")
    meng_rubin <- function() { # mitml does not take logistic models
      at_pooled <- function(fits) sapply(fits, function(f) {
        risk <- plogis(model.matrix(f) %*% rowMeans(sapply(fits, coef)))
        -2 * sum(dbinom(f$y, 1, risk, log = TRUE))
      })
      pooled <- mean(at_pooled(null) - at_pooled(full))
      r <- 9 / 28 * (mean(sapply(null, deviance) - sapply(full, deviance)) - pooled)
      df <- 4 + 24 * (1 + (1 - 2 / 28) / r)^2
      c(pooled / 4 / (1 + r), 4, df, pf(pooled / 4 / (1 + r), 4, df, lower.tail = FALSE))
    }
    list(
      D1 = mice::D1(mice::as.mira(full), mice::as.mira(null))$result[1, 1:4],
      D2 = mice::D2(mice::as.mira(full), mice::as.mira(null))$result[1, 1:4],
      D3 = if (y == "died") meng_rubin()
        else mitml::testModels(full, null, method = "D3")$test[1, 1:4],
      mice_D3 = mice::D3(mice::as.mira(full), mice::as.mira(null))$result[1],
      r2 = if (y == "sbp") mice::pool.r.squared(mice::as.mira(full))[1] else 0
    )
    """
    expected = r(code, path=str(tmp_path / "mids.rds"), y=outcome)
    fit = pb.fit(f"{outcome} ~ age + site + grade", imputed)
    for method in ("D1", "D2", "D3"):
        test = fit.test(["site", "grade"], method=method)
        assert [test.statistic, test.k, test.df, test.p_value] == approx(expected[method], rel=1e-6)
    assert test.statistic == approx(expected["mice_D3"][0], rel=0.1)
    assert fit.summary().get("r_squared", 0) == approx(expected["r2"][0])


def test_mice_reads_our_long_file(r, tmp_path):
    imputed = pb.impute(cohort(), m=4, seed=1)
    imputed.export(tmp_path / "long.csv")
    code = (
        "list(t = mice::pool(with(mice::as.mids(read.csv(path, stringsAsFactors = TRUE)), lm(sbp "
        "~ bmi + site)))$pooled$t)"
    )
    assert r(code, path=str(tmp_path / "long.csv"))["t"] == approx(
        np.diag(pb.fit("sbp ~ bmi + site", imputed).covariance)
    )


def test_we_pool_mices_imputations(r, tmp_path, command):
    code = """
    imputed <- mice::mice(mice::nhanes2, m = 5, seed = 1, printFlag = FALSE)
    saveRDS(imputed, file.path(folder, "mids.rds"))
    write.csv(mice::complete(imputed, "long", include = TRUE), file.path(folder, "long.csv"))
    list(t = mice::pool(with(imputed, lm(chl ~ age + hyp)))$pooled$t)
    """
    expected = r(code, folder=str(tmp_path))["t"]
    for name, reader in [("mids.rds", pb.read_mids), ("long.csv", pb.from_long)]:
        fit = pb.fit("chl ~ age + hyp", reader(tmp_path / name))
        assert np.diag(fit.covariance) == approx(expected)
        assert not lacked(fit)
        assert command("fit", name, "chl ~ age + hyp").stdout.strip() == fit.text()


def test_a_mids_keeps_awkward_names_levels_and_carried_columns(tmp_path):
    data = cohort(80).rename(columns={"sbp": '"); q("', "age": "âge (y)", "bmi": "if"})
    data = data.replace({"west": "`w`"}).assign(patient=[f"P{i}" for i in range(80)], constant=1)
    imputed = pb.impute(data, m=2, seed=1)
    pb.write_mids(imputed, tmp_path / "mids.rds")
    assert (
        pb.read_mids(tmp_path / "mids.rds").complete(1).to_dict() == imputed.complete(1).to_dict()
    )


def test_the_exported_folder_reproduces_the_r_column_without_python(tmp_path):
    study = pb.analyze(
        cohort(200).rename(columns={"age": '"); q("'}),
        "died",
        m=6,
        iterations=3,
        seed=1,
        bootstrap=0,
    )
    check = pb.check_r(study)
    check.export(tmp_path / "check")
    subprocess.run(
        ["Rscript", "check.R"],
        cwd=tmp_path / "check",
        env=find_runtime().environment,
        check=True,
        capture_output=True,
    )
    found = pd.read_csv(tmp_path / "check" / "results.csv").dropna()
    expected = check.tidy().query("verdict != 'not_run'")
    assert found["quantity"].tolist() == expected["quantity"].tolist()
    assert found["r"].to_numpy() == approx(expected["r"].to_numpy(), rel=1e-5, abs=1e-8)
