"""Where the steps of a merge run. The steps are pure functions, so the place never changes the result."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

Pending = Any
"""The result of a step, which may not be there yet. It, or a list of them, can be an argument of another step."""


class Runner(Protocol):
    def submit(self, step: Callable[..., Any], *arguments: Any) -> Pending: ...

    def gather(self, results: Sequence[Pending]) -> list[Any]: ...


class InProcess:
    """Runs each step at once."""

    def submit(self, step: Callable[..., Any], *arguments: Any) -> Pending:
        return step(*arguments)

    def gather(self, results: Sequence[Pending]) -> list[Any]:
        return list(results)


def summed(runner: Runner, count: Callable[..., Any], parts: Sequence[Pending], *question: Pending) -> Pending:
    """Put one question to each part, where it lies, and add up the counts that come back."""
    return runner.submit(sum, [runner.submit(count, part, *question) for part in parts])
