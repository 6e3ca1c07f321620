import pytest
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.stats.anova import anova_lm

import pybridge as pb
from tests.support import cohort, depression

DEPRESSION = {"model": pb.MMRM("PATIENT", "VISIT"), "arm": "THERAPY"}
CHANGE = "CHANGE ~ BASVAL * VISIT + THERAPY * VISIT"


def test_an_arm_is_tested_over_all_visits():
    """emmeans::joint_tests gives p = 0.048; at the first visit alone it is 0.89."""
    fit = pb.fit(CHANGE, depression(), model=DEPRESSION["model"])
    test = fit.test("THERAPY")
    assert [test.p_value, test.df] == approx([0.0481, 167.4], rel=1e-3)
    assert "averaged over VISIT (Type III)" in test.heading()
    assert fit.test(["THERAPY", "VISIT:THERAPY"]).k == 4
    assert fit.test("THERAPY[PLACEBO]").p_value == approx(0.893, abs=1e-3)


@pytest.mark.parametrize("method", ["D1", "D3"])
@pytest.mark.parametrize("term", ["site", "age", "grade", "site:age"])
def test_type_iii_tests_against_statsmodels(term, method):
    data = cohort(holes=False)
    coded = "sbp ~ C(site, Sum) * center(age) * C(grade, Sum)"
    names = {"site": "C(site, Sum)", "age": "center(age)", "grade": "C(grade, Sum)"}
    row = ":".join(names[name] for name in term.split(":"))
    expected = anova_lm(smf.ols(coded, data).fit(), typ=3).loc[row, "F"]
    found = pb.fit("sbp ~ site * age * grade", data).test(term, method=method)
    assert found.statistic == approx(expected)


def test_a_column_is_tested_with_its_curves():
    fit = pb.fit("sbp ~ age + I(age^2)", cohort())
    assert (fit.test("age").k, fit.test("I(age^2)").k) == (2, 1)
