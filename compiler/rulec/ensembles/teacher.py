"""The model that rules learn from: trees that were read exactly, or anything else that predicts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from rulec.ensembles.black_box import BlackBox
from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.recoded import Recoded
from rulec.ensembles.smooth import SmoothTeacher
from rulec_runtime.ir import Target

Teacher = Ensemble | BlackBox | SmoothTeacher | Recoded
"""Each has a `name`, `features`, `levels` and a `target`, and gives `predict(table)` and `probabilities(table)`.

The table has the teacher's features, and levels that start with its levels. Only an `Ensemble` has trees.
"""


@dataclass(frozen=True)
class Hints:
    """What the user has said, for a model that does not say it itself. `target` is read only if it is needed."""

    task: str | None = None
    categorical: Collection[str] = ()
    target: Callable[[], Target | None] = lambda: None
