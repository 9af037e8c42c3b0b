"""Spreads methods and constants over nested classes, within the limits of the JVM.

The JIT leaves a method of over 8,000 bytes of bytecode uncompiled, and a class holds 65,535 constants.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

METHOD_BYTES = 7_000
_CONSTANT_BYTES = 3_000  # per class: these share the static initialiser with the template's own constants
_METHODS_PER_CLASS = 20
_STATEMENT_BYTES = 70
_LONGEST_CONDITION = 80
_LINES = {"comment": "// {}", "statement": "{};", "text": "{}", "close": "}}"}


class Line(NamedTuple):
    kind: str  # "comment", "statement", "text" (part of one), "open" (an if) or "close"
    depth: int
    parts: list[str]  # of an "open": the tests

    def text(self, margin: str) -> str:
        if self.kind != "open":
            return margin + _LINES[self.kind].format(*self.parts)
        joint = " && " if sum(map(len, self.parts)) < _LONGEST_CONDITION else f"\n{margin}        && "
        return f"{margin}if ({joint.join(self.parts)}) {{"


Block = tuple[list[Line], int]
"""Lines, and the size of their bytecode."""

Parameters = Mapping[str, str]
"""The type of each parameter, by its name, which is also that of the caller's variable."""


@dataclass
class JavaMethod:
    heading: str
    call: str
    lines: list[Line] = field(default_factory=list)
    size: int = 0

    def has_room(self, size: int) -> bool:
        return not self.size or self.size + size <= METHOD_BYTES

    def add(self, kind: str, depth: int, *parts: str, size: int = 0) -> None:
        self.lines.append(Line(kind, depth, list(parts)))
        self.size += size

    def body(self, margin: str) -> str:
        """A whole model has too many lines to pass each through Jinja."""
        return "\n".join([line.text(margin + "    " * line.depth) for line in self.lines])


class Layout:
    """Members by the name of their class, where "" is the generated class itself."""

    def __init__(self) -> None:
        self.constants: dict[str, list[str]] = defaultdict(list)
        self.methods: dict[str, list[JavaMethod]] = defaultdict(list)
        self._uses: Counter[str] = Counter()
        self._holder = 0
        self._holder_bytes = 0
        self._method_count = 0

    def constant(self, java_type: str, stem: str, value: str, size: int) -> str:
        """Declare a constant whose initialiser takes `size` bytes, and give the expression that reads it."""
        size += 20
        if self._holder_bytes and self._holder_bytes + size > _CONSTANT_BYTES:
            self._holder += 1
            self._holder_bytes = 0
        self._holder_bytes += size
        owner = f"Constants{self._holder}" if self._holder else ""
        name = f"{stem}_{self._number(stem)}"
        self.constants[owner].append(f"{java_type} {name} = {value}")
        return _qualified(owner, name)

    def method(self, returns: str, stem: str, parameters: Parameters) -> JavaMethod:
        """Declare an empty static method."""
        group = self._method_count // _METHODS_PER_CLASS
        self._method_count += 1
        owner = f"Rules{group}" if group else ""
        name = f"{stem}{self._number(stem)}"
        declared = ", ".join(f"{java_type} {parameter}" for parameter, java_type in parameters.items())
        method = JavaMethod(f"{returns} {name}({declared})", f"{_qualified(owner, name)}({', '.join(parameters)})")
        self.methods[owner].append(method)
        return method

    def procedure(self, stem: str, blocks: Iterable[Block], parameters: Parameters, changed: str | None = None) -> str:
        """Run blocks of lines in as many methods as they need, and give the statement that does so.

        The lines may change the parameter that is named `changed`, which the methods then give back.
        """
        returns = parameters[changed] if changed else "void"
        methods = [self.method(returns, stem, parameters)]
        for lines, size in blocks:
            if not methods[-1].has_room(size):
                methods.append(self.method(returns, stem, parameters))
            methods[-1].lines += lines
            methods[-1].size += size
        for method in methods if changed else ():
            method.lines.append(statement(f"return {changed}"))
        calls = [f"{changed} = {method.call}" if changed else method.call for method in methods]
        if len(calls) == 1:
            return calls[0]
        return self.procedure(
            stem, (([statement(call)], 8 + 2 * len(parameters)) for call in calls), parameters, changed
        )

    def statements(self, stem: str, statements: Iterable[str], parameters: Parameters) -> str:
        """A procedure of short statements."""
        return self.procedure(stem, (([statement(text)], _STATEMENT_BYTES) for text in statements), parameters)

    def _number(self, stem: str) -> int:
        self._uses[stem] += 1
        return self._uses[stem]


def statement(text: str, depth: int = 0) -> Line:
    return Line("statement", depth, [text])


def _qualified(owner: str, name: str) -> str:
    return f"{owner}.{name}" if owner else name
