"""The methods. A method is a folder with an `options` module, which loads no numerical library, and a `method`
module with `learn(task, options) -> Learned`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulec.base.names import suggestion
from rulec.base.options import require_choice
from rulec.learners.hill_climb.options import HillClimbOptions
from rulec.learners.merge.options import MergeOptions
from rulec.learners.points.options import PointsOptions
from rulec.learners.refine.options import RefineOptions
from rulec.learners.stel.options import StelOptions
from rulec.learners.te2rules.options import Te2RulesOptions
from rulec.learners.tree.options import TreeOptions
from rulec_runtime.errors import RulecError

if TYPE_CHECKING:
    from rulec.learners.task import Learned, Task


@dataclass(frozen=True)
class Method:
    name: str
    options: type
    module: str
    regression: bool = True
    weights: bool = False
    needs_trees: bool = True
    reads_codes: bool = False  # or else it gets a column's special codes apart from its amounts
    takes_value: bool = False

    def by_current_names(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """For te2rules, `min_precision` is the released name of `rule_precision`."""
        known = {option.name for option in fields(self.options)}
        former = {"min_precision": "rule_precision"} if "rule_precision" in known else {}
        return {former.get(name, name): value for name, value in given.items()}

    def configure(self, given: Mapping[str, Any]) -> Any:
        known, given = [option.name for option in fields(self.options)], self.by_current_names(given)
        for name in given:
            if name not in known:
                advice = suggestion(name, known) or f"; its options are {', '.join(known)}"
                raise RulecError(f"method {self.name} has no option {name!r}{advice}")
        return self.options(**given)

    def learn(self, task: "Task", options: Any) -> "Learned":
        if not task.target.classes and not self.regression:
            raise RulecError(f"method {self.name} needs classes, but target {task.target.name!r} is a number")
        if task.weights is not None and not self.weights:
            able = ", ".join(method.name for method in METHODS.values() if method.weights)
            raise RulecError(f"method {self.name} takes no case weights; these do: {able}")
        if task.value is not None and not self.takes_value:
            able = ", ".join(method.name for method in METHODS.values() if method.takes_value)
            raise RulecError(f"method {self.name} takes no value; these do: {able}")
        from rulec.learners.recoding import learn_from_raw

        mines_trees = self.needs_trees and self.name != DEFAULT_METHOD
        learned = learn_from_raw(import_module(self.module).learn, task, options, self.reads_codes, mines_trees)
        if self.needs_trees and task.model and not task.trees:
            notes = (*learned.program.notes, task.stand_in_note)
            return replace(learned, program=replace(learned.program, notes=notes))
        return learned


METHODS = {
    method.name: method
    for method in [
        Method("stel", StelOptions, "rulec.learners.stel.method"),
        Method("te2rules", Te2RulesOptions, "rulec.learners.te2rules.method", regression=False),
        Method("hill-climb", HillClimbOptions, "rulec.learners.hill_climb.method", regression=False),
        Method("merge", MergeOptions, "rulec.learners.merge.method", regression=False, needs_trees=False),
        Method(
            "tree",
            TreeOptions,
            "rulec.learners.tree.method",
            regression=False,
            weights=True,
            needs_trees=False,
            reads_codes=True,
        ),
        Method("refine", RefineOptions, "rulec.learners.refine.method", weights=True, takes_value=True),
        Method(
            "points", PointsOptions, "rulec.learners.points.method", weights=True, needs_trees=False, reads_codes=True
        ),
    ]
}
DEFAULT_METHOD = "refine"


def find_method(name: str) -> Method:
    require_choice("method", name, METHODS)
    return METHODS[name]
