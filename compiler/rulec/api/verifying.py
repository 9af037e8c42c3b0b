"""`rulec.verify`."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rulec.analysis.attribution import TOLERANCE
from rulec.analysis.witnesses import Witnesses, find_witnesses
from rulec.api.rows import read_rows, with_names
from rulec.base import progress
from rulec.base.options import only_options, take_options
from rulec.base.text import Printable, cell_text, columns_text, row_text
from rulec.language.parser import as_program
from rulec.language.printer import fingerprint
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.writing import write_table
from rulec.targets.registry import CONTRIBUTING, TARGETS, chosen_targets, generate, generate_each, targets_for
from rulec.targets.settings import CodeOptions, CompileOptions
from rulec.verification.comparison import expected_outputs
from rulec.verification.jobs import Job
from rulec.verification.server_databases import target_of
from rulec.verification.verdicts import Verdict, verify_sources
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program
from rulec_runtime.text import counted

MOST_DATA_ROWS = 50_000  # that `build` and the report give each engine
_MISMATCHES_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Verification(Printable):
    """`verdicts` has one for each target, with its `target`, `engine`, `rows`, `agreed` and `summary`."""

    verdicts: Sequence[Verdict]
    _witnesses: Witnesses
    _data_rows: int
    _by_name: bool
    _stride: int = 0

    @property
    def ok(self) -> bool:
        """Some engine agreed, none disagreed, and none that was asked for by name is absent."""
        return any(verdict.agreed for verdict in self.verdicts) and not self.differs and not self.lacks_an_engine

    @property
    def differs(self) -> bool:
        return any(verdict.mismatches or verdict.failure for verdict in self.verdicts)

    @property
    def lacks_an_engine(self) -> bool:
        return self._by_name and any(verdict.absent for verdict in self.verdicts)

    def __str__(self) -> str:
        witnesses = self._witnesses
        data = f" and {counted(self._data_rows, 'row')} of data" if self._data_rows else ""
        lines = [f"The compiled code against the rules, on {counted(len(witnesses.rows), 'witness row')}{data}:"]
        table = [[f"  {verdict.target}", verdict.engine, verdict.summary] for verdict in self.verdicts]
        lines.append(columns_text(table, left=3))
        if self._stride:
            which = "every row" if self._stride == 1 else f"one row in {self._stride:,}"
            lines.append(f"Contributions were compared on {which}, within {TOLERANCE:g} of the model's largest addend.")
        if witnesses.undecided:
            searches = counted(witnesses.undecided, "search", "searches")
            lines.append(f"Undecided: {searches} for a witness row hit the cap.")
        if witnesses.cut_short:
            lines.append("The model is large, so these witness rows are a sample of those that could be derived.")
        for verdict in self.verdicts:
            for mismatch in verdict.mismatches[:_MISMATCHES_SHOWN]:
                wrong = f"{mismatch.output} is {cell_text(mismatch.found)}, not {cell_text(mismatch.expected)}"
                lines.append(f"{verdict.target}: {wrong}, for {row_text(mismatch.row)}")
            if (more := len(verdict.mismatches) - _MISMATCHES_SHOWN) > 0:
                lines.append(f"{verdict.target}: and {counted(more, 'more row')}")
        return "\n".join(lines)


def verify(
    program: Program | str | PathLike[str],
    targets: Iterable[str] | None = None,
    X: Any = None,
    *,
    code: str | PathLike[str] | None = None,
    dsn: str | None = None,
    witnesses: str | PathLike[str] | None = None,
    **options: Any,
) -> Verification:
    """Run the compiled code in real engines, on witness rows and on those of `X`, and compare with the rules.

    Without `targets`, every installed engine runs. `code` is deployed code, as a path or as its text, to run in
    place of fresh code. `dsn` names a database to check in, and `witnesses` a file for the witness rows and their
    answers. Other keywords are those of `rulec.compile`, and those that say how a file is read.
    """
    program = as_program(program)
    reading = take_options(Reading, options)
    settings = only_options(CompileOptions, options, "verify")
    refusals = dict[str, str]()
    path = None if code is None or (isinstance(code, str) and "\n" in code) else Path(code)
    label = None if code is None else "the code" if path is None else path.name
    asked = _asked_targets(chosen_targets(targets), label, dsn)
    if code is not None:
        sources = {asked[0]: str(code) if path is None else path.read_bytes().decode("utf-8-sig", errors="replace")}
        if fingerprint(program) not in sources[asked[0]]:
            message = f"{label} does not carry the fingerprint of these rules, {fingerprint(program)}"
            warnings.warn(message, RulecWarning, stacklevel=2)
    elif asked:
        sources = {target: generate(program, target, settings) for target in asked}
    elif settings.contributes:
        sources = {target: generate(program, target, settings) for target in CONTRIBUTING}
    else:
        sources, refusals = generate_each(program, targets_for(program), settings)
    tables = [] if X is None else [read_rows(with_names(X, program), program.inputs, reading).table]
    rows = list(plain_rows(program, tables))
    verification = verified(program, sources, refusals, rows, settings, bool(asked), dsn)
    if witnesses is not None:
        _write_witnesses(program, verification._witnesses.rows, Path(witnesses), settings.exact_text)
    return verification


def verified(
    program: Program,
    sources: Mapping[str, str],
    refusals: Mapping[str, str],
    rows: Sequence[dict[str, Any]],
    code: CodeOptions,
    by_name: bool,
    dsn: str | None = None,
) -> Verification:
    with progress.stage("deriving witness rows"):
        witnesses = find_witnesses(program)
    verdicts = verify_sources(program, sources, [*witnesses.rows, *rows], code, dsn)
    verdicts += (Verdict(target, absent=why) for target, why in refusals.items())
    stride = Job(program, "", [*witnesses.rows, *rows], code).stride
    return Verification(verdicts, witnesses, len(rows), by_name, stride)


def plain_rows(program: Program, tables: Iterable[Table]) -> Iterator[dict[str, Any]]:
    for table in tables:
        tested = table.select([feature.name for feature in program.inputs])
        yield from map(tested.row, range(tested.row_count))


def _asked_targets(targets: list[str], code: str | None, dsn: str | None) -> list[str]:
    if dsn is not None:
        if targets not in ([], [target_of(dsn)]):
            raise RulecError(f"this --dsn checks the target {target_of(dsn)} only; leave out --to")
        return [target_of(dsn)]
    if code is not None and not targets:
        targets = [name for name, language in TARGETS.items() if code.lower().endswith(language.extension.lower())]
    if code is not None and len(targets) != 1:
        raise RulecError(f"say with one --to which target {code} is for")
    return targets


def _write_witnesses(program: Program, rows: Sequence[dict[str, Any]], path: Path, exact_text: bool) -> None:
    rows = [row for row in rows if all(value == value for value in row.values())]  # CSV has one missing value
    columns = {feature.name: [row[feature.name] for row in rows] for feature in program.inputs}
    expected = expected_outputs(program, rows)
    prefix = "expected_"
    while any(prefix + name in columns for name in expected):
        prefix += "_"
    columns |= {prefix + name: answers for name, answers in expected.items() if set(answers) != {None}}
    write_table([{name: np.array(cells, object) for name, cells in columns.items()}], path, not exact_text)
