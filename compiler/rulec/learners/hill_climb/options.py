"""The options of `--method hill-climb`."""

from dataclasses import dataclass

from rulec.base.options import option, require_between, require_choice, require_count
from rulec.language.limits import MAX_LIST_RULES

_MOST_STEPS = 1_000_000  # over all the restarts


@dataclass(frozen=True)
class HillClimbOptions:
    initial_rules: int = option(50, "Start each climb from this many rules, and end with no more.")
    rule_score: str = option("plain", "plain (RF+HC), or cmpr (RF+HC_CMPR), which favours short rules.")
    max_trees: int = option(500, "Draw on the leaves of this many trees.")
    restarts: int = option(10, "Climb from this many random starts.")
    steps: int = option(500, "Try this many moves in each climb.")
    strict: bool = option(False, "Climb as the paper does: by accuracy alone, and free to outgrow --initial-rules.")
    sweep: bool = option(False, "At the end, drop the rules that training accuracy does not need.")

    def __post_init__(self) -> None:
        for name in ("initial_rules", "max_trees", "restarts"):
            require_count(name, getattr(self, name))
        require_between("initial_rules", self.initial_rules, 1, MAX_LIST_RULES)
        require_count("steps", self.steps, minimum=0)
        require_between("restarts", self.restarts, 1, 1000)
        require_between("steps", self.steps, 0, _MOST_STEPS // self.restarts)
        require_choice("rule_score", self.rule_score, ("plain", "cmpr"))
