"""Put new statistics into a file's own text, so that the user's comments and layout stay."""

import re
from collections.abc import Iterator

from rulec.language.printer import (
    PROVENANCE_COMMENTS,
    card_settings,
    dumps,
    provenance_lines,
    seen_text,
    statistics_text,
)
from rulec.language.statements import parse_statement, split_statements
from rulec.language.transformer import Entry, Header, RuleLine, Version
from rulec_runtime.ir import Card, Program, Rates, Rule, Seen, Target
from rulec_runtime.text import number_text

_TOKEN = re.compile(r"""#[^\n]*|("(?:[^"\\\n]|\\.)*"|`(?:[^`\\\n]|\\.)*`|[\w.+-]+|\S)""")
_GONE = "\ud800"  # marks a statement that is taken out; no text in a file can hold it

Change = tuple[int, int, str]
"""A span of a statement, and the text that takes its place."""


def with_statistics_of(program: Program, text: str) -> str:
    """`text` holds the same rules as the program. It gets their statistics, a card's scale, and the closing records."""
    parts = []
    end = 0
    lists = {(False, one.name): one for one in program.lists} | {(True, one.name): one for one in program.decisions}
    rules: Iterator[Rule] = iter(())
    unwritten = {seen.feature: seen_text(seen) for seen in program.seen}
    for offset, words in split_statements(text):
        statement = parse_statement(words)
        tokens = [token for token in _TOKEN.finditer(words) if token[1]]
        spelled = [token[1] for token in tokens]
        last = tokens[-1].end()
        changes: list[Change] = []
        if isinstance(statement, Version):
            changes = [(*tokens[1].span(), dumps(program).split(maxsplit=2)[1])]
        elif isinstance(statement, Header):
            rule_list = lists[statement.decides, statement.name]
            rules = iter(rule_list.all_rules)
            if rule_list.average not in (None, statement.average):
                new = number_text(rule_list.average or 0)
                changes = [(last, last, f" average {new}") if statement.average is None else (*tokens[-1].span(), new)]
        elif isinstance(statement, RuleLine) and (rule := next(rules)).rows is not None:
            new = statistics_text(rule, program.target)
            changes = [(tokens[spelled.index("[")].start(), last, new) if "[" in spelled else (last, last, f"  {new}")]
        elif isinstance(statement, Target) and statement != program.target:
            changes = [(0, last, next(line for line in dumps(program).split("\n") if line.startswith("target ")))]
        elif isinstance(statement, Card) and program.card and statement.flagged != program.card.flagged:
            changes = [(0, last, "\n  ".join(["card", *card_settings(program.card)]))]
        elif isinstance(statement, Card) and program.card and statement != program.card:
            scale = card_settings(program.card)[1]
            at = spelled.index("odds") if "odds" in spelled else None
            changes = [(last, last, f" {scale}") if at is None else (tokens[at].start(), tokens[at + 5].end(), scale)]
        elif isinstance(statement, Entry | Rates):
            changes = [(0, last, _GONE)]
        elif isinstance(statement, Seen):
            unwritten.pop(statement.feature, None)
        for start, stop, new in changes:
            parts += [text[end : offset + start], new]
            end = offset + stop
    lines = "".join([*parts, text[end:]]).split("\n")
    kept = (line.replace(_GONE, "") for line in lines if line.strip() not in (_GONE, *PROVENANCE_COMMENTS))
    blocks = ("\n".join(kept).rstrip(), "\n".join(unwritten.values()), "\n".join(provenance_lines(program)).strip())
    return "\n\n".join(filter(None, blocks)) + "\n"
