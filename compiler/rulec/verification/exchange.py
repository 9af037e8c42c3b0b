"""Running a harness in another process, with rows and answers passed bit for bit.

Rows go in as big-endian binary, a column at a time. Answers come back as text: a line per output, with its name
and then one tab-separated token per row.
"""

import os
import shutil
import signal
import struct
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rulec.verification.jobs import CodeFailed, EngineAbsent, Job, Outputs
from rulec.verification.stopping import stopped_by
from rulec_runtime.ir import Kind

_TIMEOUT_SECONDS = 1_800


def program_path(name: str, remedy: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise EngineAbsent(f"{name} is not on the PATH; {remedy}")
    return path


def execute(command: Sequence[str], folder: Path | None = None) -> str:
    """What the command prints, on either stream. Its temporary files go to `folder`, and so go away with that."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)} if folder else None,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            with stopped_by(lambda: _terminate(process)):
                printed, complaints = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise CodeFailed(f"{Path(command[0]).name} did not finish in {_TIMEOUT_SECONDS} s") from None
        finally:
            if process.returncode is None:
                _terminate(process)
                process.wait()
    if process.returncode:
        raise CodeFailed(complaints or printed or f"exit status {process.returncode}")
    return printed + complaints


def _terminate(process: subprocess.Popen[str]) -> None:
    """With its children, since a compiler does its work in those."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
    else:
        process.terminate()


@contextmanager
def workspace(*harnesses: str) -> Iterator[Path]:
    """A temporary folder that holds these harnesses."""
    with TemporaryDirectory() as folder:
        for name in harnesses:
            Path(folder, name).write_bytes(files("rulec_templates").joinpath("harness", name).read_bytes())
        yield Path(folder)


def encode_rows(job: Job) -> bytes:
    """All declared features, in order. One that is not tested is wholly missing."""
    tested = set(job.program.inputs)
    blank = [None] * len(job.rows)
    # Its own name may be one that R cannot hold.
    unused = "_" * (1 + max((len(feature.name) for feature in tested), default=0))
    columns = [
        (feature.name, feature.kind, [row[feature.name] for row in job.rows])
        if feature in tested
        else (unused, feature.kind, blank)
        for feature in job.program.features
    ]
    return encode_columns(len(job.rows), columns)


def encode_columns(row_count: int, columns: Sequence[tuple[str, Kind, Sequence[Any]]]) -> bytes:
    parts = [struct.pack(">ii", row_count, len(columns))]
    for name, kind, values in columns:
        parts += [_text(name), _text(kind)]
        parts.append(np.array([value is None for value in values], np.uint8).tobytes())
        if kind.is_date:
            values = [value and value.isoformat() for value in values]
        if kind is Kind.CATEGORY or kind.is_date:
            code_of = {level: code for code, level in enumerate(dict.fromkeys(value or "" for value in values))}
            parts += [struct.pack(">i", len(code_of)), *map(_text, code_of)]
            values = [code_of[value or ""] for value in values]
        parts.append(np.array([0.0 if value is None else value for value in values], ">f8").tobytes())
    return b"".join(parts)


def decode_outputs(path: Path) -> Outputs:
    lines = (line.split("\t") for line in path.read_text(encoding="ascii").splitlines())
    return {name: list(map(_token, tokens)) for name, *tokens in lines}


def _text(text: str) -> bytes:
    return struct.pack(">i", len(text.encode())) + text.encode()


def _token(token: str) -> Any:
    kind = token[0]
    rest = token[1:]
    if kind == "S":
        return bytes.fromhex(rest).decode(errors="replace")
    if kind == "D":
        return float.fromhex(rest)
    return None if kind == "N" else rest == "1" if kind == "B" else int(rest)
