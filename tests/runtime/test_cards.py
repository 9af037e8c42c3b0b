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


@settings(max_examples=40)
@given(with_rows(programs("card")))
def test_a_card_reads_back_and_the_evaluators_agree(case):
    card, rows = case
    assert rulec.parse(rulec.dumps(card)) == card
    batch = evaluate(card, {own.name: [row[own.name] for row in rows] for own in card.features})
    for index, answer in enumerate(interpret(card, row) for row in rows):
        assert (answer.points, answer.card_reasons) == (batch.points[index], tuple(batch.card_reasons[index]))
        if card.target.classes:
            assert (answer.prediction == card.card.flagged) == (answer.points < card.card.below)
