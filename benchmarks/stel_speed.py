"""The time from a fitted forest to a STEL rule list on adult, beside the time to fit that forest on one thread.

The forest has 100 unpruned trees on one-hot columns. The time of `rulec.learn` includes reading the model and
binning the table. The larger table is the training rows ten times over, with the same forest.
"""

from functools import partial

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import rulec
from benchmarks.support import arguments, best_seconds, load, one_hot, peak_megabytes, print_table


def main() -> None:
    folder = arguments(__doc__).parse_args().data
    (train, y), (test, y_test) = load(folder, "adult-train"), load(folder, "adult-test")
    X, X_test = one_hot(train, test)
    forest = RandomForestClassifier(n_estimators=100, n_jobs=1, random_state=0)
    fit = best_seconds(lambda: forest.fit(X, y))
    rows = [["forest, one thread", f"{len(X):,}", f"{fit:.2f}", "1", "", f"{1 - forest.score(X_test, y_test):.4f}", ""]]
    seconds = []
    for copies in (1, 10):
        table, labels = pd.concat([X] * copies), pd.concat([y] * copies)
        learn = partial(rulec.learn, table, labels, model=forest, method="stel", fit_to="labels")
        program = learn()  # this run also loads the kernels
        seconds.append(best_seconds(learn))
        error = (program.predict(X_test) != y_test).mean()
        times = [f"{seconds[-1]:.2f}", f"{seconds[-1] / fit:.3f}"]
        rows.append(["STEL", f"{len(table):,}", *times, len(program.rules), f"{error:.4f}", f"{peak_megabytes():.0f}"])
    print_table(["step", "rows", "seconds", "share of the fit", "rules", "test error", "process peak, MB"], rows)
    print(f"Ten times the rows take {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
