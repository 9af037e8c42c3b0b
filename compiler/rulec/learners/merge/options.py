"""The options of `--method merge`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from rulec.base.options import option, require_between, require_choice, require_count
from rulec_runtime.errors import RulecError

MAX_PARTITIONS = 10_000
SCOPE_LIMIT = 0.6
SCOPE_HELP = "Like rules take the wider of two thresholds that differ by at most this share of the lower; 0 is off."


@dataclass(frozen=True)
class MergeOptions:
    partitions: int = option(4, "Learn on this many disjoint parts of a table.")
    part_method: str = option("tree", "The method that learns on each part; a tree is grown as C4.5 does.")
    part_options: Mapping[str, Any] = field(default_factory=dict)
    pruning: bool = option(True, "Prune each part's tree pessimistically, and drop merged rules that gain little.")
    scope_limit: float = option(SCOPE_LIMIT, SCOPE_HELP)
    combine: str = option("resolve", "'resolve' the conflicts, or keep the rules that are 'satisfactory' on all parts.")
    min_certainty: float = option(0.7, "The certainty factor that makes a rule satisfactory.")

    def __post_init__(self) -> None:
        require_between("partitions", self.partitions, 1, MAX_PARTITIONS)
        require_count("partitions", self.partitions)
        require_scope_limit(self.scope_limit)
        require_choice("combine", self.combine, ("resolve", "satisfactory"))
        require_between("min_certainty", self.min_certainty, 0, 1)
        if not isinstance(self.part_options, Mapping):
            raise RulecError(f"part_options must map options of the part method to values; got {self.part_options!r}")


def require_scope_limit(limit: float) -> None:
    require_between("scope_limit", limit, 0, math.inf)


def with_part_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Flags that are not merge's own are meant for the method that learns on each part."""
    names = {known.name for known in fields(MergeOptions)}
    options = {name: value for name, value in given.items() if name in names}
    if others := {name: value for name, value in given.items() if name not in names}:
        options["part_options"] = {**given.get("part_options", {}), **others}
    return options
