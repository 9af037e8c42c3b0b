"""Shapley values of a LightGBM model of 100 trees of 31 leaves, beside its own and two peers'. One thread, CPU time."""

import ctypes
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import rulec
from benchmarks.c_scoring import FLAGS, built, cpu_seconds
from benchmarks.predicting import data_set
from benchmarks.support import arguments, print_table
from rulec_runtime.threads import limited_threads

Explain = Callable[[pd.DataFrame], Any]
SLOW_ROWS = 500  # LightGBM takes the same time for every row


def in_c(program: rulec.Program, flags: str, path: Path) -> Explain:
    library = built(rulec.compile(program, "c", contributions=True), flags, path)

    def explain(X: pd.DataFrame) -> Any:
        rows = np.ascontiguousarray(X[[feature.name for feature in program.inputs]].to_numpy(np.float64))
        found = np.empty(len(rows), [("values", "f8", X.shape[1]), ("reasons", np.uintp, 4)])
        library.model_contribute_batch(rows.ctypes, ctypes.c_size_t(len(rows)), found.ctypes)
        return found["values"]

    return explain


def in_fasttreeshap(model: Any) -> Explain:
    explainer = import_module("fasttreeshap").TreeExplainer(model, algorithm="v2", n_jobs=1, shortcut=False)
    return lambda X: np.asarray(explainer.shap_values(X, check_additivity=False)).reshape(-1, *X.shape)[-1]


def in_woodelf(model: Any) -> Explain:
    explainer = import_module("woodelf").WoodelfExplainer(model)
    return lambda X: explainer.shap_values(X, verbose=False)


def race(folder: Path, name: str, count: int, peers: bool) -> list[list[str]]:
    X, y, held = data_set(folder, name)
    model = lightgbm.LGBMClassifier(n_estimators=100, num_leaves=31, n_jobs=1, verbose=-1).fit(X, y)
    program = rulec.from_model(model)
    rows = held.sample(count, replace=True, random_state=0, ignore_index=True).astype(float)
    ways: dict[str, Explain] = {"LightGBM": partial(model.booster_.predict, pred_contrib=True, num_threads=1)}
    ways["`rulec.contributions`"] = partial(rulec.contributions, program)
    with TemporaryDirectory() as scratch:
        ways |= {f"C, `{flags}`": in_c(program, flags, Path(scratch, f"{at}.so")) for at, flags in enumerate(FLAGS)}
    if peers:
        ways |= {"FastTreeSHAP v2": in_fasttreeshap(model), "Woodelf": in_woodelf(model)}
    expected = ways["LightGBM"](rows[:SLOW_ROWS])[:, :-1]
    times, lines = {}, []
    for title, explain in ways.items():
        error = np.abs(np.asarray(explain(rows[:SLOW_ROWS]))[:, : X.shape[1]] - expected).max()
        is_peer = title in ("FastTreeSHAP v2", "Woodelf")
        some = rows[:SLOW_ROWS] if title == "LightGBM" else rows
        times[title] = min(cpu_seconds(partial(explain, some)) for _ in range(1 if is_peer else 3)) / len(some)
        one = min(cpu_seconds(partial(explain, rows[at : at + 1])) for at in [0] * (1 if is_peer else 30))
        ratio = times["LightGBM"] / times[title]
        lines.append([name, title, f"{times[title] * 1e6:.1f}", f"{ratio:.1f}x", f"{one * 1e3:,.2f}", f"{error:.0e}"])
    return lines


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--peers", action="store_true", help="add FastTreeSHAP and Woodelf")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with limited_threads(1):
        lines = [line for name in ("adult", "magic") for line in race(given.data, name, given.rows, given.peers)]
    print_table(["Data", "Tool", "µs a row", "Over LightGBM", "One row, ms", "Largest difference"], lines)


if __name__ == "__main__":
    main()
