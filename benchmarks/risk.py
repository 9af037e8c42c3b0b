"""Rule lists as risk models, beside small trees and a large boosted model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.tree import DecisionTreeClassifier

from benchmarks.support import load, one_hot

TABLES = ("german", "pima", "heart", "compas-train", "bank-train", "adult-train")
HARD_TABLES = ("bank-early", "sick-untested", "wine-best", "haberman")  # a rare class, a weak signal, or both
MOST_ROWS = 8000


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
    """ "Overstated" is the mean stated probability of the predicted class, less the accuracy."""
    accuracy = float(np.mean(flagged == y))
    return {
        "accuracy": accuracy,
        "auc": roc_auc_score(y, risk),
        "log loss": log_loss(y, np.clip(risk, 1e-4, 1 - 1e-4)),
        "overstated": float(np.where(flagged, risk, 1 - risk).mean()) - accuracy,
    }


def cart(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> np.ndarray:
    """The risks of a tree of 9 leaves, whose least leaf size is tuned."""
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=9, random_state=0)
    return _tuned_risks(tree, {"min_samples_leaf": [0.01, 0.02, 0.05, 0.1]}, X, y, X_test)


def large_model(X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame) -> np.ndarray:
    """The risks of LightGBM, whose size is tuned."""
    model = LGBMClassifier(learning_rate=0.04, colsample_bytree=0.5, min_child_samples=10, n_jobs=1, verbose=-1)
    return _tuned_risks(model, {"num_leaves": [4, 12], "n_estimators": [100, 250]}, X, y, X_test)


def _tuned_risks(model, grid, X, y, X_test):
    encoded, encoded_test = (frame.to_numpy() for frame in one_hot(X, X_test))
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=StratifiedKFold(3, shuffle=True, random_state=0))
    return search.fit(encoded, y).predict_proba(encoded_test)[:, 1]
