"""Trees: the paper's cross-validation on iris, costs and AUC on sick, and speed beside scikit-learn."""

import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer, precision_score, recall_score
from sklearn.model_selection import ParameterGrid, RepeatedStratifiedKFold, cross_validate
from sklearn.tree import DecisionTreeClassifier

import rulec
from benchmarks.support import arguments, load, print_table
from rulec.learners.tree.options import AUC_CRITERIA, CRITERIA, ONE_PARAMETER, TWO_PARAMETERS
from rulec_runtime.threads import limited_threads

PAPER = {"ImbTreeEntropy": 94.7, "ImbTreeAUC": 96.0}  # Table 1, validation accuracy
FAMILIES = {"ImbTreeEntropy": ["shannon", *ONE_PARAMETER, *TWO_PARAMETERS], "ImbTreeAUC": list(AUC_CRITERIA)[::-1]}
GRID = {"min_samples_leaf": [1, 3, 5, 10], "overfit": ["leafcut", "prune"]}
MISSED_SICK_COSTS = 15  # about the ratio of the classes


def cross_validated(estimator, X, y, repeats, scoring):
    """A row per repeat of 10-fold cross-validation, with the mean of each score and of the number of leaves."""
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=repeats, random_state=0)
    found = cross_validate(estimator, X, y, cv=folds, scoring=scoring | {"leaves": leaves}, error_score="raise")
    return pd.DataFrame({name: found[f"test_{name}"].reshape(-1, 10).mean(axis=1) for name in [*scoring, "leaves"]})


def cpu_seconds(run, repeats):
    """Everything runs on one thread, so the least processor time is a fair measure even on a busy machine."""
    return min(timeit.repeat(run, timer=time.process_time, repeat=repeats, number=1))


def leaves(fitted, *_):
    return len(fitted.program_.rules) + 1 if hasattr(fitted, "program_") else fitted.get_n_leaves()


def iris(folder: Path) -> None:
    X, y = load(folder, "iris")
    X = X.to_numpy()
    scoring, rows = {"accuracy": "accuracy", "auc": "roc_auc_ovo"}, []

    def add(name, setting, repeats):
        found = repeats.mean()
        accuracy = 100 * found["accuracy"]
        against = [PAPER[name], f"{accuracy - PAPER[name]:+.1f}"] if name in PAPER else ["", ""]
        rows.append([name, setting, f"{accuracy:.1f}", *against, f"{found['auc']:.3f}", f"{found['leaves']:.1f}"])

    for name, criteria in FAMILIES.items():
        add(name, f"{criteria[0]}, defaults", cross_validated(rulec.TreeClassifier(criteria[0]), X, y, 5, scoring))
        grid = ParameterGrid(GRID | {"criterion": criteria})
        results = pd.concat(cross_validated(rulec.TreeClassifier(**point), X, y, 5, scoring) for point in grid)
        add(
            name,
            f"best of {len(grid)} settings",
            results.sort_values("accuracy", kind="stable").groupby(level=0).last(),
        )
    peer = DecisionTreeClassifier(criterion="entropy", max_depth=5, min_samples_leaf=5, random_state=0)
    add("scikit-learn", "entropy, depth 5, leaf 5", cross_validated(peer, X, y, 5, scoring))
    print_table(["Tree", "Setting", "Accuracy %", "Paper", "Difference", "AUC", "Leaves"], rows)


def sick(folder: Path) -> None:
    X, y = load(folder, "sick")
    X, y = X.dropna(axis="columns", how="all"), (y == "sick").astype(int)
    costs = np.array([[0, 1], [MISSED_SICK_COSTS, 0]])
    scoring = {
        "recall": make_scorer(recall_score),
        "precision": make_scorer(precision_score, zero_division=0),
        "accuracy": "accuracy",
        "auc": "roc_auc",
        "cost": make_scorer(lambda true, predicted: costs[true, predicted].mean()),
    }
    trials = [
        (criterion, given is not None, rulec.TreeClassifier(criterion, costs=given), X)
        for given in (None, costs)
        for criterion in ("shannon", *AUC_CRITERIA)
    ]
    for weight in (None, {0: 1, 1: MISSED_SICK_COSTS}):
        peer = DecisionTreeClassifier(
            criterion="entropy", max_depth=5, min_samples_leaf=5, class_weight=weight, random_state=0
        )
        trials.append(("scikit-learn, entropy", weight is not None, peer, pd.get_dummies(X, dtype=float)))
    rows = []
    for name, has_costs, estimator, table in trials:
        found = cross_validated(estimator, table, y, 3, scoring).mean()
        figures = [f"{found[score]:.3f}" for score in scoring]
        rows.append([name, "yes" if has_costs else "no", *figures, f"{found['leaves']:.1f}"])
    print_table(["Criterion", "Costs", "Recall", "Precision", "Accuracy", "AUC", "Mean cost", "Leaves"], rows)


def speed(folder: Path) -> None:
    (X, y), held_out = load(folder, "adult-train"), load(folder, "adult-test")
    one_hot = pd.get_dummies(X, dtype=np.float32).to_numpy(np.float32)
    coded = X.apply(lambda own: own if own.dtype.kind in "if" else pd.factorize(own)[0]).to_numpy(np.float32)
    peer = DecisionTreeClassifier(criterion="entropy", max_depth=5, min_samples_leaf=5, random_state=0)
    peers = [cpu_seconds(lambda table=table: peer.fit(table, y), 7) for table in (one_hot, coded)]
    session = rulec.TreeSession(X, y, held_out=held_out)

    def back_to_the_root():
        session.make_leaf()
        session.undo()

    runs = {f"fit, {name}": lambda name=name: rulec.TreeClassifier(name).fit(X, y) for name in CRITERIA}
    runs["a step with three previews, at the root"] = back_to_the_root
    runs["a new session up to that step"] = lambda: rulec.TreeSession(X, y, held_out=held_out)
    times = {"scikit-learn, one-hot": peers[0], "scikit-learn, codes": peers[1]}
    times |= {name: cpu_seconds(run, 7) for name, run in runs.items()}
    rows = [[name, f"{1000 * own:.0f}", *(f"{own / other:.2f}" for other in peers)] for name, own in times.items()]
    print_table(["On adult", "ms", "x one-hot", "x codes"], rows)


def scale(_: Path) -> None:
    X, y = make_classification(500_000, 20, n_informative=10, flip_y=0.05, random_state=0)
    rulec.TreeClassifier().fit(X[:100], y[:100])  # loads the kernels
    rows = []
    for depth, own in [(5, {}), (None, {"criterion": "c45", "overfit": "prune"})]:
        ours = rulec.TreeClassifier(max_depth=depth, **own)
        peer = DecisionTreeClassifier(criterion="entropy", max_depth=depth, min_samples_leaf=5, random_state=0)
        mine, theirs = (cpu_seconds(lambda tree=tree: tree.fit(X, y), 1) for tree in (ours, peer))
        figures = [f"{mine:.1f}", f"{theirs:.1f}", f"{mine / theirs:.2f}", leaves(ours), leaves(peer)]
        rows.append([ours.criterion, depth or "no limit", *figures])
    print_table(["Criterion", "Depth", "Seconds", "scikit-learn", "Ratio", "Leaves", "scikit-learn's"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (iris, sick, speed, scale)}
    parser = arguments(__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="run only this part; repeatable")
    given = parser.parse_args()
    with limited_threads(1):
        for part in given.part or parts:
            parts[part](given.data)
