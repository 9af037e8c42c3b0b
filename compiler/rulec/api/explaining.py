"""`rulec.explain`: the rules that hold for each row."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.rows import is_path, stream_rows, with_names
from rulec.base import progress
from rulec.base.options import only_options, require_count
from rulec.language.parser import as_program
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec_runtime.batch import evaluate, outcome_array, rule_masks
from rulec_runtime.cards import bands
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Sum, Vote, every_rule
from rulec_runtime.outputs import outputs_of
from rulec_runtime.text import counted, format_condition, value_text

_CELLS = 20_000_000  # rules times rows at a time, which bounds the memory


def explain(
    program: Program | str | PathLike[str], X: Any, *, rows: Sequence[int] = (), **reading: Any
) -> pd.DataFrame:
    """A line for each row of `X`, a table or a path, and each rule that holds for it. Rows count from 1.

    `rows` picks some of them. Other keywords say how a file is read.
    """
    batches = explained_batches(as_program(program), X, only_options(Reading, reading, "explain"), rows)
    return pd.concat(batches, ignore_index=True)


def explained_batches(program: Program, X: Any, reading: Reading, wanted: Sequence[int]) -> Iterator[pd.DataFrame]:
    for number in wanted:
        require_count("--row", number)
    with progress.stage("explaining") as describe:
        batches = _numbered(program, with_names(X, program), reading, wanted)
        # A few chosen rows are all found before any is printed, so that a wrong number prints nothing.
        for numbers, table in list(batches) if wanted else batches:
            for lines in explanations(program, table):
                yield lines.assign(row=numbers[lines["row"].to_numpy()])
            describe(f"explained {counted(int(numbers.max(initial=0)), 'row')}")


def _numbered(
    program: Program, X: Any, reading: Reading, wanted: Sequence[int]
) -> Iterator[tuple[NDArray[np.int_], Table]]:
    """The wanted rows, or all, in batches, with their numbers."""
    unseen, rows = UnseenCategories(program), 0
    for batch in stream_rows(X, program.inputs, reading):
        table, numbers = batch.table, rows + 1 + np.arange(batch.table.row_count)
        rows += table.row_count
        if wanted:
            kept = np.isin(numbers, wanted)
            table, numbers = table.take(kept), numbers[kept]
        unseen.add(table)
        yield numbers, table
    if max(wanted, default=0) > rows:
        raise RulecError(
            f"there is no row {max(wanted):,}: {X if is_path(X) else 'the table'} has {counted(rows, 'row')}"
        )
    unseen.warn()


def explanations(program: Program, table: Table) -> Iterator[pd.DataFrame]:
    """A line for each row and each rule that holds for it, in blocks of rows. `row` counts from 0.

    A default is listed where no rule of its list holds. Of each list of a sum, only the rule that adds is.
    Each line of a card also has its row's points and reasons.
    """
    about = _rule_columns(program)
    step = max(_CELLS // len(about), 1)
    for start in range(0, max(table.row_count, 1), step):
        block = table.take(np.arange(start, min(start + step, table.row_count)))
        holds, decides = _holding(program, block)
        rows, rules = np.nonzero((decides if isinstance(program.combine, Sum) else holds).T)
        lines = about.take(rules).reset_index(drop=True)
        lines.insert(0, "row", rows + start)
        answers = evaluate(program, block)
        lines.insert(1, "prediction", answers.predictions[rows])
        lines.insert(lines.columns.tolist().index("condition"), "decides", decides[rules, rows])
        of_cards = (output for output in outputs_of(program) if output.part in ("points", "card_reasons"))
        yield lines.assign(**{output.name: answers.column(output)[rows] for output in of_cards})


def _rule_columns(program: Program) -> pd.DataFrame:
    rules = list(every_rule(program))
    columns: dict[str, Any] = {}
    outcomes = [rule.outcome for rule in rules]
    if isinstance(program.combine, Sum):
        columns["list"] = [rule_list.name for rule_list in program.lists for _ in rule_list.all_rules]
        outcomes = list(map(value_text, outcomes))
    own_bands = [band for rule_list in program.lists for band in bands(rule_list)] if program.card else []
    columns["rule_id"] = [rule.id for rule in rules]
    columns["outcome"] = outcome_array([band.points for band in own_bands] or outcomes)
    columns["condition"] = [f"if {format_condition(rule.tests)}" if rule.tests else "else" for rule in rules]
    if own_bands:
        columns["points_lost"] = [band.loss for band in own_bands]
        columns["reason"] = [band.reason if band.loss else None for band in own_bands]
    elif any(rule.reason for rule in rules):
        columns["reason"] = [rule.reason for rule in rules]
    return pd.DataFrame(columns)


def _holding(program: Program, table: Table) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """By rule and row: whether the rule holds, and whether it has a part in the prediction."""
    masks, holds, decides = rule_masks(program, table), [], []
    for rule_list in program.lists:
        undecided = np.ones(table.row_count, np.bool_)
        for _ in rule_list.rules:
            holds.append(next(masks))
            decides.append(holds[-1] if isinstance(program.combine, Vote) else holds[-1] & undecided)
            undecided &= ~holds[-1]
        holds.append(undecided)
        decides.append(undecided)
    return np.array(holds), np.array(decides)
