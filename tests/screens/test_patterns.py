import numpy as np
import pandas as pd
from pytest import approx

import pybridge as pb


def test_patterns():
    data = pd.DataFrame(
        {"a": [1.0, 2, 3, 4, 5, 9], "b": [1, 2, 3, 5, 4, None], "c": [1, 2, 4, None, None, None]}
    )
    found = pb.patterns(data)
    assert (found.complete_rows, found.pattern_count, found.monotone) == (3, 3, True)
    assert found.tidy()["missing"].tolist() == [0, 1, 3]
    assert found.patterns[["missing", "rows"]].to_numpy().tolist() == [
        [(), 3],
        [("c",), 2],
        [("b", "c"), 1],
    ]
    assert found.comparison["std_difference"][0] == approx((6 - 2) / np.sqrt((1 + 7) / 2))
    assert not pb.patterns(data.assign(a=[None, 2, 3, 4, 5, 6])).monotone
