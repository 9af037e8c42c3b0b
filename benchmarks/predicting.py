"""Scoring a whole model in Python, beside the library that fitted it and beside lleaves and oneDAL.

The part `lightgbm` needs lleaves and daal4py. lleaves needs an older llvmlite than numba does, so it runs in a process
of its own, with the one in --llvmlite. Fitted and compiled models are kept in --keep, as they are slow to make.
"""

import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rulec
from benchmarks.support import arguments, best_in_turns, load, print_table
from rulec_runtime.threads import limited_threads

ROWS, FILE_ROWS = 50_000, 10_000_000
WARM_SECONDS = 3
LEAST_SECONDS = 0.015  # of one timing
SETS = ("adult", "adult with categories", "magic")
PANDAS_SCRIPT = """
import sys, lightgbm, pandas
shares = lightgbm.Booster(model_file=sys.argv[1]).predict(pandas.read_parquet(sys.argv[2]), num_threads=2)
scored = {"prediction": (shares > 0.5).astype(int), "probability_0": 1 - shares, "probability_1": shares}
pandas.DataFrame(scored).to_parquet(sys.argv[3])
"""
# A child starts with its parent's peak memory, so the measured command is started by a small process.
MEASURE_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def data_set(folder: Path, name: str) -> tuple[pd.DataFrame, Any, pd.DataFrame]:
    """Rows and labels to fit, and other rows to score. Text becomes numbers, unless the name asks for categories."""
    parts = [load(folder, part) for part in (["magic"] if name == "magic" else ["adult-train", "adult-test"])]
    X, y = (pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True))
    for column in X.select_dtypes(exclude="number"):
        X[column] = X[column].astype("category") if "categories" in name else pd.factorize(X[column], sort=True)[0]
    held = np.arange(len(X)) % 3 == 2
    return X[~held], pd.factorize(y, sort=True)[0][~held], X[held]


def new_model(library: str) -> Any:
    if library == "LightGBM":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_estimators=300, num_leaves=31, n_jobs=1, verbose=-1)
    if library == "XGBoost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=300, max_depth=6, n_jobs=1, enable_categorical=True)
    if library == "CatBoost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(iterations=300, depth=6, thread_count=1, verbose=0, allow_writing_files=False)
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(100, random_state=0)


class Case:
    def __init__(self, folder: Path, keep: Path, library: str, name: str) -> None:
        X, y, self.held = data_set(folder, name)
        self.stem = keep / f"{library} {name}".replace(" ", "-")
        if not (file := self.stem.with_suffix(".pickle")).exists():
            file.write_bytes(pickle.dumps(new_model(library).fit(X, y)))
        self.model = pickle.loads(file.read_bytes())
        self.program = rulec.from_model(self.model)

    def rows(self, count: int) -> pd.DataFrame:
        return self.held.sample(count, replace=True, random_state=0, ignore_index=True)

    def shares(self, X: pd.DataFrame) -> Any:
        return self.program.predict_proba(X)[:, 1]

    def warm_up(self, X: pd.DataFrame) -> None:
        """Score as a service would, until the kernels for this many rows have been loaded."""
        end = time.process_time() + WARM_SECONDS
        while time.process_time() < end:
            self.shares(X)
        for thread in threading.enumerate():
            if thread.name == "rulec kernels":
                thread.join()

    def model_file(self) -> Path:
        self.model.booster_.save_model(file := self.stem.with_suffix(".txt"))
        return file


def lleaves_seconds(llvmlite: Path, model_file: Path, X: pd.DataFrame, expected: Any) -> float:
    sys.path.insert(0, str(llvmlite))
    import lleaves

    model = lleaves.Model(str(model_file))
    model.compile(cache=str(model_file.with_suffix(".o")))
    return race([lambda _: expected, partial(model.predict, n_jobs=1)], X)[1]


def in_onedal(case: Case) -> Callable[[pd.DataFrame], Any]:
    import daal4py

    daal4py.daalinit(1)
    model = daal4py.mb.convert_model(case.model)
    return lambda X: model.predict_proba(X.to_numpy(np.float64))[:, 1]


def race(scorers: Sequence[Callable[[pd.DataFrame], Any]], X: pd.DataFrame, rough: Sequence[Any] = ()) -> list[float]:
    """Each scorer's least CPU time for one call. All must agree, as probabilities or as labels.

    The `rough` ones need to only on most rows: oneDAL sends some values near a threshold the other way.
    """
    first, *others = (np.asarray(scorer(X)) for scorer in scorers)
    assert all(np.allclose(first > 0.5 if found.dtype.kind == "i" else first, found, atol=1e-5) for found in others)
    assert all(np.isclose(first, scorer(X), atol=1e-5).mean() > 0.98 for scorer in rough)
    rounds = 2 if len(X) >= ROWS else 7

    def seconds(scorer: Callable[[pd.DataFrame], Any]) -> float:
        start = time.process_time()
        calls = 0
        while not calls or time.process_time() < start + LEAST_SECONDS:
            scorer(X)
            calls += 1
        return (time.process_time() - start) / calls

    return list(np.min([list(map(seconds, [*scorers, *rough])) for _ in range(rounds)], axis=0))


