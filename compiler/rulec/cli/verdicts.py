"""What `verify` and `build` print about the engines, and the status that they end with."""

from collections.abc import Sequence

import typer

from rulec.analysis.witnesses import Witnesses
from rulec.cli.terminal import Exit, cell_text, columns_text, row_text
from rulec.verification.verdicts import Verdict
from rulec_runtime.text import counted

_MISMATCHES_SHOWN = 10


def verdicts_text(verdicts: Sequence[Verdict], witnesses: Witnesses, data_rows: int) -> str:
    data = f" and {counted(data_rows, 'row')} of data" if data_rows else ""
    lines = [f"The compiled code against the rules, on {counted(len(witnesses.rows), 'witness row')}{data}:"]
    lines.append(columns_text([[f"  {own.target}", own.engine, own.summary] for own in verdicts], left=3))
    if witnesses.undecided:
        lines.append(f"Undecided: {counted(witnesses.undecided, 'search', 'searches')} for a witness row hit the cap.")
    if witnesses.cut_short:
        lines.append("The model is large, so these witness rows are a sample of those that could be derived.")
    for verdict in verdicts:
        for own in verdict.mismatches[:_MISMATCHES_SHOWN]:
            wrong = f"{own.output} is {cell_text(own.found)}, not {cell_text(own.expected)}"
            lines.append(f"{verdict.target}: {wrong}, for {row_text(own.row)}")
        if (more := len(verdict.mismatches) - _MISMATCHES_SHOWN) > 0:
            lines.append(f"{verdict.target}: and {counted(more, 'more row')}")
    return "\n".join(lines)


def exit_on(verdicts: Sequence[Verdict], asked_for: bool) -> None:
    """An absent engine is an error only if it was asked for by name."""
    if any(verdict.mismatches or verdict.failure for verdict in verdicts):
        raise typer.Exit(Exit.DIFFERENT)
    if asked_for and any(verdict.absent for verdict in verdicts):
        raise typer.Exit(Exit.NO_ENGINE)
