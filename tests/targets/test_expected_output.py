"""Generated code is kept in `expected/`, so that a change to it shows in review.

To accept a change, run this file with RULEC_REWRITE=1 and read the difference.
"""

import os
from pathlib import Path

import pytest

import rulec
from rulec.targets.registry import TARGETS

FOLDER = Path(__file__).with_name("expected")
LANGUAGES = ["python", "java", "r", "c", "javascript", "pmml", "postgres", "duckdb", "sqlite"]


@pytest.mark.parametrize(
    ("shape", "target"), [(shape, target) for target in LANGUAGES for shape in TARGETS[target].shapes]
)
def test_generated_code_is_as_reviewed(shape, target):
    source = rulec.compile(FOLDER / f"{shape}.rules", target)
    path = FOLDER / (shape + TARGETS[target].extension)
    if os.environ.get("RULEC_REWRITE"):
        path.write_text(source, encoding="utf-8")
    assert source == path.read_text(encoding="utf-8")
