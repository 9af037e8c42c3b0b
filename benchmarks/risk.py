"""Rule lists as risk models, beside small trees and a large boosted model."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.tree import DecisionTreeClassifier

import rulec
from benchmarks.support import arguments, load, one_hot, print_table

TABLES = ("german", "pima", "heart", "compas-train", "bank-train", "adult-train")
HARD_TABLES = ("bank-early", "sick-untested", "wine-best", "haberman")  # a rare class, a weak signal, or both
MOST_ROWS = 8000
# Three for each table, by what is known of its subject: the columns with which the rarer class rises, and falls.
DIRECTIONS = {
    "german": (["duration", "installment_commitment"], ["age"]),
    "pima": (["plas", "mass", "age"], []),
    "heart": (["oldpeak", "number_of_major_vessels"], ["maximum_heart_rate_achieved"]),
    "compas-train": (["priors_count"], ["age"]),  # it has no third
    "bank-train": (["duration", "balance"], ["campaign"]),
    "adult-train": (["capital_gain", "capital_loss", "hours_per_week"], []),
}


def risk_table(folder: Path, name: str, most_rows: int = MOST_ROWS) -> tuple[pd.DataFrame, pd.Series]:
    """A table whose target is 1 for its rarer class."""
    source = {"bank-early": "bank-train", "sick-untested": "sick", "wine-best": "wine-quality-red"}.get(name, name)
    X, y = load(folder, source)
    if name == "bank-early":  # the length of a call is not known before it is made
        X = X.drop(columns="duration")
    elif name == "sick-untested":  # without the one test that nearly settles it
        X = X.drop(columns=["T3", "T3 measured", "TBG"])
    elif name == "wine-best":
        y = y >= 7
    y = (y == y.value_counts().sort_index().idxmin()).astype(int)
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[:most_rows])
    return X.iloc[kept].reset_index(drop=True), y.iloc[kept].reset_index(drop=True)


def splits(X: pd.DataFrame, y: pd.Series, repeats: int = 3) -> Iterator[list]:
    """Stratified 70/30 splits, each as X_train, X_test, y_train, y_test."""
    for seed in range(repeats):
        yield train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)


def measures(y: pd.Series, risk: np.ndarray, flagged: np.ndarray) -> dict[str, float]:
    """What is overstated is the mean stated probability of the predicted class, less the accuracy."""
    accuracy = float(np.mean(flagged == y))
    return {
        "accuracy": accuracy,
        "auc": roc_auc_score(y, risk),
        "log loss": log_loss(y, np.clip(risk, 1e-4, 1 - 1e-4)),
        "overstated": float(np.where(flagged, risk, 1 - risk).mean()) - accuracy,
    }


def cart(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> np.ndarray:
    """The risks of a tree of 9 leaves, whose least leaf size is tuned."""
    grid = {"min_samples_leaf": [0.01, 0.02, 0.05, 0.1], "criterion": ["gini", "entropy"]}
    return _tuned_risks(SmoothedTree(max_leaf_nodes=9, random_state=0), grid, X, y, X_test)


class SmoothedTree(DecisionTreeClassifier):
    """Leaves follow Laplace's rule, so that a pure one does not ruin the log loss."""

    def predict_proba(self, X, check_input=True):
        rows = self.tree_.n_node_samples[self.apply(X), None]
        return (super().predict_proba(X) * rows + 1) / (rows + 2)


