"""Writes the files in this folder, each with the library's own raw scores for `rows.csv` beside it.

Run it here, once under each version of a library: `python make.py xgboost`, or `lightgbm`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

np.NaN = np.nan  # XGBoost before 2.1 uses this name, which NumPy 2 dropped

if not Path("rows.csv").exists():
    random = np.random.default_rng(0)
    made = pd.DataFrame({"age": random.integers(18, 80, 120), "term": random.choice([12, 24, 36, 60], 120)})
    made["job"] = random.choice(["cook", "nurse", "pilot", "smith"], 120)
    made["debt"] = np.where(random.random(120) < 0.3, -999, random.integers(0, 50, 120))
    signs = [made.age < 40, made.term.isin([12, 36]), made.job.isin(["cook", "smith"]), ~made.debt.between(0, 30)]
    made.assign(y=(sum(signs) > 2).astype(int)).to_csv("rows.csv", index=False)
X = pd.read_csv("rows.csv")
y, numbers = X.pop("y"), X[["age", "debt"]]


def save_xgboost(name, rows, suffix="json", **settings):
    model = xgboost.XGBClassifier(n_estimators=3, max_depth=3, tree_method="hist", min_child_weight=0, **settings)
    stem = f"xgboost-{xgboost.__version__}-{name}"
    model.fit(rows, y).save_model(f"{stem}.{suffix}")
    np.savetxt(f"{stem}.scores", model.predict(rows, output_margin=True), "%.9g")


if sys.argv[1] == "xgboost":
    import xgboost

    save_xgboost("categories", X.astype({"term": "category", "job": "category"}), enable_categorical=True)
    if xgboost.__version__.startswith("1."):
        save_xgboost("missing", numbers, missing=-999)
        save_xgboost("binary", numbers, "model")
    if xgboost.__version__.startswith("3."):
        save_xgboost("dart", numbers, "ubj", booster="dart", rate_drop=0.9)
else:
    import lightgbm

    settings = {"objective": "binary", "verbose": -1, "min_data": 5, "num_leaves": 4}
    rows, names = np.ascontiguousarray(numbers, float), list(numbers)
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, y.to_numpy(np.float32), feature_name=names), 3)
    booster.save_model(f"lightgbm-{lightgbm.__version__}.txt")
    np.savetxt(f"lightgbm-{lightgbm.__version__}.scores", booster.predict(rows, raw_score=True), "%.17g")
