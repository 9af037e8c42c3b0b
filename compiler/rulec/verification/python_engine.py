"""Runs generated Python in this interpreter."""

import platform
from collections.abc import Sequence
from typing import Any

from rulec.verification.jobs import CodeFailed, Job, Outputs, by_output
from rulec_runtime.cards import REASONS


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
    for answer in explained:
        answer["probabilities"] = answer["probabilities"] and [answer["probabilities"][label] for label in classes]
    return by_output(explained) | {
        "prediction/predict": [module["predict"](row) for row in job.rows],
        "prediction/batch": module["predict_batch"](columns or {"row": list(job.rows)}).tolist(),
        **(_contributions(list(map(module["contributions"], job.rows[:: job.stride]))) if job.stride else {}),
    }


def _contributions(answers: Sequence[dict[str, Any]]) -> Outputs:
    found: Outputs = {f"contributions.{part}": [] for part in ("columns", "base", "values", "reasons")}
    for answer in answers:
        has_classes = isinstance(answer["base"], dict)
        by_score = list(answer["contributions"].values()) if has_classes else [answer["contributions"]]
        found["contributions.columns"] = list(by_score[0])
        found["contributions.base"] = list(answer["base"].values()) if has_classes else [answer["base"]]
        found["contributions.values"] += [value for values in by_score for value in values.values()]
        if "reasons" in answer:
            found["contributions.reasons"] += answer["reasons"] + [None] * (REASONS - len(answer["reasons"]))
    return found
