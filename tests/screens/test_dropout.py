import pandas as pd
import pytest

import pybridge as pb


def test_dropout_is_told_from_gaps():
    y = [[1, 2, 3], [2, None, 4], [3, 4, None], [4, None, None], [5, 5, 7]]
    wide = pd.DataFrame(y, columns=list("abc")).assign(arm=list("xxyyy"))
    found = pb.dropout(pb.to_long(wide, {"y": list("abc")}), "y", id="id", time="visit", arm="arm")
    assert (found.dropouts, found.with_gaps) == (2, 1)
    assert found.trajectories.empty
    assert found.retention[["observed", "gap", "dropped_out"]].to_numpy().tolist() == [
        [2, 0, 0],
        [1, 1, 0],
        [2, 0, 0],
        [3, 0, 0],
        [2, 0, 1],
        [1, 0, 2],
    ]


def test_dropout_from_graded_outcomes_gets_a_remedy_that_works():
    data = pb.demo_trial()
    grade = pd.cut(data["score"], 3, labels=["low", "middle", "high"])
    with pytest.raises(pb.PybridgeError, match="Give it as a numeric score"):
        pb.dropout(data.assign(grade=grade), "grade", id="id", time="visit")
    scored = data.assign(grade=grade.cat.codes.where(grade.notna()))
    found = pb.dropout(scored, "grade", id="id", time="visit")
    assert found.dropouts == pb.dropout(data, "score", id="id", time="visit").dropouts
