import pytest

import pybridge as pb
from tests.support import DATA

INPUT = DATA / "input"


@pytest.mark.filterwarnings("error")
def test_an_ordinary_rds_file():
    """Saved by R 4.5, with bit64, haven and survival."""
    data = pb.read(INPUT / "ordinary.rds")
    cells = {name: column.astype(object).fillna("-").tolist() for name, column in data.items()}
    assert cells["big"] == [9007199254740993, 2, "-", -4, 5, 6]
    assert cells["f"] == ["b", "a", "-", "a", "b", "b"]  # addNA
    assert cells["tag"] == ["No", "Yes", "-", "No", "-", "Yes"]
    assert cells["sp"] == [10, 20, "-", 30, "-", 10]
    assert cells["S.time"] == [5, 6, 7, 8, 9, 10]
    assert cells["S.status"] == [1, 0, 1, 1, 0, "-"]
    assert cells["M.2"] == [7, 8, 9, 10, 11, 12]
    assert cells["df.v"] == list("abcdef")
    assert cells["dd"] == [7, 14, 21, 28, 35, "-"]  # from weeks
    assert cells["lt"] == cells["tm"]
    assert str(cells["idt"][1])[:10] == "2020-01-02"
    assert pb.patterns(data).n == 6
