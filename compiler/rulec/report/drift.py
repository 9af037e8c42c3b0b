"""What has moved between two sets of rows: the overall figures, the columns, and each band, rule and decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.staleness import rule_name
from rulec.evaluation.grouping import groups_by_period
from rulec.evaluation.intervals import Estimate, difference
from rulec.evaluation.segments import Scored, Segment, rows_by_value
from rulec.evaluation.stability import LARGE, MODERATE, Stability, column_bands, number_stability, stability
from rulec.report.columns import column_faults, missing_shares
from rulec.report.rules import Cells, condition, is_additive, shown_places
from rulec.report.sheets import Cell, Line, Sheet, bare, sheet, sheet_of_blocks, size, words
from rulec.report.wording import (
    Style,
    amount,
    change_words,
    class_words,
    interval_words,
    label_words,
    outcome_words,
    percent,
    score,
    tenths,
    test_words,
    visible,
)
from rulec_runtime.cards import points_of
from rulec_runtime.ir import Feature, Rule, Sum, Vote, has_probabilities

_PERIODS_IN_A_TABLE = 8
_MOST_CLASSES_SHOWN = 25
_BEYOND_CHANCE = 1.68  # half-widths of a 95% interval, which make one of 99.9%
_NOTABLE_RATIO = 1.25
_NOTABLE_STEP = 0.05


@dataclass(frozen=True)
class Shift:
    before: Estimate | None
    after: Estimate | None
    style: Style = percent

    @property
    def change(self) -> Estimate | None:
        return self.before and self.after and difference(self.after, self.before)

    @property
    def is_clear(self) -> bool:
        return self.change is not None and self.change.excludes(0)

    @property
    def is_beyond_chance(self) -> bool:
        """Among hundreds of figures, some clear changes are luck."""
        if not (change := self.change) or not change.interval:
            return False
        margin = abs(change.value - change.interval[change.value < 0])
        return abs(change.value) > _BEYOND_CHANCE * margin + 1e-12

    @property
    def is_notable(self) -> bool:
        less, more = sorted(share.value if share else 0 for share in (self.before, self.after))
        return self.is_beyond_chance and (more >= _NOTABLE_RATIO * less or more - less >= _NOTABLE_STEP)

    @property
    def arrow(self) -> str:
        return "▲ " if self.change and self.change.value > 0 else "▼ "

    @property
    def words(self) -> str:
        assert self.before and self.after
        direction = "rose" if self.after.value > self.before.value else "fell"
        return f"{direction} from {self.style(self.before.value)} to {self.style(self.after.value)}"

    def cells(self, shared: str, with_interval: bool = False) -> Cells:
        cell = None
        if change := self.change:
            note = interval_words(change, lambda step: change_words(step, self.style)) if with_interval else ""
            cell = Cell(self.arrow * self.is_clear + change_words(change.value, self.style), note)
        return {
            (shared, "Before"): bare(self.before, self.style),
            (shared, "Newer"): bare(self.after, self.style),
            (shared, "Change"): cell,
        }


@dataclass(frozen=True)
class RuleShift:
    """`name` is its id with that of its list, and `effect` its part in the change of the mean score."""

    title: str
    name: str
    rule: Rule | None
    newer: Segment
    share: Shift
    rate: Shift
    effect: float | None


@dataclass(frozen=True)
class ListShift:
    """Of a list, a term, a decision, or the predicted classes."""

    title: str
    stability: Stability | None
    effect: float | None
    rules: Sequence[RuleShift]
    note: str = ""


@dataclass(frozen=True)
class ColumnShift:
    """`moves` has the shares of its bands, by the words for each; the band that adds most to the index comes first."""

    name: str
    stability: Stability
    moves: Sequence[tuple[str, Shift]]


class Drift:
    """The score is a card's points, a sum's score, or else the stated risk or the prediction."""

    def __init__(self, before: Scored, after: Scored) -> None:
        self.before = before
        self.after = after
        self.program = program = before.program
        self._weights = (before.weights, after.weights)
        classes = program.target.classes
        self.rate_title = "Share wrong" if len(classes) > 2 else "Actual rate" if classes else "Actual mean"
        self.score_name, self.score_style = "", amount
        if program.card:
            self.score_name, self.score_style = "points", tenths if abs(program.card.base) > 10 else amount
        elif isinstance(program.combine, Sum) and is_additive(program) and len(program.combine.start) == 1:
            self.score_name = "score"
        elif program.combine is None and not classes:
            self.score_name = "prediction"
        elif program.combine is None and before.event is not None and has_probabilities(program):
            self.score_name, self.score_style = "stated risk", percent

    @cached_property
    def overall(self) -> tuple[str, Stability]:
        """What the rows get, and its stability."""
        old, new = self.before, self.after
        if self.program.combine is None:
            return "rules", stability(old.reached[0], new.reached[0], self._weights)
        if old.answers.points is not None and new.answers.points is not None:
            return "points", number_stability(1.0 * old.answers.points, 1.0 * new.answers.points, self._weights)
        if old.risk is not None and new.risk is not None:
            return "stated risk", number_stability(old.risk, new.risk, self._weights)
        measure = stability if self.program.target.classes else number_stability
        return "predictions", measure(old.predictions, new.predictions, self._weights)

    @cached_property
    def figures(self) -> dict[str, Shift]:
        pairs = zip(self._figures(self.before), self._figures(self.after), strict=True)
        return {title: Shift(old, new, style) for (title, old, style), (_, new, _) in pairs}

    @cached_property
    def decisions(self) -> dict[str, Shift]:
        shifts = {}
        for position, decision in enumerate(self.program.decisions):
            newer = self.after.by_outcome(position)
            for outcome, old in self.before.by_outcome(position).items():
                title = f"Share with {visible(decision.name)} “{outcome_words(outcome)}”"
                shifts[title] = Shift(old.share, newer[outcome].share)
        return shifts

    @cached_property
    def lists(self) -> list[ListShift]:
        shown = enumerate(shown_places(self.program, self.before))
        return [*self._classes(), *(self._list(*numbered) for numbered in shown), *self._terms(), *self._decisions()]

    @cached_property
    def columns(self) -> list[ColumnShift]:
        return sorted(map(self._column, self.before.columns.features), key=lambda column: -column.stability.index)

    @cached_property
    def faults(self) -> list[tuple[str, str, str]]:
        return list(column_faults(self.after, self.before))

    def figures_sheet(self) -> Sheet | None:
        shifts = self.figures | self.decisions
        return sheet({"Figure": words(name), **shift.cells("", True)} for name, shift in shifts.items() if shift.after)

    def columns_sheet(self) -> Sheet | None:
        was_missing, is_missing = missing_shares(self.before), missing_shares(self.after)

        def line(column: ColumnShift) -> Line:
            band, shift = column.moves[0]
            faults = ", ".join(short for name, short, _ in self.faults if name == column.name)
            move = f"Rows where it {band} {shift.words}" if shift.is_beyond_chance else "none is clear"
            return {
                "Column": words(visible(column.name)),
                "PSI": score(column.stability.index),
                "Change": words(verdict(column.stability), remark=faults),
                "Largest move": words(move),
                ("Missing", "Before"): percent(was_missing[column.name]),
                ("Missing", "Newer"): percent(is_missing[column.name]),
            }

        return sheet(map(line, self.columns))

    def rules_sheet(self) -> Sheet | None:
        def line(shift: RuleShift) -> Line:
            return {
                "Band" if is_additive(self.program) else "Rule": words(shift.title),
                "If": condition(self.program, shift.rule, with_reason=False) if shift.rule else None,
                "Newer rows": size(shift.newer),
                **shift.share.cells("Share of rows"),
                **(shift.rate.cells(self.rate_title) if len(self.after.known) else {}),
                f"Effect on mean {self.score_name}": self.effect_words(shift.effect),
            }

        def note(shift: ListShift) -> str:
            notes = [f"PSI {score(shift.stability.index)}, {verdict(shift.stability)}"] if shift.stability else []
            notes += [shift.note] if shift.note else []
            if effect := self.effect_words(shift.effect):
                notes.append(f"moves the mean {self.score_name} by {effect}")
            return "; ".join(notes)

        return sheet_of_blocks((shift.title, note(shift), list(map(line, shift.rules))) for shift in self.lists)

    def effect_words(self, effect: float | None) -> str | None:
        if effect is None:
            return None
        return change_words(effect, percent if self.score_style is percent else f"{{:,.{self._decimals}f}}".format)

    @cached_property
    def _decimals(self) -> int:
        """Of an effect: about a thousandth of the spread of the score."""
        scores = _scores(self.before)
        spread = np.ptp(self.before.predictions if scores is None else scores)
        return 2 if self.score_style is tenths else int(np.clip(3 - np.floor(np.log10(spread or 1)), 0, 12))

    def _figures(self, scored: Scored) -> Iterator[tuple[str, Estimate | None, Style]]:
        whole = scored.whole
        target = self.program.target
        if (scores := _scores(scored)) is not None and self.score_name:
            yield f"Mean {self.score_name}", scored.mean_among(scored.everyone, scores), self.score_style
        if not target.classes:
            yield "Mean prediction", whole.stated, amount
            yield "Actual mean", whole.actual, amount
            yield "Error (RMSE)", whole.error, amount
            return
        if scored.event is not None:
            event = class_words(target, target.classes[scored.event])
            yield f"Share predicted as {event}", whole.flagged, percent
            yield f"Mean stated risk of {event}", whole.stated, percent
            yield f"Actual rate of {event}", whole.actual, percent
        yield "Share wrong", whole.error, percent
        yield "AUC", scored.ranking.auc if scored.ranking else None, score
        yield "KS", scored.ranking.ks if scored.ranking else None, score

    def _list(self, position: int, places: Sequence[int]) -> ListShift:
        program = self.program
        rule_list = program.lists[position]
        title = visible(rule_list.name) if is_additive(program) else "The rules"
        amounts = self._amounts(position)
        old, new = self.before.reached[position], self.after.reached[position]
        effects = None
        if amounts is not None:
            # Counted from 0, which is a card's worst band, that band would have no effect however much it grew.
            was, now = _shares(self.before, old, len(amounts)), _shares(self.after, new, len(amounts))
            effects = (amounts - amounts @ was) * (now - was)
        if isinstance(program.combine, Vote):  # its rules overlap
            index = None
        elif places or amounts is None:
            index = stability(old, new, self._weights)
        else:  # hundreds of bands would give a large index by chance
            index = number_stability(amounts[old], amounts[new], self._weights)
        rules = []
        for place in places:
            rule = rule_list.all_rules[place]
            segments = (self.before.by_rule(position)[place], self.after.by_rule(position)[place])
            effect = None if effects is None else float(effects[place])
            rules.append(self._rule(visible(rule.id), rule_name(program, rule_list, rule), rule, *segments, effect))
        return ListShift(title, index, None if effects is None else float(effects.sum()), rules)

    def _amounts(self, position: int) -> NDArray[np.float64] | None:
        """What each rule of a list adds to the score."""
        rule_list = self.program.lists[position]
        if self.score_name == "stated risk":
            return np.array([rule.probabilities for rule in rule_list.all_rules])[:, self.before.event]
        if self.score_name == "prediction":
            return np.array([rule.outcome for rule in rule_list.all_rules], np.float64)
        return self._scale * np.array(points_of(rule_list), np.float64) if self.score_name else None

    @property
    def _scale(self) -> float:
        total = self.program.combine
        return total.scale / total.divisor if isinstance(total, Sum) and not self.program.card else 1.0

    def _terms(self) -> Iterator[ListShift]:
        for term in self.program.terms:
            old, new = (scored.answers.distances(term) for scored in (self.before, self.after))
            was, now = np.average(old, weights=self.before.weights), np.average(new, weights=self.after.weights)
            effect = float(self._scale * term.slopes[0] * (now - was)) if self.score_name else None
            mean = Shift(
                self.before.mean_among(self.before.everyone, old + term.centre),
                self.after.mean_among(self.after.everyone, new + term.centre),
                amount,
            )
            note = f"its mean {mean.words}" if mean.change and mean.change.value else ""
            index = number_stability(old, new, self._weights)
            yield ListShift(f"Term {visible(term.feature)}", index, effect, (), note)

    def _decisions(self) -> Iterator[ListShift]:
        for position, decision in enumerate(self.program.decisions):
            segments = zip(decision.all_rules, self.before.decided[position], self.after.decided[position], strict=True)
            rules = [
                self._rule(visible(rule.id), f"{decision.name}.{rule.id}", rule, was, now)
                for rule, was, now in segments
            ]
            old, new = (scored.answers.decided[position] for scored in (self.before, self.after))
            yield ListShift(f"Decision {visible(decision.name)}", stability(old, new, self._weights), None, rules)

    def _classes(self) -> Iterator[ListShift]:
        """The commonest first. Two classes need no lines of their own if the rules have some."""
        classes = self.program.target.classes
        if len(classes) > 2 or (classes and isinstance(self.program.combine, Sum) and not is_additive(self.program)):
            old, new = (scored.segments(scored.predictions, len(classes)) for scored in (self.before, self.after))
            order = sorted(range(len(classes)), key=lambda at: -old[at].rows - new[at].rows)[:_MOST_CLASSES_SHOWN]
            names = {at: f"predicted {label_words(classes[at])}" for at in order}
            index = stability(self.before.predictions, self.after.predictions, self._weights)
            rules = [self._rule(name, name, None, old[at], new[at]) for at, name in names.items()]
            yield ListShift("The predicted classes", index, None, rules)

    def _rule(
        self, title: str, name: str, rule: Rule | None, old: Segment, new: Segment, effect: float | None = None
    ) -> RuleShift:
        classes = self.program.target.classes
        rate = Shift(old.actual, new.actual, percent if classes else amount)
        rate = Shift(old.error, new.error) if len(classes) > 2 else rate
        return RuleShift(title, name, rule, new, Shift(old.share, new.share), rate, effect)

    def _column(self, feature: Feature) -> ColumnShift:
        bands = column_bands(self.program, feature, self.before.columns, self.before.weights)
        old, new = bands.of(self.before.columns), bands.of(self.after.columns)
        members = zip(bands.tests, *(rows_by_value(codes, len(bands.tests)) for codes in (old, new)), strict=True)
        moves = [
            (test_words(test, feature), Shift(self.before.part(earlier), self.after.part(later)))
            for test, earlier, later in members
        ]
        moves.sort(key=lambda move: -_part_of_index(move[1]))
        return ColumnShift(feature.name, stability(old, new, self._weights), moves)


@dataclass(frozen=True)
class Periods:
    """Each period with enough rows, held against the rows that `base` names. `withheld` counts the other periods."""

    length: str
    base: str
    drifts: Sequence[tuple[str, Drift]]
    withheld: int

    def figures_sheet(self) -> Sheet | None:
        return sheet(
            {
                self.length.capitalize(): words(name),
                "Rows": size(drift.after.whole),
                **{title: _marked(shift) for title, shift in drift.figures.items()},
                f"PSI of the {drift.overall[0]}": _index_cell(drift.overall[1]),
            }
            for name, drift in self.drifts
        )

    def rules_sheets(self) -> Iterator[Sheet | None]:
        """With a column for each period, in as many tables as fit the page."""
        tables = -(-len(self.drifts) // _PERIODS_IN_A_TABLE)
        for places in np.array_split(np.arange(len(self.drifts)), tables) if tables else ():
            drifts = dict(self.drifts[place] for place in places)
            yield sheet_of_blocks(_over_time(drifts, position) for position in range(len(self.drifts[0][1].lists)))


def periods_of(scored: Scored, newer: Scored | None, period: str | None) -> Periods | None:
    """With newer rows, periods are held against the measured rows, and otherwise against the first full period."""
    sources = [(rows, dates) for rows in (scored, newer) if rows and (dates := rows.cohort.dates) is not None]
    if not sources:
        return None
    length = groups_by_period(np.concatenate([dates for _, dates in sources]), period).column
    parts: dict[str, Scored] = {}
    withheld = 0
    for source, dates in sources:
        periods = groups_by_period(dates, length)
        for name, rows in zip(periods.names, rows_by_value(periods.codes, len(periods.names)), strict=True):
            if source.are_enough(rows):
                parts[f"{name}, newer" if name in parts else name] = source.on(source.cohort.take(rows))
            else:
                withheld += source.count(rows) > 0
    base, base_name = scored, "all the measured rows"
    if newer is None and parts:
        usual = np.median([part.whole.rows for part in parts.values()])
        base_name, base = next((name, part) for name, part in parts.items() if part.whole.rows >= usual / 2)
    return Periods(length, base_name, [(name, Drift(base, part)) for name, part in parts.items()], withheld)


def verdict(index: Stability) -> str:
    if index.has_moved:
        return "large" if index.index >= LARGE else "moderate"
    return "small" if index.index < MODERATE else "within chance"


def _over_time(drifts: dict[str, Drift], position: int) -> tuple[str, str, list[Line]]:
    first = next(iter(drifts.values()))
    shifts = {name: drift.lists[position] for name, drift in drifts.items()}
    template = first.lists[position]
    lines: list[Line] = []
    for place, rule in enumerate(template.rules):
        tests = condition(first.program, rule.rule).tests if rule.rule else ()
        is_brief = len(tests) == 1 and is_additive(first.program)
        note = " ".join(tests[0]).removeprefix(f"{template.title} ") if is_brief else ""
        cells: Cells = {"Line": words(rule.title, note)}
        for name, shift in shifts.items():
            now = shift.rules[place]
            rate = _marked(now.rate) or "–" if len(drifts[name].after.known) else None
            notes = filter(None, (rate, first.effect_words(now.effect)))
            cells[name] = Cell(_marked(now.share) or "–", "\n".join(notes))
        lines.append(cells)
    if template.stability:
        totals: Cells = {"Line": words("PSI", "effect" if template.effect is not None else "")}
        for name, shift in shifts.items():
            assert shift.stability
            totals[name] = _index_cell(shift.stability, first.effect_words(shift.effect) or "")
        lines.append(totals)
    return template.title, "", lines


def _index_cell(index: Stability, note: str = "") -> Cell:
    return Cell(score(index.index), note, verdict(index) if index.among_many.has_moved else "")


def _marked(shift: Shift) -> str | None:
    return shift.arrow * shift.is_beyond_chance + shift.style(shift.after.value) if shift.after else None


def _part_of_index(shift: Shift) -> float:
    old, new = (max(share.value if share else 0, 1e-4) for share in (shift.before, shift.after))
    return float((new - old) * np.log(new / old))


def _scores(scored: Scored) -> NDArray[Any] | None:
    answers = scored.answers
    return answers.points if answers.points is not None or answers.scores is None else answers.scores[:, 0]


def _shares(scored: Scored, positions: NDArray[Any], count: int) -> NDArray[np.float64]:
    totals = np.bincount(positions, scored.weights, count)
    return np.asarray(totals / totals.sum())
