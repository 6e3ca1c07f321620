"""The R code in docs/differences.md runs, and its assertions hold."""

import re

import pytest

from tests.support import ROOT

BLOCKS = re.findall(r"```r\n(.*?)```", (ROOT / "docs/differences.md").read_text(), re.DOTALL)
R_DEFAULTS = """
saved <- options("na.action", "contrasts")
on.exit(options(saved))
options(contrasts = c("contr.treatment", "contr.poly"))
"""


@pytest.mark.parametrize("code", BLOCKS, ids=range(len(BLOCKS)))
def test_each_difference_reproduces(r, code):
    if "isni::" in code and not r('list(found = requireNamespace("isni"))')["found"][0]:
        pytest.skip("The isni package is on CRAN only.")
    assert r(f"{R_DEFAULTS}\n{code}\nlist(done = 1)")
