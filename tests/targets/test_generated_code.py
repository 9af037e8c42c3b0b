"""The entry points and the look of generated code."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.analysis.staleness import with_measured
from rulec.language.printer import fingerprint
from rulec.targets.r_spelling import number as r_number
from rulec.targets.registry import TARGETS
from tests.engines import each_of
from tests.samples import CARD, CREDIT, rules

PROGRAM = rulec.parse(CREDIT)


def python_module(program):
    module = {}
    exec(rulec.compile(program, "python"), module)
    return module


def test_the_same_bytes_in_every_process_with_the_fingerprint():
    script = "import json, sys, rulec; p = rulec.parse(sys.stdin.read()); "
    script += "json.dump({to: rulec.compile(p, to) for to in sys.argv[1:]}, sys.stdout)"
    printed = subprocess.check_output([sys.executable, "-c", script, *TARGETS], input=CREDIT, text=True)
    assert json.loads(printed) == {target: rulec.compile(PROGRAM, target) for target in TARGETS}
    assert all(fingerprint(PROGRAM) in source[:400] for source in json.loads(printed).values())


def test_a_hex_threshold_has_its_decimal_beside_it():
    lines = rulec.compile(rulec.parse(rules('r1: if x <= 56.175732 then "a"')), "r").splitlines()
    place = next(number for number, line in enumerate(lines) if (56.175732).hex() in line)
    assert "x <= 56.175732" in lines[place - 1]


def test_a_file_compiles_and_its_comments_keep_every_letter(tmp_path):
    path = tmp_path / "city.rules"
    head = "rules 1\nfeature city category\ntarget y class 0, 1\nlist main\n"
    path.write_text(head + 'a: if city in {"Zürich"} then 1\ndefault: else 0', encoding="utf-8")
    assert 'a: if city in {"Z<U+00FC>rich"} then 1' in rulec.compile(path, "mysql")


def test_an_invalid_program_is_refused_before_compiling():
    with pytest.raises(rulec.RulecError, match="unknown feature age"):
        rulec.compile(replace(PROGRAM, features=PROGRAM.features[1:]), "python")


def test_python_needs_only_the_standard_library(tmp_path):
    (tmp_path / "model.py").write_text(rulec.compile(PROGRAM, "python"))
    call = "import model; print(model.predict({'age': 20, 'monthly income': None, 'housing': 'rent'}))"
    assert subprocess.run([sys.executable, "-S", "-c", call], cwd=tmp_path, capture_output=True).stdout == b"bad\n"


def test_python_compares_float32_and_large_integers_as_doubles():
    model = python_module(rulec.parse(rules('r1: if x <= 0.1 then "a"', 'r2: if y > 9007199254740992 then "a"')))
    assert model["predict"]({"x": np.float32(0.1), "y": 2**53 + 1}) == "b"
    assert model["predict"]({"x": pd.NA, "y": pd.NA}) == "b"
    frame = pd.DataFrame({"x": np.array([0.1, 0.09], np.float32), "y": pd.array([2**53 + 1, None], "Int64")})
    assert model["predict_batch"](frame).tolist() == ["b", "a"]


def test_python_refuses_absent_columns_and_wrong_types():
    model, row = python_module(PROGRAM), {"age": 20, "monthly income": 1, "housing": "own"}
    with pytest.raises(KeyError, match="housing"):
        model["predict"]({"age": 20, "monthly income": 1})
    for wrong in ({"age": "20"}, {"housing": 3}):
        with pytest.raises(TypeError, match=next(iter(wrong))):
            model["predict"](row | wrong)
        with pytest.raises(TypeError, match=next(iter(wrong))):
            model["predict_batch"]({name: [value] for name, value in (row | wrong).items()})


@each_of(["r"])
def test_r_refuses_absent_columns_and_wrong_types(engines, target, tmp_path):
    assert engines[target].version
    calls = """
    good <- data.frame(age = 20L, `monthly income` = NA, housing = factor("rent"), check.names = FALSE)
    cat(predict_model(good), explain_model(good)$rule_id, "\\n")
    attempt <- function(df) cat(tryCatch(predict_model(df), error = conditionMessage), "\\n")
    attempt(setNames(good, c("age_years", "monthly income", "housing")))
    attempt(replace(good, "age", factor("20")))
    attempt(replace(good, "housing", 1))
    """
    (tmp_path / "use.R").write_text(rulec.compile(PROGRAM, "r") + calls)
    lines = subprocess.run(
        ["Rscript", tmp_path / "use.R"], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert [line.strip() for line in lines] == [
        "bad young_renter",
        "the data lacks columns: age",
        "column 'age' must hold numbers",
        "column 'housing' must hold text",
    ]


@each_of(["java"])
def test_the_typed_java_path_allocates_nothing(engines, target, tmp_path):
    assert engines[target].version
    (tmp_path / "CreditRisk.java").write_text(rulec.compile(PROGRAM, "java", name="credit_risk", package="com.example"))
    (tmp_path / "Use.java").write_text("""
    import com.example.CreditRisk;
    public class Use {
        public static void main(String[] arguments) {
            var threads = (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
            CreditRisk.Row row = new CreditRisk.Row();
            row.housing = "own";
            row.monthly_income = 900;
            for (row.age = 0; row.age < 50; row.age++) CreditRisk.predict(row); // loads the constants
            threads.getCurrentThreadAllocatedBytes();
            long before = threads.getCurrentThreadAllocatedBytes();
            for (row.age = 0; row.age < 50; row.age++) CreditRisk.predict(row);
            long allocated = threads.getCurrentThreadAllocatedBytes() - before;
            System.out.println(allocated + " " + CreditRisk.explain(row));
            try { CreditRisk.predict(java.util.Map.of("age", 1)); }
            catch (IllegalArgumentException error) { System.out.println(error.getMessage()); }
        }
    }""")
    subprocess.run(["javac", "-d", ".", "CreditRisk.java", "Use.java"], cwd=tmp_path, check=True)
    printed = subprocess.run(["java", "-Xint", "-cp", ".", "Use"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert printed.splitlines() == ["0 good by rule r3", "the row lacks column 'monthly income'"]


@pytest.mark.parametrize("target", ["java", "r"])
@pytest.mark.parametrize("name", ['x"; evil()', "*/", "two\nlines", "😀", "1st", ""])
def test_a_name_that_is_no_identifier_is_refused(target, name):
    with pytest.raises(rulec.RulecError, match="cannot hold the name"):
        rulec.compile(PROGRAM, target, name=name)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("java", {"name": "string"}, "uses a class named String"),
        ("java", {"package": "com.class"}, "not a Java package"),
        ("cobol", {}, "must be one of python"),
        ("duckdb", {"tabel": "x"}, "did you mean 'table'"),
        ("duckdb", {"form": "macro"}, "form must be one of"),
    ],
)
def test_bad_options(target, options, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.compile(PROGRAM, target, **options)


def test_compiling_warns_once_of_stale_statistics(cli, tmp_path):
    (main,) = PROGRAM.lists
    counted = replace(main, rules=tuple(replace(rule, rows=5) for rule in main.rules))
    stale = rulec.parse(rulec.dumps(with_measured(replace(PROGRAM, lists=(counted,)))).replace("25.5", "26"))
    with pytest.warns(rulec.RulecWarning, match="refresh") as caught:
        rulec.compile(stale, "c")
    (tmp_path / "m.rules").write_text(rulec.dumps(stale))
    assert (len(caught), cli("compile", tmp_path / "m.rules", "--to", "c").err.count("warning")) == (1, 1)


def test_r_carries_only_the_helpers_that_it_uses():
    source = rulec.compile(rulec.parse(rules('r1: if x > 1 then "a"')), "r")
    assert re.findall(r"(\w+) <- function", source) == ["predict_model", "read_number"]


@each_of(["r"])
def test_r_reads_every_decimal_that_we_write_exactly(engines, target, tmp_path):
    assert engines[target].version
    draw = np.random.default_rng(0)
    values = [round(value, digits) for digits in (2, 4, 6, 9) for value in draw.lognormal(0, 4, 15_000).tolist()]
    spelled = list(map(r_number, values))
    assert sum("0x" in text for text in spelled) < len(values) / 100
    (tmp_path / "n.txt").write_text("\n".join(spelled))
    script = 'cat(sprintf("%a", vapply(as.list(parse("n.txt", keep.source = FALSE)), eval, 0)))'
    printed = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path, text=True)
    assert list(map(float.fromhex, printed.split())) == values


@each_of(["r"])
def test_r_reads_64_bit_integers_before_their_package_is_loaded(engines, target, tmp_path):
    assert engines[target].version
    save = 'saveRDS(data.frame(x = bit64::as.integer64(c(5, 5000, NA))), "t.rds")'
    if subprocess.run(["Rscript", "-e", save], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("R's bit64 is not installed")
    program = rulec.parse(rules('high: if x > 100 then "a"', 'none: if x is missing then "a"'))
    (tmp_path / "use.R").write_text(rulec.compile(program, "r") + 'cat(explain_model(readRDS("t.rds"))$rule_id)')
    assert subprocess.check_output(["Rscript", "use.R"], cwd=tmp_path, text=True) == "default high none"


def test_java_has_no_working_space_in_a_row():
    source = rulec.compile(rulec.parse(CARD), "java")
    assert not re.search(
        r"row\.\w+(\[.*\])? [-+]?= ", source[source.index("predict(Row") : source.index("predictBatch")]
    )
    assert "$" not in source
