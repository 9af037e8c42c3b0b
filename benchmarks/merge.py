"""Accuracy of `--method merge`: the paper's cross-validations, and adult in 8 parts beside one tree."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold

import rulec
from benchmarks.support import arguments, load, print_table
from rulec.learners.merge.options import MergeOptions
from rulec.learners.merge.parts import part_learner

# Data set, parts, pruned, and the accuracy in Hall, Chawla and Bowyer's tables 1 to 3.
PAPER = [("iris", 2, True, 96.0), ("iris", 3, True, 96.7), ("pima", 2, True, 73.6), ("pima", 2, False, 74.9)]
FOLDS = 10
ADULT_PARTS = 8


def one_tree(pruned: bool) -> dict[str, Any]:
    """The same grower, with the settings that it has on a part."""
    method, options = part_learner(MergeOptions(pruning=pruned))
    return {"method": method.name, **vars(options)}


def scored(train: Any, test: Any, **settings: Any) -> tuple[float, int]:
    program = rulec.learn(*train, **settings)
    return 100 * float((program.predict(test[0]) == test[1]).mean()), len(program.rules)


def paper(folder: Path, repeats: int) -> None:
    rows = []
    for name, parts, pruned, published in PAPER:
        X, y = load(folder, name)
        merged, single = [], []
        folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=0).split(X, y)
        for seed, halves in enumerate(folds):
            train, test = ((X.iloc[half], y.iloc[half]) for half in halves)
            merged.append(scored(train, test, method="merge", partitions=parts, pruning=pruned, random_state=seed))
            single.append(scored(train, test, **one_tree(pruned)))
        (accuracy, rules), (tree_accuracy, tree_rules) = np.mean(merged, axis=0), np.mean(single, axis=0)
        figures = [published, accuracy, accuracy - published, rules, tree_accuracy, tree_rules]
        rows.append([name, parts, "yes" if pruned else "no", *(f"{figure:.1f}" for figure in figures)])
    print_table(["data", "parts", "pruned", "paper %", "merged %", "difference", "rules", "one tree %", "rules"], rows)


def adult(folder: Path, repeats: int) -> None:
    train, test = load(folder, "adult-train"), load(folder, "adult-test")
    tree_accuracy, tree_rules = scored(train, test, **one_tree(pruned=True))
    rows = [["one tree on all rows", f"{tree_accuracy:.2f}", "", "", tree_rules, ""]]
    for combine in ("resolve", "satisfactory"):
        settings = {"method": "merge", "partitions": ADULT_PARTS, "combine": combine}
        runs = np.array([scored(train, test, random_state=seed, **settings) for seed in range(repeats)])
        accuracy, rules = runs.mean(axis=0)
        figures = [f"{accuracy:.2f}", f"{accuracy - tree_accuracy:+.2f}", f"{runs[:, 0].min() - tree_accuracy:+.2f}"]
        rows.append([f"{ADULT_PARTS} parts, {combine}", *figures, f"{rules:.0f}", f"{rules / tree_rules:.2f}"])
    print_table(["adult", "test %", "difference", "worst seed", "rules", "ratio"], rows)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["paper", "adult"])
    parser.add_argument("--repeats", type=int, default=10)
    given = parser.parse_args()
    for part in (paper, adult):
        if given.only in (None, part.__name__):
            part(given.data, given.repeats)
