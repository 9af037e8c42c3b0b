"""TE2Rules beside its authors' library, which runs as a black box.

The model is scikit-learn's gradient boosting on the one-hot training file. Rules are mined on the first tenth
of that file, on one thread, and fidelity is measured on the test file. Parts:

  peer   speed, size and fidelity of both
  grid   the paper's grid of models and stages: time, memory and caps
  cores  mining on all training rows, with one thread and with two
"""

import copy
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from te2rules.explainer import ModelExplainer

import rulec
from benchmarks.support import arguments, best_seconds, load, one_hot, peak_megabytes, print_table

SETS = ("adult", "bank", "compas")
PEER_RUNS = {"adult": {100: (2, 3)}, "bank": {100: (2, 3)}, "compas": {100: (2,), 500: (2,)}}  # trees: stages
REPEATS = 5


@dataclass(frozen=True)
class Case:
    name: str
    model: GradientBoostingClassifier
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def tenth(self) -> pd.DataFrame:
        return self.train[: len(self.train) // 10]


@dataclass(frozen=True)
class Result:
    seconds: float
    rules: int
    conditions: int
    overall: float
    positives: float
    is_capped: bool = False

    @property
    def cells(self) -> list[str]:
        return [f"{self.rules} / {self.conditions}", f"{self.overall:.3f} / {self.positives:.3f}"]


def cases(folder: Path, name: str, tree_counts: Sequence[int], depth: int) -> Iterator[Case]:
    """Each model grows from the one before, which gives the same trees as fitting it anew."""
    (train, labels), (test, _) = load(folder, f"{name}-train"), load(folder, f"{name}-test")
    train, test = one_hot(train, test)
    model = GradientBoostingClassifier(max_depth=depth, random_state=0, warm_start=True)
    for trees in tree_counts:
        model.set_params(n_estimators=trees).fit(train, labels)
        yield Case(f"{name} ({trees}, {depth})", copy.deepcopy(model), train, test)


def fidelity(case: Case, predictions: Sequence[int]) -> tuple[float, float]:
    goal = case.model.predict(case.test)
    agrees = np.asarray(predictions) == goal
    return agrees.mean(), agrees[goal == 1].mean()


def learn(case: Case, rows: pd.DataFrame, stages: int, threads: int = 1, **options: object) -> rulec.Program:
    settings = {"method": "te2rules", "positive_class": 1, "num_stages": stages, "n_jobs": threads}
    return rulec.learn(rows, model=case.model, **settings, **options)


def result_of(case: Case, program: rulec.Program, seconds: float) -> Result:
    conditions = sum(rule.length for rule in program.rules)
    shares = fidelity(case, program.predict(case.test))
    return Result(seconds, len(program.rules), conditions, *shares, is_capped=bool(program.notes))


def run_rulec(case: Case, stages: int, repeats: int = 1, **options: object) -> Result:
    rows, times = case.tenth, []
    for _ in range(repeats):
        start = time.process_time()
        program = learn(case, rows, stages, **options)
        times.append(time.process_time() - start)
    return result_of(case, program, min(times))


def run_library(case: Case, stages: int) -> Result:
    rows, goal = case.tenth.to_numpy().tolist(), case.model.predict(case.tenth).tolist()
    names = [f"x{position}" for position in range(case.train.shape[1])]  # it refuses names with spaces
    start = time.process_time()
    explainer = ModelExplainer(case.model, names)
    rules = explainer.explain(rows, goal, num_stages=stages)
    seconds = time.process_time() - start
    conditions = sum(rule.count("&") + 1 for rule in rules)
    return Result(seconds, len(rules), conditions, *fidelity(case, explainer.predict(case.test.to_numpy().tolist())))


def peer(folder: Path, names: Sequence[str]) -> None:
    speed, quality = [], []
    for name in names:
        for case in cases(folder, name, list(PEER_RUNS[name]), depth=3):
            for stages in PEER_RUNS[name][case.model.n_estimators]:
                theirs, ours = run_library(case, stages), run_rulec(case, stages, REPEATS)
                ratio = f"{theirs.seconds / ours.seconds:,.0f}x"
                speed.append([case.name, stages, f"{theirs.seconds:.1f}", f"{ours.seconds:.3f}", ratio])
                undropped = run_rulec(case, stages, drop_conditions=False)
                quality.append([case.name, stages, *theirs.cells, *ours.cells, *undropped.cells])
    print_table(["Data (trees, depth)", "Stages", "Library, CPU s", "rulec, CPU s", "Ratio"], speed)
    sides = [f"{side}: {what}" for side in ("Library", "rulec", "No dropping") for what in ("size", "fidelity")]
    print_table(["Data (trees, depth)", "Stages", *sides], quality)


def grid_cell(case: Case, stages: int) -> tuple[Result, float]:
    return run_rulec(case, stages), peak_megabytes()


def grid(folder: Path, names: Sequence[str]) -> None:
    """Each cell runs in a forked process, whose peak memory counts the tables and libraries too."""
    reference = next(cases(folder, "adult", [100], depth=3))
    run_rulec(reference, 3)  # loads the kernels
    rows = []
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        allowed = pool.apply(run_library, (reference, 2)).seconds
        for case in (
            case for name in names for depth in (3, 5) for case in cases(folder, name, (100, 200, 500), depth)
        ):
            results, peaks = zip(*(pool.apply(grid_cell, (case, stages)) for stages in (1, 2, 3)), strict=True)
            cells = [f"{r.seconds:.2f} s, {r.cells[1]}{' (capped)' if r.is_capped else ''}" for r in results]
            slowest = max(result.seconds for result in results)
            rows.append([case.name, *cells, results[-1].cells[0], f"{max(peaks):,.0f}", f"{slowest / allowed:.3f}"])
    print(f"The library takes {allowed:.1f} CPU s for adult (100, 3) at 2 stages.\n")
    header = ["Data (trees, depth)", "1 stage", "2 stages", "3 stages", "Size at 3", "Peak MB", "Slowest / library"]
    print_table(header, rows)


def cores(folder: Path, names: Sequence[str]) -> None:
    rows = []
    for case in (case for name in names for depth in (3, 5) for case in cases(folder, name, [100], depth)):
        result = result_of(case, learn(case, case.train, 3, threads=2), 0)
        one, two = (best_seconds(partial(learn, case, case.train, 3, threads), repeats=2) for threads in (1, 2))
        name = case.name + (" (capped)" if result.is_capped else "")
        rows.append([name, f"{len(case.train):,}", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x", *result.cells])
    print_table(["Data (trees, depth)", "Rows", "1 thread, s", "2 threads, s", "Ratio", "Size", "Fidelity"], rows)


def main() -> None:
    parts = {"peer": peer, "grid": grid, "cores": cores}
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given.data, given.sets)


if __name__ == "__main__":
    main()
