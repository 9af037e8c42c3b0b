"""What a session is set to and what was decided in it, and the file that keeps both.

Every release must open the files of every earlier one. A file lists the automatic steps beside the expert's, so
that it gives the same tree even if the search changes.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from rulec.base.names import class_position, suggestion
from rulec.base.options import require_choice, require_count
from rulec.learners.costs import cost_matrix
from rulec.learners.tree.options import Questions, TreeOptions
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Target
from rulec_runtime.text import plain_text

FORMAT = "rulec tree decisions"
VERSION = 3
_OLDER_VERSION = 2
COLUMN_OPTIONS = ("derive", "special", "ordered", "as_read")
"""They shape the columns that the steps test, so a file keeps them among its `rows`."""

CHOICE, OWN, FINISH, AUTOMATIC = "choice", "own", "finish", "automatic"
"""Who made a step: the expert, from the offers or in their own words; the first of `finish`; or the criterion."""


@dataclass(frozen=True)
class Settings:
    tree: TreeOptions = TreeOptions()
    questions: Questions = Questions()
    max_rules: int | None = None
    max_conditions: int | None = None

    def __post_init__(self) -> None:
        require_count("max_rules", self.max_rules)
        require_count("max_conditions", self.max_conditions)

    @classmethod
    def named(cls, given: Mapping[str, Any]) -> "Settings":
        """From options by name, as `by_name` gives them."""
        known = cls().by_name()
        for name in given:
            if name not in known:
                advice = suggestion(name, known) or f"; its options are {', '.join(known)}"
                raise RulecError(f"a tree session has no option {name!r}{advice}")

        def of(group: type) -> dict[str, Any]:
            return {option.name: given[option.name] for option in fields(group) if option.name in given}

        limits = given.get("max_rules"), given.get("max_conditions")
        return cls(TreeOptions(**of(TreeOptions)), Questions(**of(Questions)), *limits)

    def by_name(self) -> dict[str, Any]:
        limits = {"max_rules": self.max_rules, "max_conditions": self.max_conditions}
        return vars(self.tree) | vars(self.questions) | limits

    def resolved(self, target: Target) -> "Settings":
        """Checked against the classes, and made of plain values that need no other file."""
        costs = None if self.tree.costs is None else cost_matrix(self.tree.costs, target).tolist()
        shares = {
            plain_text(target.classes[class_position(target, label)]): share
            for label, share in self.questions.ask_classes.items()
        }
        tree = replace(self.tree, costs=costs)
        return replace(self, tree=tree, questions=replace(self.questions, ask_classes=shares))


@dataclass(frozen=True)
class Decision:
    """What became of a node that had so many `rows`: a split, or None for a leaf. Pruning spares a `pinned` one."""

    node: int
    rows: int
    split: str | None
    by: str
    pinned: bool = False

    def __post_init__(self) -> None:
        require_choice("'by'", self.by, (CHOICE, OWN, FINISH, AUTOMATIC))
        if not (isinstance(self.node, int) and self.node > 0 and isinstance(self.split, str | None)):
            raise RulecError("a step has a node's number and the text of a split")


@dataclass(frozen=True)
class Checkpoint:
    """The state before a change of settings or a new start, which left so many of the expert's decisions: `kept`."""

    settings: Settings
    steps: tuple[Decision, ...]
    kept: int


@dataclass(frozen=True)
class Decisions:
    """`earlier` is what undoing goes back to, the latest last.

    `rows` are the options that chose the rows and columns. `flags` are the others that `rulec grow` was given.
    A file that `is_older` than version 3 keeps its way of reading columns and weights, and its choice of a default.
    """

    target: Target
    settings: Settings
    steps: tuple[Decision, ...] = ()
    earlier: tuple[Checkpoint, ...] = ()
    rows: Mapping[str, Any] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)
    is_older: bool = False

    def text(self) -> str:
        content = {
            "format": FORMAT,
            "version": _OLDER_VERSION if self.is_older else VERSION,
            "target": self.target.name,
            "classes": self.target.classes,
            "rows": self.rows,
            "flags": self.flags,
            **_state(self),
            "earlier": [_state(checkpoint) | {"kept": checkpoint.kept} for checkpoint in self.earlier],
        }
        # Options may be NumPy scalars.
        return json.dumps(content, indent=2, ensure_ascii=False, default=lambda scalar: scalar.item()) + "\n"


def _state(state: Decisions | Checkpoint) -> dict[str, Any]:
    return {"options": state.settings.by_name(), "steps": [asdict(step) for step in state.steps]}


def read_decisions(path: Path) -> Decisions:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise RulecError(f"{path} is not a file of tree decisions")
    if content.get("version") not in range(1, VERSION + 1):
        raise RulecError(
            f"{path} has version {content.get('version')!r}; this rulec reads up to {VERSION}, so upgrade it"
        )

    def state(saved: Mapping[str, Any]) -> tuple[Settings, tuple[Decision, ...]]:
        # Version 1 does not say what is pinned: only the expert's own splits were.
        steps = tuple(Decision(**{"pinned": step["by"] == OWN} | step) for step in saved["steps"])
        return Settings.named({name: value for name, value in saved["options"].items() if name != "ordered"}), steps

    try:
        target = Target(str(content["target"]), tuple(content["classes"]))
        earlier = tuple(Checkpoint(*state(saved), int(saved["kept"])) for saved in content.get("earlier", ()))
        rows = dict(content.get("rows", {}))
        if ordered := content["options"].get("ordered"):  # it was once an option of the tree
            rows["ordered"] = ordered
        flags = {name: value for name, value in content.get("flags", {}).items() if name != "ordered"}
        if is_older := content["version"] <= _OLDER_VERSION:
            rows["as_read"] = True
        return Decisions(target, *state(content), earlier, rows, flags, is_older)
    except RulecError as error:
        raise RulecError(f"{path} is damaged: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise RulecError(f"{path} is damaged: it must hold classes, options and steps as they were saved") from None


def require_classes(path: Path, decisions: Decisions, target: Target) -> None:
    if (classes := decisions.target.classes) != target.classes:
        raise RulecError(f"{path} is for the classes {list(classes)}, but the data has {list(target.classes)}")
