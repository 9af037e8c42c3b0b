"""`--method refine` beside plain trees and published figures. Table 9 counts errors, so there it aims at them."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulec
from benchmarks.support import arguments, load, one_hot, peak_megabytes, print_table

IMITATED = ("adult", "bank", "compas")
REGRESSIONS = ("abalone", "auto-mpg", "california-housing")


def boosted(X, y):
    return GradientBoostingClassifier(n_estimators=100, max_depth=5, random_state=0).fit(X, y)


def split(X, y, seed):
    """Two thirds to learn from and one to test on, as in the inTrees paper."""
    test = np.random.default_rng(seed).permutation(len(y)) < len(y) // 3
    return X[~test], y[~test], X[test], y[test]


def conditions(program):
    return sum(rule.length for rule in program.rules)


def with_swapped_cells(X, raw, rows, rng):
    """The real rows, and synthetic ones in which a quarter of the columns come from other rows, as in refine."""
    base = raw.iloc[rng.integers(len(raw), size=rows)].reset_index(drop=True)
    for name in raw:
        swapped = rng.random(rows) < 0.25
        base.loc[swapped, name] = raw[name].to_numpy()[rng.integers(len(raw), size=swapped.sum())]
    return pd.concat([X, one_hot(raw, base)[1]], ignore_index=True)


def imitation(folder: Path, repeats: int = 3) -> None:
    rows, ratios = [], []
    for name in IMITATED:
        raw, y = load(folder, f"{name}-train")
        X, X_test = one_hot(raw, load(folder, f"{name}-test")[0])
        model = boosted(X, y)
        answers, more = model.predict(X_test), with_swapped_cells(X, raw, 40_000, np.random.default_rng(0))
        programs = [rulec.learn(X, model=model, random_state=seed, max_rules=10) for seed in range(repeats)]
        length = round(np.mean([conditions(program) for program in programs]))
        ours = np.mean([program.predict(X_test) == answers for program in programs])
        # Each tree is the better of one fitted with and one without the synthetic rows.
        trees = [
            max(
                DecisionTreeClassifier(max_leaf_nodes=splits + 1, random_state=0)
                .fit(given, model.predict(given))
                .score(X_test, answers)
                for given in (X, more)
            )
            for splits in (10, length)
        ]
        ratios.append([(1 - ours) / (1 - tree) for tree in trees])
        beside = [
            cell for tree, ratio in zip(trees, ratios[-1], strict=True) for cell in (f"{tree:.4f}", f"{ratio:.2f}")
        ]
        rows.append([name, f"{ours:.4f}", length, *beside])
    means = np.exp(np.log(ratios).mean(axis=0))
    rows.append(["geometric mean", "", "", "", f"{means[0]:.2f}", "", f"{means[1]:.2f}"])
    print_table(
        ["Data", "10 rules", "Conditions", "CART, 10 splits", "Ratio", "CART, a split per condition", "Ratio"], rows
    )


def table9(folder: Path, repeats: int = 20) -> None:
    published = pd.read_csv(folder / "published" / "intrees-table9.csv", index_col="name")
    found = pd.DataFrame([_classify(*load(folder, name), repeats) for name in published.index], published.index)
    found["stel"] = published["stel_error"]
    wins = (found["error"] < found["stel"]).sum()
    found.loc["mean"] = found.mean()
    rows = [
        [name, f"{row.error:.3f}", f"{row.stel:.3f}", f"{row.tree:.3f}", f"{row.rules:.1f}", f"{row.conditions:.1f}"]
        for name, row in found.iterrows()
    ]
    print_table(["Data", "Error", "Published STEL", "CART, 13 leaves", "Rules", "Conditions"], rows)
    print(f"Below published STEL on {wins} of {len(published)}; mean error {found.loc['mean', 'error']:.4f}.\n")


def _classify(X, y, repeats):
    results = []
    for seed in range(repeats):
        X_train, y_train, X_test, y_test = split(X, y, seed)
        program = rulec.learn(
            X_train, y_train, task="classification", objective="error", max_rules=12, random_state=seed
        )
        encoded, encoded_test = one_hot(X_train, X_test)
        tree = DecisionTreeClassifier(max_leaf_nodes=13, random_state=0).fit(encoded, y_train)
        errors = ((program.predict(X_test) != y_test).mean(), 1 - tree.score(encoded_test, y_test))
        results.append([*errors, len(program.rules), conditions(program)])
    return dict(zip(["error", "tree", "rules", "conditions"], np.mean(results, axis=0), strict=True))


def regression(folder: Path, repeats: int = 5) -> None:
    rows = []
    for name in REGRESSIONS:
        data, errors = load(folder, name), []
        for seed in range(repeats):
            X, y, X_test, y_test = split(*data, seed)
            encoded, encoded_test = one_hot(X, X_test)
            program = rulec.learn(X, y, task="regression", max_rules=12, random_state=seed)
            tree = DecisionTreeRegressor(max_leaf_nodes=13, random_state=0).fit(encoded, y)
            predictions = (program.predict(X_test), tree.predict(encoded_test))
            errors.append([np.sqrt(((own - y_test) ** 2).mean()) for own in predictions])
        ours, theirs = np.mean(errors, axis=0)
        rows.append([name, f"{ours:.5g}", f"{theirs:.5g}", f"{ours / theirs:.3f}"])
    print_table(["Data", "RMSE, 12 rules", "RMSE, CART of 13 leaves", "Ratio"], rows)


def speed(folder: Path, repeats: int = 1) -> None:
    raw, y = load(folder, "adult-train")
    X, _ = one_hot(raw, raw)
    rulec.learn(raw[:200], y[:200])  # loads the kernels
    models = []
    runs = {
        "Fitting GradientBoosting (100, 5)": lambda: models.append(boosted(X, y)),
        "Imitating it, 10 rules": lambda: rulec.learn(X, model=models[0], max_rules=10),
        "Imitating it, 20 rules": lambda: rulec.learn(X, model=models[0], max_rules=20),
        "Imitating it, size chosen": lambda: rulec.learn(X, model=models[0]),
        "From labels, 12 rules": lambda: rulec.learn(raw, y, max_rules=12),
        "From labels, size chosen": lambda: rulec.learn(raw, y),
    }
    times = {name: min(_timed(run) for _ in range(repeats)) for name, run in runs.items()}
    peer = next(iter(times.values()))[0]
    rows = [[name, f"{wall:.2f}", f"{cpu:.2f}", f"{wall / peer:.2f}"] for name, (wall, cpu) in times.items()]
    print_table(["On adult", "Seconds", "CPU seconds", "Ratio to boosting"], rows)


def memory(folder: Path, repeats: int = 1) -> None:
    """Rows of adult, drawn again and again, with noise in the numbers so that no two are alike."""
    X, y = load(folder, "adult-train")
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(y), size=1_000_000)
    X, y = X.iloc[drawn].reset_index(drop=True), y.iloc[drawn].reset_index(drop=True)
    for column in X.select_dtypes("number"):
        X[column] = X[column] + rng.random(len(X)).round(3)
    before = peak_megabytes()
    wall, _ = min(_timed(lambda: rulec.learn(X, y)) for _ in range(repeats))
    row = [f"{len(X):,} x {X.shape[1]}", f"{wall:.1f}", f"{before:.0f}", f"{peak_megabytes():.0f}"]
    print_table(["Table", "Seconds", "MB before learning", "Peak MB"], [row])


def _timed(run):
    wall, cpu = time.perf_counter(), time.process_time()
    run()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parts = {part.__name__: part for part in (imitation, table9, regression, speed, memory)}
    parser = arguments(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeats", type=int, help="seeds, splits or timings, in place of the part's usual number")
    given = parser.parse_args()
    warnings.simplefilter("ignore", rulec.RulecWarning)
    parts[given.part](given.data, *([given.repeats] if given.repeats else []))


if __name__ == "__main__":
    main()
