"""Time and memory of `rulec learn FOLDER` on generated Parquet files, with local Dask clusters."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

from benchmarks.support import arguments, peak_megabytes, print_table
from rulec.learners.merge.cluster import local_cluster

RUNS = {"small": (4, 2), "two": (40, 2), "one": (40, 1)}  # files, and workers
NOISE = 0.05


@dataclass(frozen=True)
class Timing:
    seconds: float
    worker_seconds: float  # of processor time, in all
    megabytes: list[float]  # of the client, the scheduler and the largest worker
    rules: str
    accuracy: str
    text: str


def generated(rows: int, seed: int) -> pd.DataFrame:
    """Two slanted boundaries, a category, missing values and label noise, so that no small tree is exact."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(50, 15, (rows, 5)).round(2), columns=list("abcde"))
    frame["region"] = pd.Categorical.from_codes(random.integers(0, 6, rows), list("uvwxyz"))
    risky = (frame.a + 0.5 * frame.b > 88) | (frame.region.isin(["u", "v"]) & (frame.c - frame.d > 15))
    frame["label"] = np.where(risky ^ (random.random(rows) < NOISE), "bad", "good")
    frame.loc[random.random(rows) < 0.02, "b"] = np.nan
    return frame


def files_in(scratch: Path, files: int, rows_each: int) -> Path:
    folder = scratch / f"{files}x{rows_each}"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        if not (path := folder / f"part-{number:02}.parquet").exists():
            generated(rows_each, number).to_parquet(path)
    return folder


def timed(folder: Path, workers: int) -> Timing:
    """The whole command, on a cluster that is up but has imported nothing yet."""
    output = folder.with_name(f"{folder.name}-{workers}.rules")
    with local_cluster(workers) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "rulec", "learn", str(folder), "--target", "label", "--method", "merge"]
        start = time.perf_counter()
        with subprocess.Popen(
            [*command, "--scheduler", cluster.scheduler_address, "-o", str(output)], stdout=subprocess.PIPE, text=True
        ) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("rulec learn failed")
        megabytes = [usage.ru_maxrss / 1024, peak_megabytes(), max(client.run(peak_megabytes).values())]
        busy = sum(client.run(time.process_time).values())
    accuracy = re.search(r"accuracy of the rules +(\S+)", printed)[1]
    return Timing(seconds, busy, megabytes, printed.split()[0], accuracy, output.read_text())


def report(timings: dict[str, Timing], rows_each: int) -> None:
    rows = []
    for name, timing in timings.items():
        files, workers = RUNS[name]
        figures = [f"{figure:.0f}" for figure in (timing.seconds, timing.worker_seconds, *timing.megabytes)]
        rows.append([f"{files * rows_each:,}", files, workers, *figures, timing.rules, timing.accuracy])
    memory = ["client MB", "scheduler MB", "worker MB"]
    print_table(["rows", "files", "workers", "seconds", "worker CPU s", *memory, "rules", "held-out accuracy"], rows)
    if {"small", "two"} <= timings.keys():
        print(f"Ten times the rows take {timings['two'].seconds / timings['small'].seconds:.1f} times as long.")
    if {"one", "two"} <= timings.keys():
        same = "the same" if timings["one"].text == timings["two"].text else "DIFFERENT"
        print(f"Two workers are {timings['one'].seconds / timings['two'].seconds:.2f} times as fast; {same} rules.")


if __name__ == "__main__":
    parser = arguments(__doc__, data=False)
    parser.add_argument("scratch", type=Path, help="a folder for the generated files, which later runs reuse")
    parser.add_argument("--runs", nargs="*", choices=list(RUNS), default=list(RUNS))
    parser.add_argument("--rows-each", type=int, default=500_000)
    given = parser.parse_args()
    folders = {name: files_in(given.scratch, RUNS[name][0], given.rows_each) for name in given.runs}
    timed(files_in(given.scratch, 2, 5_000), 1)  # compiles the kernels
    report({name: timed(folder, RUNS[name][1]) for name, folder in folders.items()}, given.rows_each)
