"""Generated JavaScript, as a program or a page would use it."""

import subprocess

import rulec
from tests.engines import each_of
from tests.samples import CREDIT, rules


@each_of(["javascript"])
def test_absent_columns_and_wrong_types_are_refused(engines, target, tmp_path):
    assert engines[target].version
    (tmp_path / "model.mjs").write_text(rulec.compile(rulec.parse(CREDIT), target))
    (tmp_path / "use.mjs").write_text("""
    import { explain } from "./model.mjs";
    const good = { age: 20n, "monthly income": undefined, housing: "rent" };
    explain(good).rule_id = "changed";
    for (const row of [good, { age: 20 }, { ...good, age: "20" }, { ...good, housing: 3 }]) {
      try { console.log(explain(row).rule_id); } catch (error) { console.log(error.message); }
    }""")
    assert subprocess.check_output(["node", tmp_path / "use.mjs"], text=True).splitlines() == [
        "young_renter",
        "the row lacks column 'monthly income'",
        "column 'age' must hold numbers; found the string 20",
        "column 'housing' must hold text; found the number 3",
    ]


@each_of(["javascript"])
def test_text_cannot_end_a_script_element_or_a_comment(engines, target):
    features = "feature `*/ </script>` category\nfeature __proto__ number"
    rule = 'r1: if `*/ </script>` in {"<!--"} and __proto__ > 1 then "a" because "</SCRIPT>"'
    program = rulec.parse(rules(rule, features=features))
    source = rulec.compile(program, target)
    assert (source.isascii(), "</" in source, "<!" in source) == (True, False, False)
    engines.assert_agree(target, [(program, [{"*/ </script>": "<!--", "__proto__": x} for x in (0.0, 2.0)])])
