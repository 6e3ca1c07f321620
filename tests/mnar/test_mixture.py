import numpy as np
from pytest import approx

import pybridge as pb
from benchmarks.make_trial import trial
from tests.support import noticed, table

SLOPES = pb.Mixed("id", "visit", random="~ visit")


def test_a_pattern_mixture_is_the_weighted_mean_with_hedekers_variance():
    data = trial(500)
    left = data.groupby("id")["score"].transform("count")
    data = data[left.isin([2, 4])].assign(left=1 * (left == 2))
    fit = pb.pattern_mixture("score ~ visit", data, model=pb.Mixed("id", "visit"))
    both = pb.fit("score ~ visit * left", data, model=pb.Mixed("id"))
    share, subjects = data["left"].mean(), data["id"].nunique()
    by_hand = table(both.contrast({"visit": 1, "visit:left": share})).iloc[0]
    for_shares = both.coefficients["visit:left"] ** 2 * share * (1 - share) / subjects
    found = table(fit).loc["visit"]
    assert found["estimate"] == approx(by_hand["estimate"])
    assert found["std_error"] == approx(np.sqrt(by_hand["std_error"] ** 2 + for_shares))
    assert list(fit.patterns["share"].unique()) == approx([share, 1 - share])


def test_a_pattern_borrows_what_it_cannot_estimate():
    fit = pb.pattern_mixture("score ~ visit", trial(), model=SLOPES)
    slopes = fit.patterns[fit.patterns["term"] == "visit"].set_index("pattern")["estimate"]
    assert slopes["Last seen at visit 0"] == slopes["Completed"]
    assert noticed(fit, "borrowed_coefficients")
