import pytest
from pytest import approx

import pybridge as pb
from tests.support import cohort

WHOLE = cohort(20_000, holes=False)[["age", "bmi", "sbp"]]


@pytest.mark.parametrize(
    ("options", "slopes"),
    [
        ({"mechanism": "mcar"}, [0, 0, 0]),
        ({"mechanism": "covariate", "depends_on": "age"}, [1.5, 0, 0]),
        ({"mechanism": "mar", "depends_on": "sbp"}, [0, 0, 1.5]),
        ({"mechanism": "mnar"}, [0, 1.5, 0]),
    ],
)
def test_cells_go_by_the_stated_model(options, slopes):
    holed = pb.ampute(WHOLE, "bmi", rate=0.25, strength=1.5, seed=1, **options)
    lost = holed["bmi"].isna()
    fit = pb.fit("lost ~ scale(age) + scale(bmi) + scale(sbp)", WHOLE.assign(lost=lost))
    assert lost.mean() == approx(0.25, abs=0.01)
    assert fit.estimates[0, 1:] == approx(slopes, abs=0.09)
    assert holed.fillna(WHOLE).equals(WHOLE)


@pytest.mark.parametrize(("mechanism", "slopes"), [("mar", [1, 0]), ("mnar", [0, 1])])
def test_dropout_is_monotone_and_follows_the_stated_visit(mechanism, slopes):
    data = pb.demo_trial(subjects=8000, complete=True)
    shuffled = data.sample(frac=1, random_state=0)
    holed = pb.ampute(
        shuffled, "score", mechanism=mechanism, rate=0.4, id="id", time="visit", seed=1
    )
    found = pb.dropout(holed, "score", id="id", time="visit")
    assert found.with_gaps == 0
    assert found.dropouts / 8000 == approx(0.4, abs=0.015)
    z, lost = data["score"] / data["score"].std(), holed["score"].sort_index().isna()
    risk = data.assign(now=z, before=z.shift(), lost=lost)[
        (data["visit"] > 0) & ~lost.shift(fill_value=True)
    ]
    risk = pb.declare(risk, independent=True)  # as the rows of a discrete-time hazard model are
    assert pb.fit("lost ~ before + now", risk).estimates[0, 1:] == approx(slopes, abs=0.12)
