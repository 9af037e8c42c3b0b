"""`rulec.build`."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from rulec.api.options import Request
from rulec.api.reporting import read_grouping
from rulec.api.rows import name_of, stream_rows
from rulec.api.summary import rules_text
from rulec.api.training import Training, train
from rulec.api.verifying import MOST_DATA_ROWS, Verification, plain_rows, verified
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.options import take_options
from rulec.base.text import Printable
from rulec.evaluation.segments import Grouping
from rulec.language.printer import dumps
from rulec.report.page import report_html
from rulec.tables.table import Table
from rulec.targets.registry import (
    TARGETS,
    check_names,
    chosen_targets,
    file_name,
    file_stem,
    generate_each,
    targets_for,
)
from rulec.targets.settings import CodeOptions
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program


@dataclass(frozen=True, repr=False)
class Build(Printable):
    """The rules, what the engines said of their code, and the `files` that were written."""

    program: Program
    verification: Verification
    files: tuple[Path, ...]
    _text: str

    @property
    def ok(self) -> bool:
        return self.verification.ok

    def __str__(self) -> str:
        return self._text


def build(
    X: Any, y: Any, folder: str | PathLike[str], *, to: Iterable[str] = (), group: Any = None, **options: Any
) -> Build:
    """Learn rules, compile them, verify the code in the real engines, and write all that and a report to `folder`.

    `to` limits the targets. A share `holdout` of the rows (0.2) only measures the rules, unless `test` gives other
    rows: a path, or a pair (X, y). `group` is a column for the report's figures by group.
    Other keywords are those of `rulec.learn` and `rulec.compile`.
    """
    code = take_options(CodeOptions, options)
    return build_request(Request.of(X, y, **options), Path(folder), to, code, group)


def build_request(
    request: Request,
    folder: Path,
    to: Iterable[str] | None,
    code: CodeOptions,
    group: Any,
    show: Callable[[str], object] = lambda _: None,
) -> Build:
    """`show` is given each part of the result's text as soon as it is known."""
    targets = chosen_targets(to)
    parts = []
    check_names(code)
    if folder.exists() and not folder.is_dir():
        raise RulecError(f"{folder} is a file; -o names the folder to write to")

    def say(text: str) -> None:
        parts.append(text)
        show(text)

    training = train(request)
    grouping = _grouping(training, request, group)
    program = training.program
    say(f"{rules_text(program)}\n\n{training.summary()}\n")
    sources, refusals = generate_each(program, targets or targets_for(program), code)
    rows = list(islice(plain_rows(program, _tables(training, request)), MOST_DATA_ROWS))
    verification = verified(program, sources, refusals, rows, code, bool(targets))
    say(str(verification))

    files = {f"{file_stem(code)}.rules": dumps(program), **{file_name(to, code): text for to, text in sources.items()}}
    with progress.stage("drawing the report"):
        files["report.html"] = report_html(
            program,
            training.held_out,
            model=training.model,
            training=training.task.labels if training.task else None,
            training_weights=training.task.weights if training.task else None,
            verdicts=verification.verdicts,
            data_name=name_of(request.X if request.learning.test is None else request.learning.test),
            held_out_by_rulec=True,
            model_is_users=request.source.model is not None,
            cutoff=request.source.cutoff,
            learned_from=training.task.table if training.task and request.learning.test is not None else None,
            grouping=grouping,
            positive_class=request.options.get("positive_class"),
            weights_name=request.data.weights if isinstance(request.data.weights, str) else "",
        )
    # Code that an earlier build left for another target would no longer match the rules beside it.
    stale = [name for to in TARGETS if (name := file_name(to, code)) not in files and (folder / name).exists()]
    write_files({**{folder / name: text for name, text in files.items()}, **training.files})
    say(f"\nWrote to {folder}: {', '.join(files)}")
    if stale:
        warnings.warn(f"not rewritten, so perhaps from other rules: {', '.join(stale)}", RulecWarning, stacklevel=3)
    return Build(program, verification, tuple(folder / name for name in files), "\n".join(parts))


def _grouping(training: Training, request: Request, group: Any) -> Grouping | None:
    """Of the held-out rows."""
    if group is None:
        return None
    if training.held_out is None:
        raise RulecError("figures by group need held-out rows of one table; use rulec report --group for other rows")
    test = request.learning.test
    target = training.task.target if training.task else None
    X = request.X if test is None else test[0] if isinstance(test, tuple) else test
    y = target.name if target and training.held_out.labels else None
    grouping = read_grouping(X, group, request.reading, y, target)
    return grouping if training.held_out_rows is None else grouping.take(training.held_out_rows)


def _tables(training: Training, request: Request) -> Iterator[Table]:
    """The held-out rows, then those that were learned from."""
    if training.task is None:
        return (batch.table for batch in stream_rows(request.X, training.program.inputs, request.reading))
    return iter([*([training.held_out.table] if training.held_out else []), training.task.rows])
