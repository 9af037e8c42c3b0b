"""What an engine is asked to run, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from rulec.targets.settings import CodeOptions
from rulec_runtime.ir import Program

_MOST_CONTRIBUTING = 1_000_000  # rows x rules

Row = Mapping[str, Any]

Outputs = dict[str, list[Any]]
"""A value per row for each of `outputs_of` a program, by its name.

A further way to the same output follows a slash, as in `prediction/batch`. Contributions come as flat lists, under
`contributions.columns`, `.base`, `.values` and `.reasons`.
"""


@dataclass(frozen=True)
class Job:
    program: Program
    source: str
    rows: Sequence[Row]
    code: CodeOptions = field(default_factory=CodeOptions)

    @property
    def stride(self) -> int:
        """Contributions are checked on every nth row, as they take a pass over every rule; 0 if not at all."""
        return 1 + len(self.rows) * len(self.program.rules) // _MOST_CONTRIBUTING if self.code.contributes else 0


class Engine(Protocol):
    """A real engine that has been started."""

    version: str
    holds_infinity: bool

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        """Run all the jobs in one start of the engine. Raises `CodeFailed`."""


class EngineAbsent(Exception):
    """The engine is not installed, or did not start. The message says what to do."""


class CodeFailed(Exception):
    """The code did not compile or run. The message is the engine's."""

    def __init__(self, message: object) -> None:
        lines = [line.strip() for line in str(message).splitlines() if line.strip()]
        super().__init__(" ".join(lines[:3])[:400])
