"""Points cards beside FasterRisk, optbinning, explainable boosting, a small tree and a large boosted model.

The peers are not among the project's dependencies: pip install optbinning interpret-core, and
pip install --no-deps fasterrisk.
FasterRisk 0.1.10 calls `tostring`, which NumPy has dropped, so replace that by `tobytes` in its files.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

import rulec
from benchmarks.risk import HARD_TABLES, TABLES, cart, large_model, measures, risk_table, splits
from benchmarks.support import arguments, load, one_hot, peak_megabytes, print_table

SIZES = (8, 12, 18, None)
REGRESSIONS = ("abalone", "auto-mpg", "california-housing", "seoul-bike")
Learner = Callable[[pd.DataFrame, pd.Series, pd.DataFrame], tuple[np.ndarray, float]]


def conditions(program: rulec.Program) -> int:
    return sum(rule.length for rule in program.rules)


def card(X: pd.DataFrame, y: pd.Series, **options: object) -> rulec.Program:
    return rulec.learn(X, y, method="points", **options)


def by_rulec(**options: object) -> Learner:
    def learner(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> tuple[np.ndarray, float]:
        program = rulec.learn(X, y, **options)
        return program.predict_proba(X_test)[:, 1], conditions(program)

    return learner


def fasterrisk(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> tuple[np.ndarray, float]:
    """8 terms, from the 60 tests that boosted stumps value most."""
    from fasterrisk.fasterrisk import RiskScoreOptimizer

    train, test = (part.fillna(X.median(numeric_only=True)).to_numpy(float) for part in one_hot(X, X_test))
    gains: dict[tuple[int, float], float] = {}
    for (stump,) in GradientBoostingClassifier(n_estimators=300, max_depth=1, random_state=0).fit(train, y).estimators_:
        key = stump.tree_.feature[0], stump.tree_.threshold[0]
        gains[key] = gains.get(key, 0) + stump.tree_.compute_feature_importances(normalize=False).sum()
    tests = sorted(gains, key=lambda key: -gains[key])[:60]
    train, test = (np.column_stack([part[:, at] <= cut for at, cut in tests]).astype(float) for part in (train, test))
    optimizer = RiskScoreOptimizer(train, 2.0 * y.to_numpy() - 1, k=8, parent_size=5, select_top_m=10, maxAttempts=10)
    optimizer.optimize()
    multiplier, constant, points = optimizer.get_models(0)
    return 1 / (1 + np.exp(-(constant + test @ points) / multiplier)), np.count_nonzero(points)


def optbinning(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> tuple[np.ndarray, float]:
    """The 8 columns of most information. A column of n bins counts as n - 1 conditions."""
    from optbinning import BinningProcess, Scorecard

    X, X_test = (part.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object)) for part in (X, X_test))
    process = BinningProcess(list(X), selection_criteria={"iv": {"strategy": "highest", "top": min(8, X.shape[1])}})
    scorecard = Scorecard(process, LogisticRegression()).fit(X, y)
    used = scorecard.table("detailed").query("Count > 0")
    return scorecard.predict_proba(X_test)[:, 1], len(used) - used["Variable"].nunique()


def explainable_boosting(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> tuple[np.ndarray, float]:
    """With 4 bags in place of 14, for time. A term of n cells counts as n - 1 conditions."""
    from interpret.glassbox import ExplainableBoostingClassifier

    X, X_test = (part.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object)) for part in (X, X_test))
    model = ExplainableBoostingClassifier(outer_bags=4, n_jobs=1).fit(X, y)
    return model.predict_proba(X_test)[:, 1], sum(np.count_nonzero(cells) - 1 for cells in model.bin_weights_)


def ranking(folder: Path, tables: tuple[str, ...], peers: bool) -> None:
    learners: dict[str, Learner] = {
        "CART, 9 leaves": lambda *split: (cart(*split), np.nan),
        **({"FasterRisk, 8 terms": fasterrisk, "optbinning, 8 columns": optbinning} if peers else {}),
        **{f"Card, {size or 'its own size'}": by_rulec(method="points", max_total_conditions=size) for size in SIZES},
        **({"Explainable boosting": explainable_boosting} if peers else {}),
        "LightGBM": lambda *split: (large_model(*split), np.nan),
    }
    records = []
    for table in tables:
        for X, X_test, y, y_test in splits(*risk_table(folder, table)):
            for name, learner in learners.items():
                risk, size = learner(X, y, X_test)
                records.append({"table": table, "learner": name, "size": size, **measures(y_test, risk, risk > 0.5)})
    frame = pd.DataFrame(records)
    means = frame.drop(columns="table").groupby("learner", sort=False).mean()
    means["gap"] = (means["auc"] - means["auc"].iloc[0]) / (means["auc"].iloc[-1] - means["auc"].iloc[0])
    styles = {"size": ".0f", "auc": ".3f", "gap": ".2f", "log loss": ".3f", "accuracy": ".3f", "overstated": ".3f"}
    print_table(
        ["Learner", "Conditions", "AUC", "Gap closed", "Log loss", "Accuracy", "Overstated"],
        [
            [name, *(format(row[key], style).replace("nan", "") for key, style in styles.items())]
            for name, row in means.iterrows()
        ],
    )
    by_table = frame.pivot_table("auc", "learner", "table", sort=False)
    print_table(["AUC", *by_table], [[name, *(f"{auc:.3f}" for auc in row)] for name, row in by_table.iterrows()])


def retraining(folder: Path) -> None:
    """Cards of 12 conditions, on two samples of a table that share half their rows."""
    rows = {}
    for table in TABLES:
        records = []
        for X, X_test, y, y_test in splits(*risk_table(folder, table)):
            size = len(y) * 2 // 3
            first = card(X[:size], y[:size], max_total_conditions=12)
            later = [card(X[-size:], y[-size:], max_total_conditions=12), card(X[-size:], y[-size:], start_from=first)]
            changed = [np.mean(one.predict(X_test) != first.predict(X_test)) for one in later]
            records.append(changed + [roc_auc_score(y_test, one.predict_proba(X_test)[:, 1]) for one in later])
        rows[table] = np.mean(records, axis=0)
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print_table(
        ["Table", "Changed, afresh", "Changed, started from", "AUC, afresh", "AUC, started from"],
        [[name, *map(format, row, (".1%", ".1%", ".3f", ".3f"))] for name, row in rows.items()],
    )


def regression(folder: Path) -> None:
    rows = []
    for table in REGRESSIONS:
        scores = []
        for seed in range(3):
            X, X_test, y, y_test = train_test_split(*load(folder, table), test_size=0.3, random_state=seed)
            train, test = (part.to_numpy() for part in one_hot(X, X_test))
            trees = [DecisionTreeRegressor(max_leaf_nodes=n, min_samples_leaf=0.01, random_state=0) for n in (13, 19)]
            boosting = LGBMRegressor(n_estimators=300, learning_rate=0.05, num_leaves=15, verbose=-1, n_jobs=1)
            answers = [model.fit(train, y).predict(test) for model in (*trees, boosting)]
            answers += [card(X, y, max_total_conditions=size).predict(X_test) for size in (12, 18)]
            scores.append([r2_score(y_test, given) for given in answers])
        rows.append([table, *(f"{score:.3f}" for score in np.mean(scores, axis=0)[[0, 3, 1, 4, 2]])])
    print_table(["R squared", "CART, 12 splits", "Card, 12", "CART, 18 splits", "Card, 18", "LightGBM"], rows)


def speed(folder: Path) -> None:
    X, y = load(folder, "adult-train")
    rows = []
    for method in ("refine", "points"):
        rulec.learn(X[:500], y[:500], method=method)  # loads the kernels
        wall, cpu = time.perf_counter(), time.process_time()
        size = conditions(rulec.learn(X, y, method=method))
        rows.append([method, size, f"{time.perf_counter() - wall:.1f}", f"{time.process_time() - cpu:.1f}"])
    print_table(["All of adult", "Conditions", "Seconds", "CPU seconds"], rows)


def memory(folder: Path) -> None:
    """A million rows of adult, with their numbers jittered so that they are all different."""
    X, y = load(folder, "adult-train")
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(y), size=1_000_000)
    X, y = X.iloc[drawn].reset_index(drop=True), y.iloc[drawn].reset_index(drop=True)
    for name in X.select_dtypes("number"):
        X[name] = X[name] * rng.uniform(0.99, 1.01, len(y))
    start = time.process_time()
    size = conditions(card(X, y))
    row = [f"{len(y):,}", size, f"{time.process_time() - start:.0f}", f"{peak_megabytes():,.0f}"]
    print_table(["Rows", "Conditions", "CPU seconds", "Peak MB, with the table"], [row])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("part", choices=["ranking", "hard", "retraining", "regression", "speed", "memory"])
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out FasterRisk, optbinning and explainable boosting"
    )
    given = parser.parse_args()
    if given.part in ("ranking", "hard"):
        ranking(given.data, TABLES if given.part == "ranking" else HARD_TABLES, not given.no_peers)
    else:
        {"retraining": retraining, "regression": regression, "speed": speed, "memory": memory}[given.part](given.data)


if __name__ == "__main__":
    main()
