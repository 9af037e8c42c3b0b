"""A whole LightGBM model as generated C, beside lleaves and LightGBM itself. One thread, CPU time.

lleaves needs an older llvmlite than numba does. So it is taken from --llvmlite, and the model is imported, which
needs numba, in another process.
"""

import ctypes
import subprocess
import sys
import time
from argparse import Namespace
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
from benchmarks.support import arguments, load, print_table

ROWS, ROUNDS = 100_000, 3
FLAGS = ("-O2", "-O3 -march=native")


def cpu_seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def built(source: str, flags: str, path: Path) -> ctypes.CDLL:
    command = ["gcc", "-std=c99", *flags.split(), "-shared", "-fPIC", "-x", "c", "-", "-o", str(path), "-lm"]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(path))


def explain_batch(library: ctypes.CDLL, rows: Any) -> Any:
    """A row of numbers is a row of a matrix, and an answer is four fields of eight bytes."""
    answers = np.empty(len(rows), [("prediction", "i8"), ("probabilities", "f8", 2), ("score", "f8")])
    library.model_explain_batch(rows.ctypes, ctypes.c_size_t(len(rows)), answers.ctypes)
    return answers


def race(options: Namespace, folder: Path) -> list[object]:
    (X, y), categories, trees, leaves = (
        load(options.data, options.set),
        options.categories,
        options.trees,
        options.leaves,
    )
    texts = list(X.select_dtypes(exclude="number"))
    coded = X.assign(**{name: pd.Series(pd.factorize(X[name])[0]).replace(-1, np.nan) for name in texts}).astype(float)
    data = lightgbm.Dataset(coded, pd.factorize(y)[0], categorical_feature=texts if categories else [])
    booster = lightgbm.train(
        {"objective": "binary", "num_leaves": leaves, "num_threads": 1, "verbose": -1}, data, trees
    )
    booster.save_model(folder / "model.txt")
    subprocess.run(
        [sys.executable, "-m", "rulec", "import", "model.txt", "-o", "model.rules"],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    program = rulec.load(folder / "model.rules")
    matrix = np.ascontiguousarray(coded.to_numpy()[np.random.default_rng(0).integers(len(coded), size=ROWS)])
    rows = np.ascontiguousarray(matrix[:, [booster.feature_name().index(column.name) for column in program.inputs]])

    source = rulec.compile(program, "c")
    waits = [time.monotonic()]
    peer = import_module("lleaves").Model(str(folder / "model.txt"))
    peer.compile()
    waits.append(time.monotonic())
    runs: list[Callable[[], Any]] = [
        partial(booster.predict, matrix, num_threads=1),
        partial(peer.predict, matrix, n_jobs=1),
    ]
    scores = booster.predict(matrix, raw_score=True, num_threads=1)
    assert np.allclose(runs[0](), runs[1]())
    for number, flags in enumerate(FLAGS):
        runs.append(partial(explain_batch, built(source, flags, folder / f"{number}.so"), rows))
        waits.append(time.monotonic())
        assert np.array_equal(runs[-1]()["score"], scores)
    library, peers, *ours = np.min([[cpu_seconds(run) for run in runs] for _ in range(ROUNDS)], axis=0)
    model = f"{trees} trees of {leaves} leaves, categories as {'sets' if categories else 'numbers'}"
    ratios = [f"{peers / seconds:.1f}" for seconds in (library, *ours)]
    return [model, f"{ROWS / peers:,.0f}", *ratios, "; ".join(f"{wait:.0f}" for wait in np.diff(waits))]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--set", default="adult-train", help="a data set with two classes")
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--leaves", type=int, default=31)
    parser.add_argument("--categories", action="store_true", help="let LightGBM split categories as sets")
    parser.add_argument("--llvmlite", help="a folder made by: pip install --target FOLDER 'llvmlite<0.45'")
    options = parser.parse_args()
    sys.path[:0] = [options.llvmlite] if options.llvmlite else []
    with TemporaryDirectory() as folder:
        row = race(options, Path(folder))
    ours = [f"C, `{flags}`" for flags in FLAGS]
    print_table(["Model", "lleaves, rows/s", "LightGBM", *ours, "Seconds to compile: lleaves; C"], [row])


if __name__ == "__main__":
    main()
