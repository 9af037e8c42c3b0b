from pathlib import Path

import pandas as pd
import pytest

LOANS = Path(__file__).parent.parent.parent / "examples" / "loans.csv"


@pytest.fixture(scope="session")
def all_loans():
    frame = pd.read_csv(LOANS)
    return frame.drop(columns="outcome"), frame["outcome"]


@pytest.fixture(scope="session")
def loans(all_loans):
    return tuple(part[:1500] for part in all_loans)


@pytest.fixture(scope="session")
def new_loans(all_loans):
    return tuple(part[2500:] for part in all_loans)
