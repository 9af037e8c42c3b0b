"""Rule lists as risk models, beside small trees and a large boosted model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.support import load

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
