import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from pytest import approx

import pybridge as pb
from tests.support import text_of

UNVALIDATED = {"bootstrap": 0, "seed": 1, "workers": 1}


def test_a_confounder_that_was_screened_out_is_named(tmp_path):
    """Alone it has no association with the outcome, since its two paths cancel."""
    random = np.random.default_rng(0)
    hidden, own, noise, junk = random.normal(size=(4, 2000))
    data = pd.DataFrame({"hidden": hidden, "x": 0.35 * hidden + own, "junk": junk})
    data["y"] = 2 * data["x"] - 0.7 * hidden + noise
    study = pb.analyze(data, "y", **UNVALIDATED)
    looks = {look.candidate: look for look in study.screened_out}
    small, large = (smf.ols(f"y ~ {terms}", data).fit() for terms in ("x", "x + hidden"))
    assert looks["hidden"].shift == approx((large.params["x"] - small.params["x"]) / small.bse["x"])
    assert looks["junk"].p_value == approx(smf.ols("y ~ x + junk", data).fit().pvalues["junk"])
    assert [look.candidate for look in looks.values() if look.matters] == ["hidden"]
    sentence = "hidden was screened out, but would enter the final model"
    assert sentence in study.text()
    assert text_of(study, tmp_path).index(sentence) < text_of(study, tmp_path).index("Contents")
