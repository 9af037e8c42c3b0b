"""The options of `--method tree`, and of growing a tree with an expert."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from rulec.base.options import option, require_between, require_choice, require_count
from rulec_runtime.errors import RulecError

ONE_PARAMETER = ("renyi", "tsallis")
TWO_PARAMETERS = ("sharma-mittal", "sharma-taneja", "kapur")
AUC_CRITERIA = ("auc-local", "auc-semi-global", "auc-global")
CRITERIA = ("shannon", *ONE_PARAMETER, *TWO_PARAMETERS, *AUC_CRITERIA, "c45")
AUC_WEIGHTINGS = ("none", "size", "cost")
CLASS_THRESHOLDS = ("equal", "theoretical", "tuned")
OVERFIT_MODES = ("none", "leafcut", "avoid", "prune")
ASK_MODES = ("always", "close", "classes")
OFFERS = ("per-attribute", "overall")

DEFAULT_LEAF_SIZE = 5
MAX_TOP_SPLITS = 20


@dataclass(frozen=True)
class TreeOptions:
    criterion: str = option("shannon", f"How splits are ranked: {', '.join(CRITERIA)}.")
    max_depth: int | None = option(5, "Grow the tree at most this many tests deep.")
    min_samples_leaf: float | None = option(
        None, f"At least this many rows in a leaf or, below 1, this share of them (default: {DEFAULT_LEAF_SIZE})."
    )
    entropy_order: float = option(2.0, "The first parameter of a generalised entropy (q, or alpha).")
    entropy_degree: float = option(3.0, "The second parameter of sharma-mittal (r), sharma-taneja and kapur (beta).")
    auc_weighting: str = option("none", "How an AUC criterion weighs the pairs of classes: none, size or cost.")
    costs: Any = option(None, "A CSV file of costs: a row per true class, a column per predicted class.", typed_as=Path)
    class_thresholds: str | None = option(
        None, "How a node gets its class: equal (the default without costs), theoretical (with costs) or tuned."
    )
    cp: float = option(0.0, "A split must remove more than this share of the root's errors; 0 turns the test off.")
    overfit: str = option("leafcut", f"How the tree is kept small: {', '.join(OVERFIT_MODES)}.")
    prune_confidence: float = option(0.25, "The confidence of --overfit prune; a smaller one prunes more.")

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        require_count("max_depth", self.max_depth)
        self._check_leaf_size()
        require_choice("auc_weighting", self.auc_weighting, AUC_WEIGHTINGS)
        require_between("cp", self.cp, 0, 1)
        require_choice("overfit", self.overfit, OVERFIT_MODES)
        if not (_is_number(self.prune_confidence) and 0 < self.prune_confidence <= 0.5):
            raise RulecError(f"prune_confidence must be above 0 and at most 0.5; got {self.prune_confidence!r}")
        self._check_entropy()
        self._check_need_of_costs()

    def _check_leaf_size(self) -> None:
        if (least := self.min_samples_leaf) is None:
            return
        if isinstance(least, bool) or not _is_number(least) or least <= 0 or (least > 1 and least % 1):
            raise RulecError(f"min_samples_leaf must be a whole number of rows, or a share below 1; got {least!r}")
        if least >= 1:  # a flag gives 10 as 10.0
            object.__setattr__(self, "min_samples_leaf", int(least))

    def _check_entropy(self) -> None:
        name = self.criterion
        order = self.entropy_order
        degree = self.entropy_degree
        if not (_is_number(order) and order > 0):
            raise RulecError(f"entropy_order must be a finite number above 0; got {order!r}")
        if not _is_number(degree):
            raise RulecError(f"entropy_degree must be a finite number; got {degree!r}")
        if name in ("sharma-taneja", "kapur") and degree <= 0:
            raise RulecError(f"entropy_degree must be above 0 for {name}; got {degree!r}")
        if name == "kapur" and order + degree <= 1:
            raise RulecError(f"entropy_order + entropy_degree must be above 1 for kapur; got {order!r} + {degree!r}")

    def _check_need_of_costs(self) -> None:
        if self.class_thresholds is not None:
            require_choice("class_thresholds", self.class_thresholds, CLASS_THRESHOLDS)
        if self.costs is None and self.class_thresholds not in (None, "equal"):
            raise RulecError(f"{self.class_thresholds} class_thresholds need costs; give a cost matrix, or use equal")
        if self.costs is None and self.auc_weighting == "cost":
            raise RulecError("auc_weighting 'cost' needs costs; give a cost matrix, or use none or size")


@dataclass(frozen=True)
class Questions:
    """When the expert is asked, and what is offered."""

    ask: str = option("always", "When to ask: always, close (see --ask-gap) or classes (see --ask-classes).")
    ask_gap: float = option(0.2, "With close: ask if a child's two largest class shares differ by at most this.")
    ask_classes: Any = option(
        (),
        "With classes, as CLASS=SHARE: ask if a node holds more than that share of the class. Repeatable.",
        typed_as=tuple[str, ...],
    )
    top_splits: int = option(3, "Offer this many splits.")
    offer: str = option("per-attribute", "Offer each attribute's best split (per-attribute), or the best overall.")
    min_offer_share: float = option(
        0.1, "Offer first the splits in which each side takes more than this share of some class in the node."
    )
    max_offer_categories: int | None = option(10, "Offer first the splits that list at most this many categories.")

    def __post_init__(self) -> None:
        require_choice("ask", self.ask, ASK_MODES)
        require_between("ask_gap", self.ask_gap, 0, 1)
        require_choice("offer", self.offer, OFFERS)
        require_between("top_splits", self.top_splits, 2, MAX_TOP_SPLITS)
        require_count("top_splits", self.top_splits)
        require_between("min_offer_share", self.min_offer_share, 0, 0.5)
        require_count("max_offer_categories", self.max_offer_categories)
        object.__setattr__(self, "ask_classes", _class_shares(self.ask_classes))
        if self.ask == "classes" and not self.ask_classes:
            raise RulecError("ask 'classes' needs ask_classes: at least one class, with a share from 0 to 1")
        if self.ask != "classes" and self.ask_classes:
            raise RulecError(f"ask_classes has no effect while ask is {self.ask!r}; set ask to 'classes'")

    @property
    def when(self) -> tuple[Any, ...]:
        """What decides whether a node is asked about."""
        return self.ask, self.ask_gap, self.ask_classes


def _class_shares(given: Any) -> dict[Any, float]:
    """From a mapping, or from texts as they are typed on the command line."""
    try:
        pairs = given.items() if isinstance(given, Mapping) else (entry.rsplit("=", 1) for entry in given)
        shares = {label: float(share) for label, share in pairs}
    except (AttributeError, TypeError, ValueError):
        raise RulecError(f"ask_classes gives a share for each class, as CLASS=0.1; got {given!r}") from None
    for label, share in shares.items():
        require_between(f"the share of class {label!r} in ask_classes", share, 0, 1)
    return shares


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