def optimal_tree(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> np.ndarray:
    """The risks of the best tree of 9 leaves and depth 4 by Gini, on the 30 tests that boosting gains most by."""
    from pystreed import STreeDRegressor

    encoded, encoded_test = (frame.fillna(frame.min() - 1).fillna(0).to_numpy() for frame in one_hot(X, X_test))
    nodes = LGBMClassifier(num_leaves=4, n_jobs=1, verbose=-1).fit(encoded, y).booster_.trees_to_dataframe()
    best = nodes.groupby(["split_feature", "threshold"])["split_gain"].sum().nlargest(30).index
    tests, new_tests = (
        np.column_stack([rows[:, int(name.split("_")[1])] <= cut for name, cut in best]).astype(int)
        for rows in (encoded, encoded_test)
    )
    # Squared error on 0 and 1 is Gini impurity.
    tree = STreeDRegressor(cost_complexity=0, max_depth=4, max_num_nodes=8, min_leaf_node_size=max(len(y) // 50, 5))
    root = tree.fit(tests, y.to_numpy(float)).get_tree()
    leaves, new_leaves = (pd.Series([_leaf(root, row) for row in rows.tolist()]) for rows in (tests, new_tests))
    found = pd.Series(y.to_numpy()).groupby(leaves).agg(["sum", "size"])
    return new_leaves.map((found["sum"] + 1) / (found["size"] + 2)).to_numpy()


def _leaf(node, row):
    path = 1
    while not node.is_leaf_node():
        node, path = (node.right_child, 2 * path + 1) if row[node.feature] else (node.left_child, 2 * path)
    return path


def large_model(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> np.ndarray:
    """The risks of LightGBM, whose size is tuned."""
    model = LGBMClassifier(learning_rate=0.04, colsample_bytree=0.5, min_child_samples=10, n_jobs=1, verbose=-1)
    return _tuned_risks(model, {"num_leaves": [4, 12], "n_estimators": [100, 250]}, X, y, X_test)


def _tuned_risks(model, grid, X, y, X_test):
    encoded, encoded_test = (frame.to_numpy() for frame in one_hot(X, X_test))
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=StratifiedKFold(3, shuffle=True, random_state=0))
    return search.fit(encoded, y).predict_proba(encoded_test)[:, 1]


def _measured(program, X, y):
    size = {"rules": len(program.rules), "conditions": sum(rule.length for rule in program.rules)}
    return measures(y, program.predict_proba(X)[:, 1], program.predict(X)) | size


def _print(frame: pd.DataFrame, corner: str) -> None:
    def cell(column, value):
        return "" if pd.isna(value) else f"{value:.1f}" if column in ("rules", "conditions") else f"{value:.3f}"

    print_table([corner, *frame], [[name, *map(cell, row.index, row)] for name, row in frame.iterrows()])


def ranking(folder: Path, repeats: int, tables=TABLES) -> None:
    peers = {"CART, 9 leaves": cart, "LightGBM": large_model}
    try:
        import pystreed  # noqa: F401

        peers["Optimal tree, 9 leaves"] = optimal_tree
    except ImportError:
        print("pystreed is not installed, so the optimal tree did not run.\n")
    found = []
    for name in tables:
        for X, X_test, y, y_test in splits(*risk_table(folder, name), repeats):
            results = {"rulec, 8 rules": _measured(rulec.learn(X, y, max_rules=8), X_test, y_test)}
            for peer, risks in peers.items():
                risk = risks(X, y, X_test)
                results[peer] = measures(y_test, risk, risk > 0.5)
            found += [{"table": name, "learner": learner} | own for learner, own in results.items()]
    frame = pd.DataFrame(found)
    means = frame.drop(columns="table").groupby("learner", sort=False).mean()
    low, high = means.loc[["CART, 9 leaves", "LightGBM"], "auc"]
    _print(means.assign(**{"gap closed": (means["auc"] - low) / (high - low)}), "Learner")
    _print(frame.pivot_table("auc", "table", "learner", sort=False), "AUC")


def hard(folder: Path, repeats: int) -> None:
    ranking(folder, repeats, HARD_TABLES)


def variants(folder: Path, repeats: int) -> None:
    found = []
    for name in TABLES:
        rising, falling = DIRECTIONS[name]
        asked = {
            "8 rules": {"max_rules": 8},
            "Another seed": {"max_rules": 8, "random_state": 1},
            "Three directions": {"max_rules": 8, "increasing": rising, "decreasing": falling, "positive_class": 1},
            "Falling": {"max_rules": 8, "falling": True, "positive_class": 1},
            "No limit given": {},
            "8 rules, by error": {"max_rules": 8, "objective": "error"},
        }
        for X, X_test, y, y_test in splits(*risk_table(folder, name), repeats):
            first = None
            for variant, options in asked.items():
                start, program = time.process_time(), rulec.learn(X, y, **options)
                seconds, decisions = time.process_time() - start, program.predict(X_test)
                first = decisions if first is None else first
                extra = {"decisions changed": (decisions != first).mean(), "CPU seconds": seconds}
                found.append({"variant": variant} | _measured(program, X_test, y_test) | extra)
    _print(pd.DataFrame(found).groupby("variant", sort=False).mean(), "Options")


def operating(folder: Path, repeats: int) -> None:
    """All of bank without `duration`. LightGBM's cut is the best on the test rows, which favours it."""
    (X, y), (X_test, y_test) = (load(folder, f"bank-{part}") for part in ("train", "test"))
    X, X_test, rows = X.drop(columns="duration"), X_test.drop(columns="duration"), {}
    encoded, encoded_test = (frame.to_numpy() for frame in one_hot(X, X_test))
    risk = LGBMClassifier(n_jobs=1, verbose=-1).fit(encoded, y).predict_proba(encoded_test)[:, 1]
    hits = y_test.to_numpy()[np.argsort(-risk)].cumsum()
    flagged = np.arange(1, len(hits) + 1)
    for option, bound in (("max_flagged", 0.05), ("min_precision", 0.5), ("min_precision", 0.6)):
        flags = rulec.learn(X, y, **{option: bound}).predict(X_test) == 1
        fits = flagged <= bound * len(hits) if option == "max_flagged" else hits >= bound * flagged
        rows[f"{option} {bound}"] = {
            "flagged": flags.mean(),
            "precision": y_test[flags].mean(),
            "recall": flags[y_test == 1].mean(),
            "LightGBM's recall": hits[fits].max() / hits[-1],
        }
    _print(pd.DataFrame(rows).T, "Bound")


def retraining(folder: Path, repeats: int) -> None:
    """Two samples, each two thirds of the training rows, that share half of their rows."""
    found = []
    for name in TABLES:
        for X, X_test, y, y_test in splits(*risk_table(folder, name), repeats):
            third = len(y) // 3
            old = rulec.learn(X[:-third], y[:-third], max_rules=8)
            for variant, options in {"Afresh": {}, "From the old rules": {"start_from": old}}.items():
                new = rulec.learn(X[third:], y[third:], max_rules=8, **options)
                changes = {
                    "decisions changed": (new.predict(X_test) != old.predict(X_test)).mean(),
                    "share of rules kept": np.mean([own.tests in {r.tests for r in new.rules} for own in old.rules]),
                }
                found.append({"variant": variant, "auc": _measured(new, X_test, y_test)["auc"]} | changes)
    _print(pd.DataFrame(found).groupby("variant", sort=False).mean(), "Learned")


def main() -> None:
    parts = {part.__name__: part for part in (ranking, hard, variants, operating, retraining)}
    parser = arguments(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeats", type=int, default=3, help="the number of splits")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[given.part](given.data, given.repeats)


if __name__ == "__main__":
    main()
