"""The options of each inTrees stage, and of `--method stel`, which runs them all."""

from dataclasses import dataclass

from rulec.base.options import option, require_between, require_choice, require_count
from rulec_runtime.errors import RulecError

_MOST_LEVELS = 100


def require_levels(levels: int) -> None:
    require_count("the number of levels", levels, minimum=2)
    require_between("the number of levels", levels, 2, _MOST_LEVELS)


@dataclass(frozen=True)
class Extraction:
    max_trees: int | None = option(100, "Extract conditions from this many trees.")
    max_depth: int | None = option(6, "Follow each tree this many tests deep.")
    max_candidates: int | None = option(None, "Use a seeded sample of this many conditions.")

    def __post_init__(self) -> None:
        for name in ("max_trees", "max_depth", "max_candidates"):
            require_count(name, getattr(self, name))


@dataclass(frozen=True)
class Pruning:
    max_decay: float = option(0.05, "Prune a test if the rule's error decays by no more than this.")
    decay: str | None = option(None, "absolute (the default for classes) or relative (for a regression).")

    def __post_init__(self) -> None:
        require_between("max_decay", self.max_decay, 0, float("inf"))
        if self.decay is not None:
            require_choice("decay", self.decay, ("absolute", "relative"))


@dataclass(frozen=True)
class Selection:
    base_coefficient: float = option(0.95, "In selection, lambda 0: the lower, the fewer rules.")
    length_weight: float = option(0.0105, "In selection, gamma: how much a long condition is penalised.")
    importance_weight: float = option(0.0, "In selection, beta: how much an ordinary forest's importance counts.")
    penalize: str = option("score", "In selection, penalise a split's whole 'score' or, more mildly, its 'gain'.")
    min_importance: float = option(0.01, "In selection, keep the rules whose importance is above this.")

    def __post_init__(self) -> None:
        for name in ("base_coefficient", "length_weight", "importance_weight", "min_importance"):
            require_between(name, getattr(self, name), 0, 1)
        if not self.base_coefficient:
            raise RulecError("base_coefficient must be above 0")
        require_choice("penalize", self.penalize, ("score", "gain"))


@dataclass(frozen=True)
class Ordering:
    min_frequency: float = option(0.01, "A rule must decide at least this share of the rows.")

    def __post_init__(self) -> None:
        require_between("min_frequency", self.min_frequency, 0, 1)


@dataclass(frozen=True)
class Discretizing:
    discretize: int | None = option(None, "Turn a numeric target into this many classes of equal frequency.")

    def __post_init__(self) -> None:
        if self.discretize is not None:
            require_levels(self.discretize)


@dataclass(frozen=True)
class Interactions:
    min_support: float = option(0.01, "The least share of the rules that hold a pattern and its outcome.")
    min_confidence: float = option(0.5, "Of the rules that hold a pattern, the least share with its outcome.")
    min_length: int = option(1, "The fewest items in a pattern.")
    max_length: int = option(3, "The most items in a pattern.")

    def __post_init__(self) -> None:
        require_between("min_support", self.min_support, 0, 1)
        require_between("min_confidence", self.min_confidence, 0, 1)
        require_count("min_length", self.min_length)
        require_count("max_length", self.max_length, minimum=self.min_length)


@dataclass(frozen=True)
class StelOptions(Discretizing, Ordering, Selection, Pruning, Extraction):
    max_candidates: int | None = option(2000, "Use a seeded sample of this many conditions.")
    prune_on: str = option("training", "Prune by the error on 'training' or 'validation' rows, or on 'none'.")
    select: bool = option(False, "Select rules with a regularised forest before ordering them.")

    def __post_init__(self) -> None:
        for stage in (Extraction, Pruning, Selection, Ordering, Discretizing):
            stage.__post_init__(self)
        require_choice("prune_on", self.prune_on, ("training", "validation", "none"))
