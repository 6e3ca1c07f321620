import numpy as np
import pandas as pd
import pytest

import pybridge as pb
from tests.support import cohort

RANDOM = np.random.default_rng(0)


def test_limits():
    many = pd.DataFrame(
        {"hospital": [f"h{i % 600}" for i in range(6000)], "x": RANDOM.random(6000)}
    )
    with pytest.raises(pb.PybridgeError, match=r"600 levels; the limit is 500.*MB"):
        pb.impute(many)
    with pytest.raises(pb.PybridgeError, match=r"rows x columns x m.*GB"):
        pb.impute(cohort(), m=10**8)
    with pytest.raises(pb.PybridgeError, match=r"the limit is 2,000"):
        pb.impute(pd.DataFrame(RANDOM.random((20, 2001))))
