"""What a card means, added up by hand."""

import pytest
from hypothesis import given, settings

import rulec
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import interpret
from tests.samples import CARD
from tests.strategies import programs, with_rows


@pytest.mark.parametrize("classes", ['"bad", "good"', '"good", "bad"'])
def test_points_label_probability_and_reasons(classes):
    card = rulec.parse(CARD.replace('"bad", "good"', classes))
    rows = {"income": [1000, 2000, 2000, 9000], "age": [22, 22, 30, 50], "housing": ["rent", "rent", "own", None]}
    scored = rulec.predict(card, rows)
    assert scored["points"].tolist() == [505, 530, 550, 570]
    assert scored["prediction"].tolist() == ["bad", "good", "good", "good"]
    assert scored["probability_bad"].tolist() == pytest.approx(
        [1 / (1 + 50 * 2 ** ((p - 600) / 20)) for p in scored["points"]]
    )
    reasons = scored.filter(like="reason_").fillna("").to_numpy().tolist()
    assert reasons[0] == ["Low income", "Short history at this address", "age is at most 40, or missing", ""]
    assert reasons[2] == ["income is over 1200 and at most 2500", "age is at most 40, or missing", "", ""]
    assert reasons[3] == [""] * 4


WORDED = """rules 3
feature score number special -1 "No file", -8, -9
feature use number
feature home category
target y class 0, 1
card
  base 500
  odds 1 at 500 double 20
  flag 1 below 490
"""


@pytest.mark.parametrize(
    ("bands", "wanted"),
    [
        ('if home in {"own"} then 9\n else 0', ["home is rent", "home is in a less favourable category"]),
        ('if home in {"own"} then 9\n else 0 because "Rents"', ["Rents", "home is not a known category"]),
        ('if home in {"own", "rent"} then 0\n else 0 because "Other"', ["home is rent", "Other"]),
        (
            'if home not in {"own"} and use > 0 then 0 because "Rents"\n else 9',
            ["Rents", "home is not a known category"],
        ),
        (
            'if (score < 600 or in {-1, -9}) and use > 0 then 0 because "Low"\n else 9',
            ["No file", "score has the code -9"],
        ),
        ('if score > 600 and use > 0 then 9\n else 0 because "Low"', ["No file", "score has the code -9"]),
        ('if score in {-1, -9} then 0 because "No score"\n else 9', ["No file", "No score"]),
    ],
)
def test_a_code_or_a_new_category_is_not_given_words_for_other_values(bands, wanted):
    first, last = bands.split("\n")
    card = rulec.parse(f'{WORDED}list one average 5\n  r1: {first}\n  rest: {last}\nseen home "own", "rent"\n')
    rows = {"score": [-1, -9], "use": [1, 1], "home": ["rent", "boat"]}
    assert evaluate(card, rows).card_reasons[:, 0].tolist() == wanted


@settings(max_examples=40)
@given(with_rows(programs("card")))
def test_a_card_reads_back_and_the_evaluators_agree(case):
    card, rows = case
    assert rulec.parse(rulec.dumps(card)) == card
    batch = evaluate(card, {one.name: [row[one.name] for row in rows] for one in card.features})
    for index, answer in enumerate(interpret(card, row) for row in rows):
        assert (answer.points, answer.card_reasons) == (batch.points[index], tuple(batch.card_reasons[index]))
        if card.target.classes:
            assert (answer.prediction == card.card.flagged) == (answer.points < card.card.below)
