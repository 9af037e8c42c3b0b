"""Opens the pickles that hold a program as objects. Today's hold its text, so the classes are free to change."""

from dataclasses import MISSING, fields
from typing import Any

_STORED_FIELDS = {
    "Feature": ("name", "kind", "missing_ranges", "missing_members"),
    "Target": ("name", "classes"),
    "Bound": ("value", "closed"),
    "Range": ("feature", "lower", "upper", "or_missing"),
    "Members": ("feature", "members", "negated", "or_missing"),
    "Missing": ("feature", "negated"),
    "Rule": ("id", "tests", "outcome", "reason", "rows", "probabilities"),
    "RuleList": ("name", "rules", "default", "slot"),
    "Vote": ("ties",),
    "Sum": ("start", "float32", "divisor", "scale", "bias", "link", "slope", "cutoff"),
    "Curve": ("measure", "points"),
    "Seen": ("feature", "members"),
    "Card": (),
    "Program": (),
}
"""The classes that such pickles name, each with the order of its values where they are stored as a list."""


def teach_to_unpickle(namespace: dict[str, Any]) -> None:
    for name in _STORED_FIELDS:
        namespace[name].__getstate__ = _state
        namespace[name].__setstate__ = _restore


def _state(element: Any) -> dict[str, Any]:
    return {field.name: getattr(element, field.name) for field in fields(element)}


def _restore(element: Any, state: dict[str, Any] | list[Any]) -> None:
    """A field that the pickle lacks gets its default."""
    if not isinstance(state, dict):
        state = dict(zip(_STORED_FIELDS[type(element).__name__], state, strict=True))
    for field in fields(element):
        value = state[field.name] if field.default is MISSING else state.get(field.name, field.default)
        object.__setattr__(element, field.name, value)
