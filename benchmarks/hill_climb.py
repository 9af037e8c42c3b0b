"""RF+HC and RF+HC_CMPR on the data sets of the paper's Tables 2 and 3.

Repeated stratified 3-fold cross-validation with forests of 500 trees. Both scores draw on the same forest, and
`initial_rules` is the published number of rules. Each runs with the default climb and with the strict one.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

from benchmarks.support import arguments, load, print_table
from rulec.ensembles.forest import train_forest
from rulec.evaluation.counts import predicted
from rulec.evaluation.metrics import quality_of
from rulec.learners.hill_climb.method import learn
from rulec.learners.hill_climb.options import HillClimbOptions
from rulec.learners.preparing import prepare_task
from rulec_runtime.threads import limited_threads

SCORES = {"plain": "rfhc", "cmpr": "rfhc_cmpr"}  # and their prefixes in the published table
FIGURES = ("accuracy", "rules", "max_length", "antecedents")
STRICT = "strict_"


def cross_validate(folder: Path, name: str, paper: "pd.Series[float]", repeats: int) -> "pd.Series[float]":
    """The mean figures, named as in the published table."""
    X, y = load(folder, name)
    whole, folds = prepare_task(X, y, task="classification"), []
    splits = RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=0).split(X, y)
    for seed, (train, test) in enumerate(splits):
        task, held_out = whole.take(train), whole.take(test)
        forest = train_forest(task.table, task.goal, seed, trees=500)
        found = {"rf_accuracy": 100 * quality_of(forest.predict(held_out.table), held_out.goal).accuracy}
        for (score, prefix), strict in product(SCORES.items(), [False, True]):
            options = HillClimbOptions(initial_rules=int(paper[f"{prefix}_rules"]), rule_score=score, strict=strict)
            program = learn(replace(task, model=forest, seed=seed), options).program
            accuracy = 100 * quality_of(predicted(program, held_out.table).values, held_out.goal).accuracy
            lengths = [rule.length for rule in program.rules]
            figures = zip(FIGURES, (accuracy, len(lengths), max(lengths), sum(lengths)), strict=True)
            found |= {f"{STRICT * strict}{prefix}_{figure}": value for figure, value in figures}
        folds.append(found)
    return pd.DataFrame(folds).mean()


def print_beside(ours: pd.DataFrame, published: pd.DataFrame, columns: dict[str, str], digits: int) -> None:
    rows = [
        [
            name,
            *(f"{own[key]:.{digits}f} ({published.at[name, key.removeprefix(STRICT)]:.{digits}f})" for key in columns),
        ]
        for name, own in ours.iterrows()
    ]
    print_table(["data (published in brackets)", *columns.values()], rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--repeats", type=int, default=10, help="of the 3-fold cross-validation")
    parser.add_argument("--sets", nargs="+", help="only these data sets")
    given = parser.parse_args()
    published = pd.read_csv(given.data / "published" / "rfhc.csv", index_col="name")
    names = given.sets or [name for name in published.index if (given.data / f"{name}.csv").exists()]
    with limited_threads(1):
        ours = pd.DataFrame({n: cross_validate(given.data, n, published.loc[n], given.repeats) for n in names}).T
    published = published.loc[names].astype(float)
    for table in (ours, published):
        table.loc["mean"] = table.mean()
    accuracies = {"rfhc_accuracy": "RF+HC, %", "rfhc_cmpr_accuracy": "CMPR, %", "rf_accuracy": "forest, %"}
    strict = {"strict_rfhc_accuracy": "strict RF+HC, %", "strict_rfhc_cmpr_accuracy": "strict CMPR, %"}
    print_beside(ours, published, accuracies | strict, digits=2)
    words = {"rules": "rules", "max_length": "longest", "antecedents": "conditions"}
    methods = {"rfhc": "RF+HC", "rfhc_cmpr": "CMPR"}
    sizes = {f"{prefix}_{key}": f"{methods[prefix]} {word}" for key, word in words.items() for prefix in methods}
    print_beside(ours, published, sizes, digits=0)
    print_beside(ours.tail(1), published, {STRICT + key: f"strict {title}" for key, title in sizes.items()}, digits=0)


if __name__ == "__main__":
    main()
