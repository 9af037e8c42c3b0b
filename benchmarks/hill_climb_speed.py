"""RF+HC's time on top of fitting its forest of 500 trees, on two thirds of the rows, as in the paper.

Both use every core. `initial_rules` is the published number of rules. Peak memory is the whole process's so far.
"""

from dataclasses import replace
from functools import partial
from time import perf_counter

import pandas as pd

from benchmarks.support import arguments, best_seconds, load, peak_megabytes, print_table
from rulec.ensembles.ensemble import LEAF
from rulec.ensembles.forest import train_forest
from rulec.evaluation.splits import held_out_rows
from rulec.learners.hill_climb.method import learn
from rulec.learners.hill_climb.options import HillClimbOptions
from rulec.learners.preparing import prepare_task


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=["golub", "spambase", "magic"])
    given = parser.parse_args()
    published, rows = pd.read_csv(given.data / "published" / "rfhc.csv", index_col="name"), []
    for name in given.sets:
        whole = prepare_task(*load(given.data, name), task="classification")
        task = whole.take(~held_out_rows(whole.goal, 1 / 3, seed=0))
        learn(task, HillClimbOptions(max_trees=2))  # loads the kernels
        start = perf_counter()
        forest = train_forest(task.table, task.goal, seed=0, trees=500)
        fit = perf_counter() - start
        options = HillClimbOptions(initial_rules=int(published.at[name, "rfhc_rules"]))
        seconds = best_seconds(partial(learn, replace(task, model=forest), options), repeats=2)
        sizes = (task.table.row_count, len(task.table.features), (forest.nodes.left == LEAF).sum())
        times = (f"{fit:.2f}", f"{seconds:.2f}", f"{seconds / fit:.2f}", f"{peak_megabytes():.0f}")
        rows.append([name, *(f"{size:,}" for size in sizes), *times])
    print_table(["data", "rows", "columns", "leaves", "fit, s", "RF+HC, s", "share of the fit", "peak, MB"], rows)


if __name__ == "__main__":
    main()
