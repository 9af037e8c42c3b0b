"""Mistakes in a program, and where in its text they stand."""

from collections.abc import Sequence
from dataclasses import dataclass

from rulec_runtime.errors import RulecError

_EXCERPT_WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """Something wrong with an IR object, or with one `part` of it such as a rule's outcome."""

    message: str
    subject: object = None
    part: str = ""


@dataclass(frozen=True)
class Problem:
    """A message with its place in a file. Lines and columns count from 1."""

    message: str
    file: str
    line: int
    column: int
    source_line: str
    severity: str = "error"

    def __str__(self) -> str:
        return self.render()

    def render(self) -> str:
        start = max(0, self.column - 1 - _EXCERPT_WIDTH // 2) if len(self.source_line) > _EXCERPT_WIDTH else 0
        excerpt = self.source_line[start : start + _EXCERPT_WIDTH]
        visible = "".join(char if char.isprintable() else " " for char in excerpt).rstrip()
        caret = " " * (self.column - 1 - start) + "^"
        return f"{self.file}:{self.line}:{self.column}: {self.severity}: {self.message}\n    {visible}\n    {caret}"


class LanguageError(RulecError):
    """The text is not a valid program. `problems` lists each mistake with its place."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join(problem.render() for problem in self.problems)


class SourceText:
    """A program's text, and the offset at which each IR object was written."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self._offsets: dict[tuple[int, str], int] = {}
        self._marked: list[object] = []  # an id is only unique while its object lives

    def mark(self, subject: object, offset: int, part: str = "") -> None:
        self._offsets[id(subject), part] = offset
        self._marked.append(subject)

    def offset_of(self, subject: object, part: str = "") -> int:
        return self._offsets.get((id(subject), part), self._offsets.get((id(subject), ""), 0))

    def locate(self, finding: Finding) -> Problem:
        return self.problem(finding.message, self.offset_of(finding.subject, finding.part))

    def problem(self, message: str, offset: int) -> Problem:
        start = self.text.rfind("\n", 0, offset) + 1
        end = self.text.find("\n", offset)
        line = self.text[start : len(self.text) if end < 0 else end]
        return Problem(message, self.file, self.text.count("\n", 0, offset) + 1, offset - start + 1, line)
