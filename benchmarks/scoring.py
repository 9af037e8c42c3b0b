"""Scoring speed of a 20-rule list, beside naive hand-written code with no guards."""

import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import rulec
from benchmarks.support import arguments, best_in_turns, print_table
from rulec_runtime.threads import limited_threads

FEATURES, RULES, ROUNDS = 10, 20, 15
Naive = list[tuple[list[tuple[str, str, float]], int]]
Result = tuple[str, int, str, float, float]  # what, rows, the peer, its seconds, our seconds


def naive_rules() -> Naive:
    """Three tests each, half of them `>`, which is the side that needs a guard against NaN in SQL."""
    draw = np.random.default_rng(0)
    return [
        (
            [
                (f"x{column}", str(draw.choice(["<=", ">"])), round(float(draw.uniform(0.3, 0.7)), 3))
                for column in draw.choice(FEATURES, 3, replace=False)
            ],
            number % 2,
        )
        for number in range(RULES)
    ]


def condition(tests: list[tuple[str, str, float]], joint: str, prefix: str = "") -> str:
    return joint.join(f"{prefix}{name} {operator} {value}" for name, operator, value in tests)


def as_program(rules: Naive) -> rulec.Program:
    lines = ["rules 1", *(f"feature x{n} number" for n in range(FEATURES)), "target y class 0, 1", "list main"]
    lines += [f"r{n}: if {condition(tests, ' and ')} then {label}" for n, (tests, label) in enumerate(rules)]
    return rulec.parse("\n".join([*lines, "default: else 0"]))


def random_columns(rows: int) -> dict[str, Any]:
    return {f"x{n}": column for n, column in enumerate(np.random.default_rng(1).random((FEATURES, rows)))}


def in_numpy(rules: Naive, rows: int = 5_000_000) -> list[Result]:
    program = as_program(rules)
    columns = random_columns(rows)
    generated = dict[str, Any]()
    exec(rulec.compile(program, "python"), generated)

    def select() -> Any:
        def mask(name: str, operator: str, value: float) -> Any:
            return columns[name] <= value if operator == "<=" else columns[name] > value

        masks = [mask(*first) & mask(*second) & mask(*third) for (first, second, third), _ in rules]
        return np.select(masks, [label for _, label in rules], 0)

    def on_one_thread(columns: Any) -> Any:
        with limited_threads(1):
            return program.predict(columns)

    ours = {
        "`program.predict`, one thread": on_one_thread,
        "`program.predict`, two threads": program.predict,
        "generated `predict_batch`, two threads": generated["predict_batch"],
    }
    assert all(np.array_equal(predict(columns), select()) for predict in ours.values())
    peer, *times = best_in_turns([select, *(partial(predict, columns) for predict in ours.values())], ROUNDS)
    return [(name, rows, "`numpy.select`", peer, seconds) for name, seconds in zip(ours, times, strict=True)]


def in_java(rules: Naive, rows: int = 1_000_000) -> list[Result]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        branches = "".join(f"if ({condition(tests, ' && ', 'row.')}) return {label};\n" for tests, label in rules)
        (folder / "Naive.java").write_text(
            f"class Naive {{ static int predict(Model.Row row) {{ {branches} return 0; }} }}"
        )
        (folder / "Model.java").write_text(rulec.compile(as_program(rules), "java"))
        shutil.copy(Path(__file__).with_name("ScoringRace.java"), folder)
        subprocess.run(["javac", *folder.glob("*.java")], check=True)
        printed = subprocess.check_output(["java", "-cp", name, "ScoringRace", str(rows)], text=True)
    naive, ours = map(float, printed.split())
    return [("Java, typed path", rows, "naive `if` chain", naive, ours)]


def in_r(rules: Naive, rows: int = 1_000_000) -> list[Result]:
    naive = "".join(f"ifelse({condition(tests, ' & ')}, {label}L,\n" for tests, label in rules) + "0L" + ")" * RULES
    race = f"""
    set.seed(0); df <- as.data.frame(matrix(runif({rows} * {FEATURES}), {rows}))
    names(df) <- paste0("x", 0:{FEATURES - 1})
    naive <- function(df) with(df, {naive})
    stopifnot(identical(naive(df), predict_model(df)))
    for (f in c(naive, predict_model)) cat(min(replicate(3, system.time(f(df))[["elapsed"]])), "")
    """
    with TemporaryDirectory() as name:
        Path(name, "race.R").write_text(rulec.compile(as_program(rules), "r") + race)
        peer, ours = map(float, subprocess.check_output(["Rscript", "race.R"], cwd=name, text=True).split())
    return [("R", rows, "nested `ifelse`", peer, ours)]


def main() -> None:
    arguments(__doc__, data=False).parse_args()
    results = [result for race in (in_numpy, in_java, in_r) for result in race(naive_rules())]
    print_table(
        ["rulec", "Rows", "Peer", "Peer, ms", "rulec, ms", "rulec's time / peer's"],
        [
            [what, f"{rows:,}", peer, f"{theirs * 1e3:.0f}", f"{ours * 1e3:.0f}", f"{ours / theirs:.2f}"]
            for what, rows, peer, theirs, ours in results
        ],
    )


if __name__ == "__main__":
    main()
