"""Runs generated Python in this interpreter."""

import platform
from collections.abc import Sequence
from typing import Any

from rulec.verification.jobs import CodeFailed, Job, Outputs, numbered
from rulec_runtime.cards import REASONS

_CARD_OUTPUTS = ["points", *(f"reason_{place + 1}" for place in range(REASONS))]


class PythonEngine:
    version = f"Python {platform.python_version()}"
    holds_infinity = True

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        try:
            return list(map(_run, jobs))
        except Exception as error:  # whatever the code under test raises is a finding
            raise CodeFailed(f"{type(error).__name__}: {error}") from error


def _run(job: Job) -> Outputs:
    module: dict[str, Any] = {"__name__": "generated"}
    exec(compile(job.source, "<generated>", "exec"), module)
    explained = [module["explain"](row) for row in job.rows]
    columns = {feature.name: [row[feature.name] for row in job.rows] for feature in job.program.inputs}
    classes = job.program.target.classes
    shares = [[own["probabilities"][label] for label in classes] if own["probabilities"] else None for own in explained]
    return {
        "prediction": [module["predict"](row) for row in job.rows],
        "prediction/explain": [own["prediction"] for own in explained],
        "prediction/batch": module["predict_batch"](columns or {"row": list(job.rows)}).tolist(),
        "rule_id": [own["rule_id"] for own in explained],
        "reason": [own["reason"] for own in explained],
        **numbered("probability", shares),
        **numbered("score", [own.get("scores") for own in explained]),
        **{name: [own.get(name) for own in explained] for name in _CARD_OUTPUTS if job.program.card},
    }
