import numpy as np
import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort

COHORT = cohort(holes=False).assign(w=np.arange(400) % 3 + 1.0, years=np.arange(400) % 5 + 1.0)


@pytest.mark.parametrize(
    "formula",
    [
        "sbp ~ __import__('os').system('true')",
        "sbp ~ I(age.__class__)",
        "sbp ~ eval('1')",
        "sbp ~ {age}",
        "sbp ~ I([1][0])",
        "sbp ~ I(lambda: 1)",
        "sbp ~ I(age)(age)",
        "sbp ~ I(9^9^9^9)",
        "sbp ~ exp(age, age)",
        "sbp ~ " + " * ".join(f"I(age + {k})" for k in range(40)),
        "sbp ~ " + "(" * 5000 + "age" + ")" * 5000,
        "sbp ~ age" + " - bmi" * 5000,
        "sbp ~",
        "sbp",
        "~ age",
        "sbp ~ age +",
        "sbp ~ (1 | site)",
        "sbp ~ I(site + 1)",
        "sbp ~ log(age",
        "sbp ~ 2 * age",
        "sbp ~ I(c(age))",
        "sbp ~ I(age is age)",
    ],
)
def test_a_formula_is_never_code(formula):
    with pytest.raises(pb.PybridgeError):
        pb.fit(formula, COHORT)


def test_awkward_names_need_no_backticks():
    data = COHORT.rename(
        columns={"sbp": "BP (mmHg)", "age": "if", "bmi": "body-mass index", "w": "a.b"}
    )
    fit = pb.fit("BP (mmHg) ~ if + log(body-mass index) + a.b", data)
    assert fit.estimates == approx(pb.fit("sbp ~ age + log(bmi) + w", COHORT).estimates)