def times(peer: float, ours: float) -> str:
    return f"{peer / ours:.{1 if peer > ours else 2}f}x"


def lightgbm(folder: Path, keep: Path, llvmlite: Path) -> None:
    cases = {name: Case(folder, keep, "LightGBM", name) for name in SETS}
    # Before anything has loaded the kernels.
    cold = {
        (count, name): race([cases[name].shares], cases[name].rows(count))[0] for count in (1, 1_000) for name in SETS
    }
    generated: dict[str, dict[str, Any]] = {name: {} for name in SETS}
    for name, case in cases.items():
        exec(rulec.compile(case.program, "python"), generated[name])
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        for count, (name, case) in product((1, 1_000, ROWS), cases.items()):
            X = case.rows(count)
            if name == SETS[0] and count < ROWS:
                case.warm_up(X)
            booster = partial(case.model.booster_.predict, num_threads=1)
            onedal = [] if "categories" in name else [in_onedal(case)]  # it refuses sets of categories
            peer, ours, batch, *daal = race([booster, case.shares, generated[name]["predict_batch"]], X, onedal)
            leaves = apart.submit(lleaves_seconds, llvmlite, case.model_file(), X, case.shares(X)).result()
            others = (leaves, daal[0] if daal else None, ours, cold.get((count, name)), batch)
            ratios = [times(peer, seconds) if seconds else "" for seconds in others]
            rows.append([f"{count:,}", name, f"{peer * 1e3:,.2f}", *ratios, times(leaves, ours)])
    ways = ["lleaves", "oneDAL", "rulec", "rulec, NumPy alone", "Generated Python"]
    print_table(["Rows", "Data", "LightGBM, ms", *ways, "rulec over lleaves"], rows)


def others(folder: Path, keep: Path) -> None:
    rows = []
    for library in ("XGBoost", "CatBoost", "forest"):
        for name in ("adult", "magic"):
            case = Case(folder, keep, library, name)
            model = case.model
            X = case.rows(ROWS)

            def peer(X: pd.DataFrame, model: Any = model, library: str = library) -> Any:
                if library == "XGBoost":
                    return model.get_booster().inplace_predict(X)
                return model.predict_proba(X, **({"thread_count": 1} if library == "CatBoost" else {}))[:, 1]

            case.shares(case.rows(2 * ROWS if library == "forest" else 12 * ROWS))
            theirs, ours, *daal = race([peer, case.shares], X, [] if library == "forest" else [in_onedal(case)])
            leaves = len(case.program.rules) + len(case.program.lists)
            rates = (f"{ROWS / seconds:,.0f}" for seconds in (theirs, ours))
            rows.append(
                [library, name, f"{leaves:,}", *rates, times(theirs, ours), times(daal[0], ours) if daal else ""]
            )
    print_table(["Model", "Data", "Leaves", "Its own, rows a second", "rulec", "Ratio", "Over oneDAL"], rows)


def threads(folder: Path, keep: Path) -> None:
    case = Case(folder, keep, "LightGBM", "adult")
    X = case.rows(40 * ROWS)

    def score(count: int) -> None:
        with limited_threads(count):
            case.shares(X)

    one, two = best_in_turns([partial(score, 1), partial(score, 2)], 5)
    row = [f"{len(X):,}", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x"]
    print_table(["Rows", "One thread, s", "Two threads, s", "Ratio"], [row])


def file(folder: Path, keep: Path) -> None:
    case = Case(folder, keep, "LightGBM", "adult")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        rules, data, ours, theirs = (Path(scratch, part) for part in ("m.rules", "d.parquet", "a.parquet", "b.parquet"))
        rules.write_text(rulec.dumps(case.program))
        case.shares(case.rows(20 * ROWS))
        in_rulec = ("`rulec predict`", "-m", "rulec", "predict", rules, data, "-o", ours)
        in_pandas = ("pandas and LightGBM", "-c", PANDAS_SCRIPT, case.model_file(), data, theirs)
        for count, commands in ((FILE_ROWS // 4, [in_rulec]), (FILE_ROWS, [in_rulec, in_pandas])):
            case.rows(count).to_parquet(data)
            for name, *command in commands:
                printed = subprocess.check_output([sys.executable, "-c", MEASURE_SCRIPT, sys.executable, *command])
                wall, processor, megabytes = map(float, printed.split())
                rows.append([name, f"{count:,}", f"{wall:.1f}", f"{processor:.1f}", f"{megabytes:,.0f}"])
        assert np.allclose(pd.read_parquet(ours), pd.read_parquet(theirs))
    print_table(["Parquet to Parquet, two threads", "Rows", "Seconds", "CPU seconds", "Peak memory, MB"], rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("part", choices=["lightgbm", "others", "threads", "file"])
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the fitted and compiled models")
    parser.add_argument("--llvmlite", type=Path, default=Path(), help="a folder with llvmlite 0.44, for lleaves")
    given = parser.parse_args()
    given.keep.mkdir(exist_ok=True)
    parts = {"lightgbm": partial(lightgbm, llvmlite=given.llvmlite), "others": others, "threads": threads, "file": file}
    with limited_threads(1):
        parts[given.part](given.data, given.keep)


if __name__ == "__main__":
    main()
