"""Proofs of a direction, against trying every row that matters."""

from itertools import pairwise, product

from hypothesis import given, settings
from hypothesis import strategies as st

from rulec.analysis.monotonicity import find_violation, risk_of
from rulec.analysis.search import UNDECIDED
from rulec_runtime.ir import Kind
from rulec_runtime.values import read_value
from tests.strategies import edge_values, programs

FEW = st.sampled_from([0.0, 1.0, 2.0])


def is_broken(program, feature, increasing, positive):
    others = [own for own in program.inputs if own is not feature]
    values = [value for value in edge_values(feature, program) if read_value(feature, value) is not None]
    for rest in product(*(edge_values(own, program) for own in others)):
        row = {own.name: value for own, value in zip(others, rest, strict=True)}
        risks = [risk_of(program, {**row, feature.name: value}, positive) for value in values]
        if any(low > high for low, high in pairwise(risks if increasing else risks[::-1])):
            return True
    return False


@settings(max_examples=120)
@given(
    st.sampled_from(["list", "card"]).flatmap(lambda shape: programs(shape, numbers=FEW, most_features=2)),
    st.booleans(),
)
def test_a_direction_is_proved_or_broken_by_two_rows(program, increasing):
    label, positive = (program.target.classes[0], 0) if program.target.classes else (None, None)
    for feature in (own for own in program.inputs if own.kind in (Kind.NUMBER, Kind.BOOLEAN)):
        found = find_violation(program, feature.name, increasing, label)
        assert found is not UNDECIDED and bool(found) == is_broken(program, feature, increasing, positive)
        if found:
            assert [name for name in found[0] if found[0][name] != found[1][name]] == [feature.name]
            assert found[0][feature.name] < found[1][feature.name]
