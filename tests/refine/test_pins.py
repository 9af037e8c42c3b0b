import pytest

import rulec
from tests.refine.test_method import refine

HEAD = """rules 1
feature island category
feature body_mass_g number
target species class "Adelie", "Gentoo"
list main
"""
PINS = f"""{HEAD}
  r3: if island in {{"Torgersen", "Anvers"}} then "Adelie" because "Only they nest there"
  heavy: if 5000.123456 <= body_mass_g < 9000 then "Gentoo"
  default: else "Gentoo"
"""


def essence(rule):
    return rule.id, rule.tests, rule.outcome, rule.reason


def test_pinned_rules_stay_on_top_as_they_were_written(penguins):
    X, y = penguins
    pins = rulec.parse(PINS)
    program = rulec.parse(rulec.dumps(refine(X, y, pin=pins, max_rules=4)))
    assert list(map(essence, program.rules[:2])) == list(map(essence, pins.rules))
    assert [rule.id for rule in program.rules[2:]] == ["r4", "r5"]
    assert program.rules[0].rows == (X["island"] == "Torgersen").sum()
    accuracy = (program.predict(X) == y).mean()
    assert accuracy > 0.96
    assert (program.curve.points[0][0], program.curve.points[-1]) == (2, (4, round(accuracy, 4)))


def test_pins_may_fill_the_list_or_take_every_row(penguins):
    assert len(refine(*penguins, pin=rulec.parse(PINS), max_rules=2).rules) == 2
    everything = rulec.parse(HEAD + 'all: if island is not missing then "Gentoo"\ndefault: else "Gentoo"')
    program = refine(*penguins, pin=everything)
    assert [rule.rows for rule in program.lists[0].all_rules] == [344, 0]


def test_pins_and_bans_on_the_command_line(cli, penguins_csv, tmp_path):
    (tmp_path / "pins.rules").write_text(PINS)
    flags = ["--pin", tmp_path / "pins.rules", "--ban", "bill_length_mm", "--ban", "sex", "--class-weight", "balanced"]
    finished = cli("learn", penguins_csv, "--target", "species", "--max-rules", 5, "--effort", 0.1, *flags)
    program = rulec.parse(finished.out)
    assert program.rules[0].reason == "Only they nest there"
    assert len(program.rules) > 2
    assert not {"bill_length_mm", "sex"} & {feature.name for feature in program.inputs}


def test_a_banned_feature_is_not_tested(penguins):
    X, y = penguins
    program = refine(X, y, ban="bill_length_mm", max_rules=4)
    assert "bill_length_mm" not in {feature.name for feature in program.inputs}
    assert (program.predict(X) == y).mean() > 0.8


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PINS, {"max_rules": 1}, "2 rules are pinned"),
        (PINS, {"max_conditions": 1}, "'heavy' has 2 conditions"),
        (PINS, {"ban": ["island"]}, "which is banned"),
        (PINS, {"categorical": ["body_mass_g"]}, "declare 'body_mass_g' as number"),
        (PINS.replace("island", "isle"), {}, "not among the features"),
        (PINS.replace("Gentoo", "Emperor"), {}, "not a class"),
        (PINS, {"pin": 3}, "Program or the path"),
    ],
)
def test_pins_and_bans_that_cannot_be_honoured_are_refused(penguins, text, options, message):
    with pytest.raises(rulec.RulecError, match=message):
        refine(*penguins, **{"pin": rulec.parse(text)} | options)


def test_what_the_pinned_rules_declare_as_missing_is_kept(penguins):
    program = refine(*penguins, pin=rulec.parse(PINS.replace("g number", "g number missing 0")), max_rules=2)
    assert "feature body_mass_g number missing 0" in rulec.dumps(program)


def test_some_feature_must_be_left(penguins):
    with pytest.raises(rulec.RulecError, match="every feature is banned"):
        refine(*penguins, ban=list(penguins[0]))
