"""Lists that catch rare events, beside LightGBM: the recall within 1% of the rows, on later rows.

The payments are synthetic. About 0.3% are fraud, and there are thousands of merchants, some of which open late.
"""

import time
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.preprocessing import TargetEncoder

import rulec
from benchmarks.support import arguments, print_table

RATE, BUDGET, MERCHANTS, TOWNS = 0.003, 0.01, 5000, 1000
# How much the log odds owe to a few bad merchants, to sharp patterns, and to many mild causes.
KINDS = {
    "merchants": (6.0, 0.0, 0.6),
    "patterns": (0.0, 1.0, 0.6),
    "mild causes": (0.0, 0.0, 1.5),
    "all": (5.0, 0.8, 1.0),
}


def payments(kind: str, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """In the order of time. Amounts creep up, and a tenth of the merchants open along the way."""
    rng, day = np.random.default_rng(seed), np.linspace(0, 1, rows)
    sizes = np.arange(1, MERCHANTS + 1) ** -0.7
    opens = np.where(rng.random(MERCHANTS) < 0.1, rng.random(MERCHANTS), 0)
    merchant = rng.choice(MERCHANTS, rows, p=sizes / sizes.sum())
    merchant = np.where(opens[merchant] <= day, merchant, rng.choice(np.flatnonzero(opens == 0), rows))
    X = pd.DataFrame(
        {
            "merchant": [f"m{number}" for number in merchant],
            "town": [f"t{number}" for number in rng.integers(TOWNS, size=rows)],
            "channel": rng.choice(["shop", "web", "phone"], rows, p=[0.6, 0.35, 0.05]),
            "amount": rng.lognormal(3.5 + 0.1 * day, 1.1).round(2),
            "hour": rng.integers(24, size=rows),
            "recent": rng.poisson(0.6, rows),
            "card_days": rng.exponential(700, rows).round(),
            "distance": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(2, 1.3, rows).round(1)),
            "abroad": rng.random(rows) < 0.06,
        }
    )
    is_bad = np.isin(merchant, rng.choice(np.arange(100, 2000), 20, replace=False))
    patterns = (
        5.0 * ((X["hour"] < 5) & (X["channel"] == "web") & (X["amount"] > 250))
        + 5.5 * ((X["recent"] >= 3) & (X["card_days"] < 60))
        + 4.5 * (X["abroad"] & (X["distance"] > 80))
    )
    mild = 0.6 * np.log(X["amount"]) + 0.7 * X["recent"] + 1.2 * X["abroad"] - 0.4 * np.log1p(X["card_days"])
    mild += 0.8 * (X["channel"] != "shop") + rng.normal(0, 0.4, MERCHANTS)[merchant]
    score = np.column_stack([is_bad, patterns, mild]) @ KINDS[kind]
    base = brentq(lambda base: expit(base + score).mean() - RATE, -30, 0)
    return X, (rng.random(rows) < expit(base + score)).astype(int)


def boosted_risks(X: pd.DataFrame, y: np.ndarray, later: pd.DataFrame) -> list[np.ndarray]:
    """With its own handling of categories, and with target encoding. Both are regularised, as a rare class needs."""
    model = LGBMClassifier(
        n_estimators=200, learning_rate=0.04, num_leaves=12, reg_lambda=10, max_delta_step=2, n_jobs=1, verbose=-1
    )
    text = ["merchant", "town", "channel"]
    types = {name: pd.CategoricalDtype(X[name].unique()) for name in text}
    encoder = TargetEncoder(smooth=20.0, target_type="binary")
    encoded = np.hstack([encoder.fit_transform(X[text], y), X.drop(columns=text).astype(float)])
    encoded_later = np.hstack([encoder.transform(later[text]), later.drop(columns=text).astype(float)])
    versions = [(X.astype(types), later.astype(types)), (encoded, encoded_later)]
    return [model.fit(known, y).predict_proba(new)[:, 1] for known, new in versions]


def measure(kind: str, rows: int, seed: int) -> dict[str, float]:
    """Half of the rows are learned from. LightGBM flags exactly 1% of the later half, and its better version counts."""
    X, y = payments(kind, 2 * rows, seed)
    X, y, later, truth = X[:rows], y[:rows], X[rows:], y[rows:]
    np.random.seed(seed)  # for the folds of the encoder
    risks, amounts, found = boosted_risks(X, y, later), later["amount"].to_numpy(), {}
    for name, value, options in (("recall", 1, {}), ("value", amounts, {"value": "amount"})):
        start = time.process_time()
        program = rulec.learn(X, y, max_rules=10, max_flagged=BUDGET, **options)
        found["seconds"] = time.process_time() - start
        flagged, lost = program.predict(later) == 1, truth * value
        tops = (np.argsort(-risk * value)[: int(BUDGET * rows)] for risk in risks)
        found[name], found[f"boosted {name}"] = (
            lost[flagged].sum() / lost.sum(),
            max(lost[top].sum() for top in tops) / lost.sum(),
        )
        found[f"{name} flagged"] = flagged.mean()
    return found


def main() -> None:
    parser = arguments(__doc__, data=False)
    parser.add_argument("--rows", type=int, default=150_000, help="to learn from")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    found = pd.DataFrame(
        {kind: pd.DataFrame(measure(kind, given.rows, seed) for seed in given.seeds).mean() for kind in KINDS}
    ).T
    found.loc["mean"] = found.mean()
    for name in ("recall", "value"):
        ours, theirs = found[name], found[f"boosted {name}"]
        rows = [
            [
                kind,
                f"{found.loc[kind, f'{name} flagged']:.2%}",
                *(f"{line[kind]:.2f}" for line in (ours, theirs, ours / theirs)),
            ]
            for kind in found.index
        ]
        print_table(["Fraud comes from", "Flagged", f"Caught ({name})", "By LightGBM", "Ratio"], rows)
    print(f"A list took {found.loc['mean', 'seconds']:.1f} CPU seconds.")


if __name__ == "__main__":
    main()
