"""The options of `--method stel`."""

from dataclasses import dataclass

from rulec.base.options import option, require_between, require_count


@dataclass(frozen=True)
class StelOptions:
    max_trees: int = option(100, "Extract conditions from this many trees.")
    max_depth: int = option(6, "Follow each tree this many tests deep.")
    max_candidates: int = option(2000, "Use a seeded sample of this many conditions.")
    max_decay: float = option(0.05, "Prune a test if the rule's error rises by no more than this.")
    min_frequency: float = option(0.01, "A rule must decide at least this share of the rows.")

    def __post_init__(self) -> None:
        for name in ("max_trees", "max_depth", "max_candidates"):
            require_count(name, getattr(self, name))
        require_between("max_decay", self.max_decay, 0, 1)
        require_between("min_frequency", self.min_frequency, 0, 1)
