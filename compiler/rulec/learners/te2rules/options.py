"""The options of `--method te2rules`."""

import math
from dataclasses import dataclass
from pathlib import Path

from rulec.base.options import option, require_between, require_count
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Label


@dataclass(frozen=True)
class Te2RulesOptions:
    num_stages: int = option(3, "Combine nodes from up to this many trees in a rule.")
    rule_precision: float = option(0.95, "At least this share of a rule's rows must be of its class.")
    min_support: float = option(0, "A rule must cover more rows of its class than this; below 1, a share of them.")
    jaccard_threshold: float = option(0.2, "Combine two rules only if their rows are at most this alike; 1 tries all.")
    positive_class: Label | None = option(None, "The class to explain, if not the minority class.", typed_as=str)
    all_classes: bool = option(False, "Explain every class, in one ordered list.")
    drop_conditions: bool = option(True, "Drop a rule's conditions while its precision holds.")
    max_depth: int | None = option(None, "Follow each tree this many tests deep.")
    max_candidates: int | None = option(None, "Try at most this many combinations in a stage.")
    save_pool: Path | None = option(None, "Also write every accepted rule to this .rules file.")

    def __post_init__(self) -> None:
        for name in ("num_stages", "max_depth", "max_candidates"):
            require_count(name, getattr(self, name))
        require_between("rule_precision", self.rule_precision, 0, 1)
        require_between("min_support", self.min_support, 0, math.inf)
        require_between("jaccard_threshold", self.jaccard_threshold, 0, 1)
        if self.all_classes and self.positive_class is not None:
            raise RulecError("give either positive_class or all_classes, not both")
