"""What the benchmarks share: the data folder, timing, and Markdown tables."""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd


def arguments(description: str | None, data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the folder of data sets, with its index.csv")
    return parser


def load(folder: Path, name: str) -> tuple[pd.DataFrame, "pd.Series[Any]"]:
    """The features, with the index's categorical ones as text, and the target."""
    entry = pd.read_csv(folder / "index.csv", index_col=0, keep_default_na=False).loc[name]
    text = {column: str for column in str(entry["categorical"]).split(";") if column}
    frame = pd.read_csv(folder / str(entry["file"]), dtype=text, keep_default_na=False, na_values=[""])
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def one_hot(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    encoded = pd.get_dummies(train, dtype=float)
    return encoded, pd.get_dummies(test, dtype=float).reindex(columns=encoded.columns, fill_value=0.0)


def best_seconds(run: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_turns(runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The shortest wall time of each run. They take turns, so that a busy spell hits them alike."""
    times = [[best_seconds(run, 1) for run in runs] for _ in range(rounds)]
    return list(map(min, zip(*times, strict=True)))


def peak_megabytes() -> float:
    """This process's peak resident memory (Linux)."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
