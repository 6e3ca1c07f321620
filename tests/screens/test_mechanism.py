import numpy as np

import pybridge as pb
from benchmarks.make_trial import trial


def test_the_three_mechanisms_are_told_apart():
    data, random = trial(3000, strength=0), np.random.default_rng(1)
    older = data.assign(
        score=data["score"].mask(
            (data["visit"] > 0) & (random.random(len(data)) < 0.3 * (data["age"] > 60))
        )
    )
    for sample, expected in [
        (data, "MCAR"),
        (older, "covariate-dependent MCAR"),
        (trial(3000), "MAR"),
    ]:
        found = pb.mechanism("score ~ arm + I(age > 60)", sample, id="id", time="visit")
        assert found.suggests == expected
        assert "never be ruled out" in repr(found)
