"""Between a session's settings and the fields of the page's form."""

from collections.abc import Mapping
from typing import Any

from rulec.learners.tree.decisions import Settings
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Target
from rulec_runtime.text import number_text, plain_text

MAX_GRID_CLASSES = 30  # with more, the costs come from --costs alone

_CHOICES = ("criterion", "auc_weighting", "class_thresholds", "overfit", "ask", "offer")
_COUNTS = ("max_depth", "min_samples_leaf", "max_rules", "max_conditions", "top_splits")
_NUMBERS = ("entropy_order", "entropy_degree", "cp", "prune_confidence", "ask_gap")


def form_fields(settings: Settings, target: Target) -> dict[str, str]:
    """Classes are named by position, in `cost-TRUE-PREDICTED` and `share-CLASS`."""
    named, classes = settings.by_name(), range(len(target.classes))
    fields = {name: _text(named[name]) for name in (*_CHOICES, *_COUNTS, *_NUMBERS)}
    for own, label in enumerate(target.classes):
        fields[f"share-{own}"] = _text(named["ask_classes"].get(plain_text(label)))
    costs = settings.tree.costs
    if len(classes) <= MAX_GRID_CLASSES:
        fields |= {f"cost-{i}-{j}": _text(costs[i][j] if costs else 1) for i in classes for j in classes if i != j}
    return fields | ({"use_costs": "on"} if costs else {})


def read_settings(form: Mapping[str, str], before: Settings, target: Target) -> Settings:
    """What the form does not show stays as it was `before`."""
    named, classes = before.by_name(), range(len(target.classes))
    named |= {name: form.get(name) or None for name in _CHOICES}
    named |= {name: _number(form, name, int) for name in _COUNTS}
    named |= {name: _number(form, name, float) for name in _NUMBERS}
    shares = {label: form.get(f"share-{own}", "").strip() for own, label in enumerate(target.classes)}
    named["ask_classes"] = {label: share for label, share in shares.items() if share and named["ask"] == "classes"}
    if "use_costs" not in form:
        named |= {"costs": None, "class_thresholds": None}
    elif len(classes) <= MAX_GRID_CLASSES:
        named["costs"] = [[0 if i == j else form.get(f"cost-{i}-{j}") for j in classes] for i in classes]
    return Settings.named(named).resolved(target)


def _number(form: Mapping[str, str], name: str, kind: type) -> Any:
    text = form.get(name, "").strip()
    try:
        return kind(text) if text else None
    except ValueError:
        raise RulecError(f"{name} must be a {'whole number' if kind is int else 'number'}; got {text!r}") from None


def _text(value: str | float | None) -> str:
    return "" if value is None else value if isinstance(value, str) else number_text(value)
