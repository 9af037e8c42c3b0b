"""Writing files so that a failed run leaves earlier output as it was."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rulec_runtime.errors import RulecError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block ends without an error."""
    if path.is_dir():
        raise RulecError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():  # a device or a pipe is written to, never replaced
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_files(texts: Mapping[Path, str]) -> None:
    """Write all the files in full before any takes its place."""
    with ExitStack() as stack:
        for path, text in texts.items():
            stack.enter_context(replacing(path)).write_text(text, encoding="utf-8", newline="")
