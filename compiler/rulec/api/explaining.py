"""`rulec.explain`: the rules that hold for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.rows import is_path, stream_rows, with_names
from rulec.base import progress
from rulec.base.options import only_options, require_count
from rulec.language.parser import as_program
from rulec.language.printer import term_text
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.unseen import UnseenCategories
from rulec_runtime.batch import Answers, evaluate, rule_masks
from rulec_runtime.cards import bands
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, RuleList, Sum, Vote
from rulec_runtime.outputs import outputs_of
from rulec_runtime.reasons import grounds_of
from rulec_runtime.scorer import scorer_of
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
    unseen = UnseenCategories(program)
    rows = 0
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
    Each term has a line, and so has the rule that settles each decision. A line also has its row's points, reasons
    and derived values.
    """
    about = _rule_columns(program)
    step = max(_CELLS // len(about), 1)
    list_of = np.repeat(np.arange(len(program.lists)), [len(rule_list.all_rules) for rule_list in program.lists])
    extras = [output for output in outputs_of(program) if output.part in ("points", "card_reasons")]
    for start in range(0, max(table.row_count, 1), step):
        block = table.take(np.arange(start, min(start + step, table.row_count)))
        answers = evaluate(program, block)
        listed, decides = _holding(program, block, answers)
        rows, rules = np.nonzero(listed.T)
        lines = about.take(rules).reset_index(drop=True)
        lines.insert(0, "row", rows + start)
        lines.insert(1, "prediction", answers.predictions[rows])
        lines.insert(lines.columns.tolist().index("condition"), "decides", decides[rules, rows])
        if program.card:
            of_lists = _list_reasons(program, answers)[list_of.take(rules, mode="clip"), rows]
            lines["reason"] = np.where(rules < len(list_of), of_lists, lines["reason"])
        for number, term in enumerate(program.terms, len(list_of)):
            added = np.outer(answers.distances(term), term.slopes) + 0.0
            lines.loc[rules == number, "outcome"] = [value_text(tuple(row)) for row in added.tolist()]
        derived = {let.name: np.asarray(answers.columns[let.name]) for let in program.needed_lets}
        more = {output.name: answers.column(output) for output in extras}
        more |= {name: values for name, values in derived.items() if name not in lines and name not in more}
        yield pd.concat([lines, pd.DataFrame({name: values[rows] for name, values in more.items()})], axis=1)


def _list_reasons(program: Program, answers: Answers) -> NDArray[np.object_]:
    """By list and row: the reason in the words that are true of that row."""
    every = grounds_of(program)
    split = replace(program, lists=tuple(grounds.cases for grounds in every))
    cases = scorer_of(split).positions(dict(answers.columns), answers.count)
    return np.array([np.array(grounds.texts, object)[case] for grounds, case in zip(every, cases, strict=True)], object)


def _rule_columns(program: Program) -> pd.DataFrame:
    """A line for each rule of the model, each term, and each rule of a decision."""
    lines: list[dict[str, Any]] = []

    def add(rule_list: RuleList, rule: Rule, outcome: object, **more: object) -> None:
        condition = f"if {format_condition(rule.tests)}" if rule.tests else "else"
        lines.append({"list": rule_list.name, "rule_id": rule.id, "outcome": outcome, "condition": condition, **more})

    for rule_list in program.lists:
        scored = bands(rule_list, program.card.rising) if program.card else []
        for rule, band in zip(rule_list.all_rules, scored, strict=False):
            add(rule_list, rule, band.points, points_lost=band.loss)
        for rule in () if scored else rule_list.all_rules:
            is_added = isinstance(rule.outcome, tuple)
            add(rule_list, rule, value_text(rule.outcome) if is_added else rule.outcome, reason=rule.reason)
    for term in program.terms:
        line = {"list": term.feature, "rule_id": "term", "outcome": "", "condition": term_text(term)}
        lines.append({**line, "reason": term.reason})
    for decision in program.decisions:
        for rule in decision.all_rules:
            add(decision, rule, rule.outcome, reason=rule.reason)
    names = ["list"] if isinstance(program.combine, Sum) or program.decisions else []
    names += ["rule_id", "outcome", "condition"]
    names += ["points_lost", "reason"] if program.card else ["reason"] * any(line["reason"] for line in lines)
    return pd.DataFrame({name: [line.get(name) for line in lines] for name in names})


def _holding(program: Program, table: Table, answers: Answers) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """By line of `_rule_columns` and row: whether it is listed, and whether it has a part in the answer."""
    masks = rule_masks(program, table)
    holds = []
    decides = []
    for rule_list in program.lists:
        undecided = np.ones(table.row_count, np.bool_)
        for _ in rule_list.rules:
            holds.append(next(masks))
            decides.append(holds[-1] if isinstance(program.combine, Vote) else holds[-1] & undecided)
            undecided &= ~holds[-1]
        holds.append(undecided)
        decides.append(undecided)
    after = [np.ones(table.row_count, np.bool_)] * len(program.terms)
    for decision, positions in zip(program.decisions, answers.decided, strict=True):
        after += [positions == position for position in range(len(decision.all_rules))]
    return np.array([*(decides if isinstance(program.combine, Sum) else holds), *after]), np.array([*decides, *after])
