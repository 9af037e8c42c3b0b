"""Every target, really executed, gives the reference interpreter's answers on generated programs."""

from functools import cache

import pytest
from hypothesis import strategies as st

import rulec
from rulec.analysis.witnesses import find_witnesses
from rulec.targets.registry import TARGETS
from rulec.targets.sql.dialects import DIALECTS
from tests.engines import each_of, every_target
from tests.strategies import AWKWARD_TEXTS, any_texts, examples, programs, with_rows

COUNT = 60
EVERY = {"spark": 4, "trino": 4, "bigquery": 4, "c": 10}  # these take a good part of a second for each program


XML_TEXTS = st.sampled_from(AWKWARD_TEXTS) | st.text(st.characters(exclude_categories=["C"]), max_size=6)


def cases(shape, awkward, xml=False):
    return _cases(shape, awkward, xml)


@cache
def _cases(shape, awkward, xml):
    chosen = XML_TEXTS if xml else any_texts
    texts = {"names": chosen, "texts": chosen} if awkward else {}
    found = examples(with_rows(programs(shape, **texts)), COUNT // 2 if shape == "card" else COUNT)
    return [(program, rows + find_witnesses(program).rows) for program, rows in found]


@cache
def card_cases(xml):
    found = examples(with_rows(programs("card", texts=XML_TEXTS if xml else any_texts)), COUNT // 2)
    return [(program, rows + find_witnesses(program).rows) for program, rows in found]


def share_for(target, found):
    if target in DIALECTS and not DIALECTS[target].rounding:  # which refuses single precision
        found = [case for case in found if not getattr(case[0].combine, "float32", False)]
    return found[:: -EVERY.get(target, 1)]


def accepted_by(target, found):
    """A third of the cases must be accepted, and a refusal must quote the text that is at fault."""
    accepted = []
    for program, rows in found:
        try:
            rulec.compile(program, target)
            accepted.append((program, rows))
        except rulec.RulecError as refusal:
            assert any(repr(feature.name) in str(refusal) for feature in program.inputs) or "float32" in str(refusal)
            assert target in (*DIALECTS, "pmml")
    assert len(accepted) >= len(found) // 3
    return accepted


def each_taking(shape, heavy=()):
    return each_of((name for name, language in TARGETS.items() if shape in language.shapes), heavy)


@every_target
def test_first_match_lists(engines, target):
    engines.assert_agree(target, share_for(target, cases("list", False)))


@each_taking("sum", heavy=["c", "java", "r", "postgres", "mysql", "duckdb"])
@pytest.mark.parametrize("shape", ["vote", "sum"])
def test_votes_and_sums(engines, target, shape):
    engines.assert_agree(target, share_for(target, cases(shape, False)))


@each_taking("card")
def test_cards(engines, target):
    """Every card must compile, so the names are plain, and only the categories and reasons are awkward."""
    engines.assert_agree(target, share_for(target, card_cases(target == "pmml")))


@pytest.mark.heavy
@each_of(["c"])
@pytest.mark.parametrize(("shape", "every"), [("list", 4), ("vote", 8), ("sum", 3), ("card", 4)])
def test_more_programs_in_c(engines, target, shape, every):
    engines.assert_agree(target, cases(shape, True)[::every])


@every_target
@pytest.mark.heavy
def test_any_text_works_or_is_refused_by_name(engines, target):
    others = (
        [case for shape in ("vote", "sum", "card") for case in cases(shape, True)[::4]]
        if "sum" in TARGETS[target].shapes
        else []
    )
    found = cases("list", True, target == "pmml") + others
    if target == "bigquery":  # whose names take no punctuation, so it is also given awkward texts under plain names
        found = found + card_cases(False)
    accepted = accepted_by(target, found)
    assert len(accepted) > COUNT // 2
    engines.assert_agree(target, share_for(target, accepted))


@pytest.mark.parametrize(
    ("target", "shape"),
    [
        (name, shape)
        for name, language in TARGETS.items()
        for shape in ("vote", "sum", "card")
        if shape not in language.shapes
    ],
)
def test_a_shape_that_a_target_cannot_hold_is_refused_by_name(target, shape):
    with pytest.raises(rulec.RulecError, match=f"not .*a {shape}"):
        rulec.compile(cases(shape, shape == "card")[0][0], target)


@pytest.mark.heavy
@each_of(["r", "r-conditions"])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_r_in_any_locale(engines, target, locale, monkeypatch):
    monkeypatch.setenv("LC_ALL", locale)
    engines.assert_agree(target, cases("list", True))
