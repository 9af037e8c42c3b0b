"""Reading small files, and writing files so that a failed run leaves earlier output as it was."""

import csv
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rulec_runtime.errors import RulecError


def csv_lines(path: Path, what: str) -> list[list[str]]:
    """The cells of each line that has any, in a small file that gives `what` an option takes."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [line for line in csv.reader(file, skipinitialspace=True) if any(line)]
    except OSError as error:
        raise RulecError(f"cannot read {what} in {path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error):
        raise RulecError(f"cannot read {what} in {path}: it is not a CSV file in UTF-8") from None


@contextmanager
def naming(name: str | Path, scratch: Path | None = None) -> Iterator[None]:
    """A failed write, as to a full disk, says no file or only the `scratch` file. This makes it say `name`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(name)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block ends without an error."""
    if path.is_dir():
        raise RulecError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():  # a device or a pipe is written to, never replaced
        with naming(path):
            yield path
        return
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    scratch = real.with_name(f".{os.getpid()}.{real.name}")
    with naming(path, scratch):
        try:
            if real.exists():
                scratch.touch(0o600)  # private until it takes the permissions of the earlier file
            yield scratch
            if real.exists():
                with suppress(OSError, AttributeError):  # not our group, or Windows
                    os.chown(scratch, -1, real.stat().st_gid)
                shutil.copymode(real, scratch)
            scratch.replace(real)
        finally:
            scratch.unlink(missing_ok=True)


def write_files(texts: Mapping[Path, str]) -> None:
    """Write all the files in full before any takes its place."""
    with ExitStack() as stack:
        for path, text in texts.items():
            stack.enter_context(replacing(path)).write_text(text, encoding="utf-8", newline="")
