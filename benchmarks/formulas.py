"""Scoring rules with derived values, beside making those columns in pandas and then scoring."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import rulec
from benchmarks.support import arguments, best_in_turns, print_table
from rulec_runtime.threads import limited_threads

ROWS = 1_000_000
RAW = "feature debt number\nfeature income number\nfeature born date\nfeature applied date\n"


def whole_years(rows: pd.DataFrame) -> Any:
    born, applied = rows["born"].dt, rows["applied"].dt
    return applied.year - born.year - (applied.month * 32 + applied.day < born.month * 32 + born.day)


FORMULAS: dict[str, tuple[str, Callable[[pd.DataFrame], Any]]] = {
    "ratio": ("debt / income", lambda rows: rows["debt"] / rows["income"].replace(0, np.nan)),
    "waited": ("days(born, applied)", lambda rows: (rows["applied"] - rows["born"]).dt.days),
    "age": ("years(born, applied)", whole_years),
}
TESTS = {"ratio": "ratio > 0.4", "waited": "waited < 15000", "age": "age < 45"}


def program(declarations: str, names: list[str]) -> rulec.Program:
    condition = " and ".join(TESTS[name] for name in names)
    return rulec.parse(f"rules 3\n{declarations}target y class 0, 1\nlist m\n  r: if {condition} then 1\n  d: else 0\n")


def by_pandas(plain: rulec.Program, rows: pd.DataFrame, names: list[str]) -> Any:
    return plain.predict(rows.assign(**{name: FORMULAS[name][1] for name in names}))


def main() -> None:
    arguments(__doc__, data=False).parse_args()
    draw = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": draw.integers(0, 2_000, ROWS) * 1.0, "income": draw.integers(0, 4_000, ROWS) * 1.0})
    rows["born"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(draw.integers(0, 20_000, ROWS), "D")
    rows["applied"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(draw.integers(0, 700, ROWS), "D")
    table = []
    for names in (["ratio"], ["waited"], ["age"], list(FORMULAS)):
        derived = program(RAW + "".join(f"let {name} = {FORMULAS[name][0]}\n" for name in names), names)
        plain = program("".join(f"feature {name} number\n" for name in names), names)
        runs = [partial(derived.predict, rows), partial(by_pandas, plain, rows, names)]
        assert (runs[0]() == runs[1]()).all()
        with limited_threads(1):
            ours, theirs = best_in_turns(runs, 9)
        formulas = ", ".join(f"`{FORMULAS[name][0]}`" for name in names) if len(names) == 1 else "all three"
        table.append([formulas, f"{theirs * 1e3:.1f}", f"{ours * 1e3:.1f}", f"{theirs / ours:.2f}x"])
    print_table(["Formulas", "pandas and then rulec, ms", "rulec, ms", "Ratio"], table)


if __name__ == "__main__":
    main()
