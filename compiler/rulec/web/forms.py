"""Between a session's settings and the fields of the page's form."""

import math
import re
from collections.abc import Mapping
from typing import Any

from rulec.base.options import require_between
from rulec.learners.tree.decisions import Settings
from rulec.learners.tree.options import AUC_CRITERIA, ONE_PARAMETER, TWO_PARAMETERS
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Target
from rulec_runtime.text import number_text, plain_text

MAX_GRID_CLASSES = 30  # with more, the costs come from --costs alone

TITLES = {
    "criterion": "Rank by",
    "entropy_order": "Order",
    "entropy_degree": "Degree",
    "auc_weighting": "Weigh pairs of classes",
    "max_depth": "Greatest depth",
    "min_samples_leaf": "Fewest rows in a leaf",
    "cp": "Least improvement (cp)",
    "overfit": "Against overfitting",
    "prune_confidence": "Confidence",
    "max_rules": "Most rules",
    "max_conditions": "Most conditions in a rule",
    "ask": "Ask me",
    "ask_gap": "Close means within",
    "top_splits": "Options to offer",
    "offer": "Offer the best",
    "min_offer_share": "Least share on a side",
    "max_offer_categories": "Most categories in an offer",
    "class_thresholds": "Class thresholds",
}

# A field shows only while one of these choices is made.
_SHOWN_WITH = {
    "entropy_order": ("criterion", (*ONE_PARAMETER, *TWO_PARAMETERS)),
    "entropy_degree": ("criterion", TWO_PARAMETERS),
    "auc_weighting": ("criterion", AUC_CRITERIA),
    "prune_confidence": ("overfit", ("prune",)),
    "ask_gap": ("ask", ("close",)),
}
_CHOICES = ("criterion", "auc_weighting", "class_thresholds", "overfit", "ask", "offer")
_COUNTS = ("max_depth", "max_rules", "max_conditions", "top_splits", "max_offer_categories")
_NUMBERS = (
    "min_samples_leaf",
    "entropy_order",
    "entropy_degree",
    "cp",
    "prune_confidence",
    "ask_gap",
    "min_offer_share",
)


def form_fields(settings: Settings, target: Target) -> dict[str, str]:
    """Those that are in effect. Classes are named by position, in `cost-TRUE-PREDICTED` and `share-CLASS`."""
    named = settings.by_name()
    fields = {name: _text(named[name]) for name in TITLES}
    for position, label in enumerate(target.classes if named["ask_classes"] else ()):
        fields[f"share-{position}"] = _text(named["ask_classes"].get(plain_text(label)))
    if costs := settings.tree.costs:
        fields |= {f"cost-{i}-{j}": _text(cost) for i, row in enumerate(costs) for j, cost in enumerate(row) if i != j}
        return fields | {"use_costs": "on"}
    del fields["class_thresholds"]
    return fields


def read_settings(form: Mapping[str, str], before: Settings, target: Target) -> Settings:
    """What the form does not show stays as it was `before`."""
    named = before.by_name()
    classes = range(len(target.classes))
    hidden = {name for name, (choice, values) in _SHOWN_WITH.items() if form.get(choice) not in values}
    shown = TITLES.keys() & form.keys() - hidden
    named |= {name: form[name] or None for name in _CHOICES if name in shown}
    named |= {name: _number(form[name], name, int) for name in _COUNTS if name in shown}
    named |= {name: _number(form[name], name, float) for name in _NUMBERS if name in shown}
    named["ask_classes"] = _shares(form, target) if named["ask"] == "classes" else {}
    if named["class_thresholds"] == "theoretical" and before.tree.class_thresholds is None:  # two names for the default
        named["class_thresholds"] = None
    if "use_costs" not in form and named["auc_weighting"] == "cost":
        if "auc_weighting" in shown:
            raise RulecError("auc_weighting is by cost, so tick “Some mistakes cost more than others”")
        named["auc_weighting"] = "none"
    if "use_costs" not in form:
        named |= {"costs": None, "class_thresholds": None}
    else:
        named["costs"] = [[0 if i == j else _cost(form, i, j, target) for j in classes] for i in classes]
    return Settings.named(named).resolved(target)


def in_page_words(message: str) -> str:
    """With each option named as its field is. An option whose name is a plain word counts only at the start."""
    names = "|".join(name if "_" in name else f"^{name}" for name in TITLES)
    return re.sub(rf"\b({names})\b", lambda name: f"“{TITLES[name[0]]}”", message).replace("got None", "it is empty")


def _shares(form: Mapping[str, str], target: Target) -> dict[Any, float]:
    shares = {}
    for position, label in enumerate(target.classes):
        name = f"The share of {plain_text(label)}"
        if (share := _number(form.get(f"share-{position}", ""), name, float)) is not None:
            require_between(name, share, 0, 1)
            shares[label] = share
    if not shares:
        raise RulecError("To be asked about chosen classes, give a share for at least one of them")
    return shares


def _cost(form: Mapping[str, str], true: int, said: int, target: Target) -> float:
    name = f"The cost of taking {plain_text(target.classes[true])} for {plain_text(target.classes[said])}"
    cost: float | None = _number(form.get(f"cost-{true}-{said}", "1"), name, float)
    if cost is None or not 0 <= cost < math.inf:
        raise RulecError(f"{name} must be a finite number of at least 0")
    return cost


def _number(text: str, name: str, kind: type) -> Any:
    try:
        return kind(text) if text.strip() else None
    except ValueError:
        raise RulecError(f"{name} must be a {'whole number' if kind is int else 'number'}; got {text!r}") from None


def _text(value: str | float | None) -> str:
    return "" if value is None else value if isinstance(value, str) else number_text(value)
