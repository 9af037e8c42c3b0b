"""Every target, really executed, gives the reference interpreter's answers on generated programs."""

from functools import cache

import pytest

import rulec
from rulec.analysis.witnesses import find_witnesses
from rulec.targets.registry import TARGETS
from rulec.targets.sql.dialects import DIALECTS
from tests.engines import each_of, every_target
from tests.strategies import any_texts, examples, programs, with_rows

COUNT = 60
SLOW_EVERY = 4  # Spark and Trino plan each query for a good part of a second


@cache
def cases(shape, awkward):
    texts = {"names": any_texts, "texts": any_texts} if awkward else {}
    found = examples(with_rows(programs(shape, **texts)), COUNT)
    return [(program, rows + find_witnesses(program).rows) for program, rows in found]


def share_for(target, found):
    return found[::-SLOW_EVERY] if target in ("spark", "trino") else found


@every_target
def test_first_match_lists(engines, target):
    engines.assert_agree(target, share_for(target, cases("list", False)))


@each_of(name for name, language in TARGETS.items() if not language.first_match_only)
@pytest.mark.parametrize("shape", ["vote", "sum"])
def test_votes_and_sums(engines, target, shape):
    engines.assert_agree(target, share_for(target, cases(shape, False)))


@every_target
def test_any_text_works_or_is_refused_by_name(engines, target):
    others = [] if TARGETS[target].first_match_only else cases("vote", True)[::4] + cases("sum", True)[::4]
    accepted = []
    for program, rows in cases("list", True) + others:
        try:
            rulec.compile(program, target)
            accepted.append((program, rows))
        except rulec.RulecError as refusal:
            assert any(repr(feature.name) in str(refusal) for feature in program.inputs)
            assert target in DIALECTS
    assert len(accepted) > COUNT // 2
    engines.assert_agree(target, share_for(target, accepted))


@each_of(["r", "r-conditions"])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_r_in_any_locale(engines, target, locale, monkeypatch):
    monkeypatch.setenv("LC_ALL", locale)
    engines.assert_agree(target, cases("list", True))
