"""Hold what was read against the model's own answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.fitted import Outputs
from rulec.tables.frames import table_of
from rulec_runtime.batch import evaluate, outcome_array
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Link, Program
from rulec_runtime.scores import class_codes, linked, probabilities_of

# Only what passes through a link has a tolerance: libraries have their own exp, some of them in single precision.
_LINK_TOLERANCE = 1e-5
_PROBABILITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Evidence:
    """Witness rows, by feature name, and what the model itself says of them."""

    ensemble: Ensemble
    rows: dict[str, NDArray[Any]]
    expected: Outputs

    def confirm_ensemble(self) -> None:
        table = table_of(self.rows, self.ensemble.features, len(self.expected.predictions)).with_levels(
            self.ensemble.levels
        )
        self._confirm(self.ensemble.scores(table))

    def confirm_program(self, program: Program) -> None:
        answers = evaluate(program, self.rows)
        if answers.scores is not None:
            self._confirm(answers.scores)
        else:  # the leaves of a single tree are its scores
            self._confirm(answers.predictions[:, None] if answers.probabilities is None else answers.probabilities)

    def _confirm(self, scores: NDArray[np.float64]) -> None:
        total, classes, expected = self.ensemble.total, self.ensemble.target.classes, self.expected
        if expected.scores is not None:
            self._require("raw score", (scores == expected.scores.reshape(scores.shape)).all(axis=1))
        if not classes:
            tolerance = 0 if total.link is Link.IDENTITY else _LINK_TOLERANCE
            close = np.isclose(linked(total, scores)[:, 0], expected.predictions, rtol=tolerance, atol=tolerance**6)
            self._require("prediction", close)
            return
        codes = class_codes(total, scores)
        same = outcome_array(classes)[codes] == expected.predictions.ravel()
        if expected.probabilities is not None:
            shares = expected.probabilities
            close = np.isclose(probabilities_of(total, scores), shares, rtol=0, atol=_PROBABILITY_TOLERANCE)
            self._require("probability", close.all(axis=1))
            if total.cutoff is None:  # the link's rounding can tie two classes whose scores differ
                highest = shares == shares.max(axis=1, keepdims=True)
                same |= highest[np.arange(len(codes)), codes] & (highest.sum(axis=1) > 1)
        self._require("label", same)

    def _require(self, what: str, agrees: NDArray[np.bool_]) -> None:
        if not agrees.all():
            raise RulecError(
                f"this {self.ensemble.name} cannot be read exactly: its own {what} differs from that of its trees on "
                f"{int((~agrees).sum()):,} of {len(agrees):,} test rows, so it predicts in a way that rulec does not "
                "know. To imitate it, learn rules with its predictions as the target"
            )
