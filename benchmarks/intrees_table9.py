"""STEL's error on the 20 data sets of inTrees' Table 9, by the paper's protocol.

Each split learns from a random two thirds of the rows (100 trees, depth 6, 2,000 sampled conditions) and
tests on the rest.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit

from benchmarks.support import arguments, load, print_table
from rulec.evaluation.counts import predicted
from rulec.evaluation.metrics import quality_of
from rulec.learners.preparing import prepare_task
from rulec.learners.stel.method import learn
from rulec.learners.stel.options import StelOptions
from rulec_runtime.threads import limited_threads

CODED_AS_NUMBERS = ("austra", "heart", "hepati", "horse", "lymph", "zoo")


def prepared(folder: Path, name: str) -> tuple[pd.DataFrame, "pd.Series[Any]"]:
    """As the paper's author had it: no constant column, gaps filled, and coded categories read as numbers."""
    X, y = load(folder, name)
    X = X.loc[:, X.nunique() > 1].copy()
    for label, column in X.items():
        if name in CODED_AS_NUMBERS and not pd.api.types.is_numeric_dtype(column):
            column = as_codes(column)
        X[label] = column.fillna(column.median() if pd.api.types.is_numeric_dtype(column) else column.mode()[0])
    return X, y


def as_codes(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Where the file has words for the codes, their order is lost, and they are numbered alphabetically."""
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.count() == column.count():
        return numbers
    return column.astype("category").cat.codes.where(column.notna())


def run_splits(X: pd.DataFrame, y: "pd.Series[Any]", splits: int) -> pd.DataFrame:
    whole, results = prepare_task(X, y, task="classification"), []
    for seed, (train, test) in enumerate(ShuffleSplit(splits, test_size=1 / 3, random_state=0).split(X)):
        learned = learn(prepare_task(whole.table.take(train), whole.goal.take(train), seed=seed), StelOptions())
        table, truth = whole.table.take(test), whole.goal.take(test)
        forest = learned.ensemble.predict(table.select([feature.name for feature in learned.ensemble.features]))
        rules = predicted(learned.program, table).values
        results.append(
            (1 - quality_of(rules, truth).accuracy, 1 - quality_of(forest, truth).accuracy, len(learned.program.rules))
        )
    return pd.DataFrame(results, columns=["stel", "forest", "rules"])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--sets", nargs="+", help="only these data sets")
    given = parser.parse_args()
    published = pd.read_csv(given.data / "published" / "intrees-table9.csv", index_col="name")
    names, figures = given.sets or list(published.index), []
    for name in names:
        with limited_threads(1):  # these forests are too small to gain from threads
            results = run_splits(*prepared(given.data, name), given.splits)
        (stel, forest, rules), paper = results.mean(), published.loc[name]
        figures.append([stel, paper.stel_error, stel - paper.stel_error, paper.rpart_error, forest, rules])
    rows = [
        [name, f"{stel:.3f}", f"{paper:.3f}", f"{gap:+.3f}", f"{rpart:.3f}", f"{forest:.3f}", f"{rules:.0f}"]
        for name, (stel, paper, gap, rpart, forest, rules) in zip(
            [*names, "mean"], [*figures, np.mean(figures, axis=0)], strict=True
        )
    ]
    print_table(["data", "STEL", "published STEL", "difference", "published rpart", "forest", "rules"], rows)


if __name__ == "__main__":
    main()
