"""Writes loans.csv: synthetic loan applications. No row is a person, and the effects below are made up."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 5000
rng = np.random.default_rng(2024)


def choice(shares: dict[str, float]) -> np.ndarray:
    return rng.choice(list(shares), ROWS, p=list(shares.values()))


strain = rng.normal(size=ROWS)  # unseen, so that the columns go together as real ones do
age = np.clip(19 + rng.gamma(3.2, 6.5, ROWS), 19, 78).round()
employment = choice({"salaried": 0.62, "self-employed": 0.15, "temporary": 0.15, "public sector": 0.08})
years_in_job = np.minimum(rng.exponential(np.where(employment == "temporary", 1.5, 7)), age - 18).round()
income = (np.exp(rng.normal(7.75 + 0.008 * (age - 40) - 0.12 * strain, 0.38)) / 10).round() * 10
housing = np.where(rng.random(ROWS) < (age - 18) / 55, choice({"mortgage": 0.7, "own": 0.3}), "rent")
purpose = choice({"car": 0.3, "home repair": 0.2, "consolidation": 0.25, "education": 0.1, "business": 0.15})
amount = (np.exp(rng.normal(8.9, 0.6, ROWS)) / 100).round() * 100
debt_ratio = np.clip(rng.normal(0.27 + 0.06 * strain, 0.11), 0, 0.9).round(2)
card_use = np.clip(rng.normal(0.42 + 0.14 * strain, 0.22), 0, 1).round(2)
late_payments = rng.poisson(np.exp(-1.2 + 0.6 * strain))
inquiries = rng.poisson(np.exp(0.1 + 0.3 * strain))
has_no_card = rng.random(ROWS) < np.where(age < 26, 0.25, 0.05)

log_odds = (
    -2.9
    + 5.0 * (debt_ratio - 0.27)
    + np.where(has_no_card, 1.2, 3.5 * np.maximum(card_use - 0.45, 0))
    + 0.65 * np.minimum(late_payments, 3)
    + 0.22 * (inquiries - 1)
    - 0.9 * np.log(income / 2300)
    - 0.45 * np.log1p(years_in_job)
    + 0.55 * np.isin(purpose, ["business", "consolidation"])
    + 0.45 * (housing == "rent")
    + 0.5 * (employment == "temporary")
    + 1.1 * ((employment == "self-employed") & (amount > 10_000))
)
loans = pd.DataFrame(
    {
        "age": age.astype(int),
        "income": income.astype(int),
        "employment": employment,
        "years_in_job": years_in_job.astype(int),
        "housing": housing,
        "purpose": purpose,
        "amount": amount.astype(int),
        "debt_ratio": debt_ratio,
        "card_use": np.where(has_no_card, np.nan, card_use),
        "late_payments": late_payments,
        "inquiries": inquiries,
        "outcome": np.where(rng.random(ROWS) < 1 / (1 + np.exp(-log_odds)), "default", "repaid"),
    }
)
loans.to_csv(Path(__file__).with_name("loans.csv"), index=False, lineterminator="\n")

# The same applicants, as a lender's own table has them.
applied = pd.Timestamp("2022-01-03") + pd.to_timedelta(np.sort(rng.integers(0, 900, ROWS)), "D")
born = applied - pd.to_timedelta(np.round(age * 365.25) + rng.integers(2, 364, ROWS), "D")
bureau_score = np.clip(rng.normal(650 - 12 * strain - 18 * log_odds, 50), 300, 850).round()
bureau_score[rng.random(ROWS) < np.where(log_odds < -3, 0.08, 0.01)] = -9
bureau_score[has_no_card & (rng.random(ROWS) < 0.7)] = -1
periods = ["< 1 year", "1-2 years", "3-5 years", "6-9 years", "10+ years"]
applications = pd.DataFrame(
    {
        "application_id": 100_001 + np.arange(ROWS),
        "applied": applied,
        "born": born.strftime("%d/%m/%Y"),
        "income": loans["income"],
        "debt": (income * (debt_ratio + rng.uniform(0, 0.005, ROWS))).round().astype(int),
        "time_in_job": pd.cut(years_in_job, [-1, 0, 2, 5, 9, 99], labels=periods),
        "bureau_score": bureau_score.astype(int),
        **loans[["housing", "purpose", "amount", "late_payments", "outcome"]],
    }
)
applications.to_csv(Path(__file__).with_name("applications.csv"), index=False, lineterminator="\n")
