"""A teacher for tables that are coded in another way than those it was fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rulec.tables.table import Levels, Table
from rulec_runtime.ir import Feature, Target

if TYPE_CHECKING:
    from rulec.ensembles.teacher import Teacher


@dataclass(frozen=True, eq=False)
class Recoded:
    name: str
    features: tuple[Feature, ...]
    levels: Levels
    target: Target
    teacher: "Teacher"
    recode: Callable[[Table], Table]

    @classmethod
    def of(cls, teacher: "Teacher", like: Table, recode: Callable[[Table], Table]) -> "Recoded":
        """`recode` turns a table `like` this one into one for the teacher."""
        return cls(teacher.name, like.features, like.levels, teacher.target, teacher, recode)

    @property
    def has_probabilities(self) -> bool:
        return self.teacher.has_probabilities

    def predict(self, table: Table) -> NDArray[Any]:
        return self.teacher.predict(self.recode(table))

    def probabilities(self, table: Table) -> NDArray[np.float64] | None:
        return self.teacher.probabilities(self.recode(table))
