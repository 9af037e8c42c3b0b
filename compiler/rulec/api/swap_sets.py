"""Two programs on the same rows: whose answers change, which ranks better, and who swaps in and out."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.analysis.difference import joint_features
from rulec.api.provenance import recorded_weights
from rulec.api.rows import has_target, is_path, name_of, read_rows, scan_columns, stream_rows, values_of, with_names
from rulec.base.names import class_position
from rulec.base.text import cell_text, columns_text
from rulec.evaluation.metrics import Floats
from rulec.evaluation.ranking import auc_gap, discrimination
from rulec.tables.files import Dataset
from rulec.tables.labels import as_labels, event_position, labels_for
from rulec.tables.reading import Reading
from rulec.tables.weights import Counts, CountsColumn
from rulec_runtime.batch import Answers, evaluate
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Label, Program, Target
from rulec_runtime.outputs import outputs_of
from rulec_runtime.text import counted, name_text, share_text, value_text, without_empty_columns

_CHANGES_SHOWN = 20
_ROWS_SHOWN = 8
_USUALLY_ACCEPTED = 0.8  # if neither model's cut-off divides the rows


@dataclass(frozen=True, eq=False)
class Switched:
    """`rows` are positions in the table, from 0. `rate` is the share of the positive class among those with a label."""

    rows: NDArray[np.intp]
    rate: float | None


@dataclass(frozen=True, eq=False)
class Swaps:
    """Where each model accepts the share `accepted` of the rows, `count` rows swap each way.

    Only the second accepts those `swapped_in`, and only the first those `swapped_out`. Rows that tie at a cut-off are
    listed, but count in part. `rates` has the share of the positive class among the rows that each model accepts.
    """

    accepted: float
    count: float
    swapped_in: Switched
    swapped_out: Switched
    rates: tuple[float | None, float | None]


@dataclass
class _Move:
    """The rows that go from one answer and rule to another. `events` is the weight of those of the positive class."""

    cases: int = 0
    weight: float = 0.0
    events: float = 0.0


@dataclass
class _Scored:
    """What two programs give some rows. `moves` has the rows that change, by output and then by their answers."""

    moves: defaultdict[str, defaultdict[tuple[Any, ...], _Move]]
    is_flagged: NDArray[np.bool_]  # a line for each program, as in `risks`
    risks: Floats  # NaN from a program that does not rank
    is_event: NDArray[np.bool_]
    weights: Floats
    cases: Floats

    def rate(self, parts: NDArray[Any]) -> float | None:
        weights = parts * self.weights
        return float(np.average(self.is_event, weights=weights)) if weights.any() else None


class RowComparison:
    """Rows that have no outcome yet are left out where labels are read, so the rates need a pass of their own."""

    def __init__(
        self,
        programs: Sequence[Program],
        X: Any,
        y: Any,
        weights: Any,
        positive: Label | None,
        event: Any,
        reading: Reading,
    ) -> None:
        """`event` is the class that the user named, if any, and `positive` what the programs make of that."""
        before, after = self._programs = programs
        X = with_names(X, before)
        self._table = name_of(X) or "the table"
        weighted = before if dict(before.made).keys() & {"weights", "counts"} else after
        weights = recorded_weights(weighted, X, reading, weights)
        self._are_counts = isinstance(weights, Counts | CountsColumn)
        self._is_weighted = weights is not None and not self._are_counts
        # Each program applies its own missing values when it scores.
        features = [Feature(one.name, one.kind, format=one.format) for one in joint_features(before, after)]
        kept = {decision.name for decision in after.decisions}
        self._decisions = [decision.name for decision in before.decisions if decision.name in kept]
        self._has_classes_alike = bool(before.target.classes) == bool(after.target.classes)
        self._positive = positive
        known = (program for program in programs if y is not None or has_target(X, program, reading))
        target = max((program.target for program in known), key=lambda one: len(one.classes), default=None)
        if target and not target.classes:
            target = replace(target, classes=(before.target.classes or after.target.classes))
        if target and not target.classes and before.card and after.card:  # neither has a scale
            target, self._positive = _two_classes(X, y, target, event, reading)
        target = None if self._positive is None else target
        self._all = self._score(stream_rows(X, features, reading, weights=weights))
        with warnings.catch_warnings(action="ignore", category=RulecWarning):
            self._labelled = self._score(_labelled(X, features, reading, target, y, weights) if target else ())

    def results(self, names: Sequence[str], accepted: float | None) -> tuple[dict[str, Any], list[str]]:
        """The fields of a `Difference` that rest on rows, and the lines that tell of them."""
        found: dict[str, Any] = {}
        lines = []
        if self._has_classes_alike:
            found["changes"] = self._changes("prediction").drop(columns="rate")
            if self._positive is not None and self._programs[0].target.classes:
                found["flagged"] = self._switched(lambda rows: rows.is_flagged[1] & ~rows.is_flagged[0])
                found["cleared"] = self._switched(lambda rows: rows.is_flagged[0] & ~rows.is_flagged[1])
                for how in ("flagged", "cleared"):
                    if count := int(self._all.cases[found[how].rows].sum()):
                        lines.append(f"Newly {how}: {self._rows_text(found[how], count)}")
            lines.append(self._changes_text(found["changes"], "prediction"))
        found["decisions"] = {name: self._changes(name) for name in self._decisions}
        lines += (self._changes_text(changes, name) for name, changes in found["decisions"].items())
        risks = self._all.risks
        if risks.size and not np.isnan(risks).any() and not np.array_equal(*risks):
            found["auc"], auc_lines = self._areas(names)
            found["swaps"] = self._swaps(accepted)
            lines += [*auc_lines, *self._swap_lines(found["swaps"], names)]
        if self._are_counts:
            lines.append("Each row counts as the number of cases that it stands for.")
        elif self._is_weighted:
            lines.append("Shares, rates and swaps are weighted; the other numbers of rows are not.")
        return found, lines

    def _score(self, batches: Iterable[Dataset]) -> _Scored:
        moves: defaultdict[str, defaultdict[tuple[Any, ...], _Move]] = defaultdict(lambda: defaultdict(_Move))
        parts: list[tuple[Any, ...]] = [(np.empty((2, 0), np.bool_), np.empty((2, 0)), np.empty(0, np.bool_), [], [])]
        for batch in batches:
            pair = [evaluate(program, batch.table) for program in self._programs]
            ones = np.ones(batch.table.row_count)
            weights = ones if batch.weights is None else np.asarray(batch.weights)
            cases = weights if self._are_counts else ones
            is_event = np.zeros(len(ones), np.bool_)
            if batch.labels is not None:
                is_event = batch.labels.values == batch.labels.target.classes.index(self._positive)
            for name in ["prediction"] * self._has_classes_alike + self._decisions:
                was, _, now, _ = answers = [part for side in pair for part in _with_rule(side, name)]
                changed = (
                    column[(was != now) & (cases > 0)].tolist() for column in (cases, weights, is_event, *answers)
                )
                for count, weight, event, *key in zip(*changed, strict=True):
                    move = moves[name][tuple(key)]
                    move.cases += int(count)
                    move.weight += weight
                    move.events += weight * event
            flags = [(side.predictions == self._positive) & bool(side.program.target.classes) for side in pair]
            parts.append((flags, [_risks(side, self._positive) for side in pair], is_event, weights, cases))
        return _Scored(moves, *map(np.hstack, zip(*parts, strict=True)))

    def _changes(self, name: str) -> pd.DataFrame:
        rows = []
        for key, move in sorted(self._all.moves[name].items(), key=lambda item: -item[1].cases):
            known = self._labelled.moves[name][key]
            rows.append((*key, move.cases, known.events / (known.weight or np.nan)))
        changes = pd.DataFrame(rows, columns=["from", "from_rule", "to", "to_rule", "rows", "rate"])
        changes.attrs = {"rows": int(self._all.cases.sum()), "table": self._table}
        return changes

    def _switched(self, parts_of: Callable[[_Scored], NDArray[Any]]) -> Switched:
        return Switched(np.flatnonzero(parts_of(self._all)), self._labelled.rate(parts_of(self._labelled)))

    def _swaps(self, accepted: float | None) -> Swaps:
        everyone = self._all
        shares = (1 - float(np.average(is_flagged, weights=everyone.weights)) for is_flagged in everyone.is_flagged)
        share = accepted or next((share for share in shares if 0 < share < 1), _USUALLY_ACCEPTED)
        sizes = everyone.weights * (everyone.cases.sum() / everyone.weights.sum())  # weights are relative
        wanted = share * sizes.sum() if self._is_weighted else round(share * sizes.sum())
        first, second = (_CutOff.accepting(wanted, risks, sizes) for risks in everyone.risks)

        def gains(rows: _Scored) -> Floats:
            return np.round(second.accepted(rows.risks[1]) - first.accepted(rows.risks[0]), 12)

        known = self._labelled
        return Swaps(
            share,
            float(gains(everyone).clip(min=0) @ sizes),
            self._switched(lambda rows: gains(rows).clip(min=0)),
            self._switched(lambda rows: -gains(rows).clip(max=0)),
            (known.rate(first.accepted(known.risks[0])), known.rate(second.accepted(known.risks[1]))),
        )

    def _areas(self, names: Sequence[str]) -> tuple[tuple[float, float] | None, list[str]]:
        known = self._labelled
        weights = known.weights.view(Counts) if self._are_counts else known.weights
        first, second = (
            discrimination(risks, known.is_event, weights) if len(risks) else None for risks in known.risks
        )
        if first is None or second is None:
            return None, []
        table = [["", "AUC", "Gini", "KS"]] + [
            [f"  {name}", *(f"{measure.value:.3f}" for measure in (ranked.auc, ranked.gini, ranked.ks))]
            for name, ranked in zip(names, (first, second), strict=True)
        ]
        gap = auc_gap(second, first, known.is_event, weights)
        interval = " (95% interval {:+.3f} to {:+.3f})".format(*gap.interval) if gap.interval else ""
        rows = counted(int(known.cases.sum()), "row")
        title = f"On {rows} with an outcome, the AUC changes by {gap.value:+.3f}{interval}."
        return (first.auc.value, second.auc.value), [title, columns_text(table, left=1)]

    def _swap_lines(self, swaps: Swaps, names: Sequence[str]) -> Iterator[str]:
        count = round(swaps.count)
        yield f"If each accepts the safest {swaps.accepted:.1%}, {count:,} of the rows swap each way."
        for name, switched in zip(names, (swaps.swapped_out, swaps.swapped_in), strict=True) if count else ():
            yield f"  Only {name} accepts {self._rows_text(switched, count)}"
        if None not in swaps.rates:
            was, now = (share_text(rate or 0.0, ".2%") for rate in swaps.rates)
            yield f"  Among the accepted, the share of {cell_text(self._positive)} goes from {was} to {now}."
        listed = max(self._all.cases[side.rows].sum() for side in (swaps.swapped_in, swaps.swapped_out))
        if listed > count > 0 and not self._is_weighted:
            yield "  Rows that tie at a cut-off count in part."

    def _changes_text(self, changes: Any, name: str) -> str:
        of_all = f"{counted(changes.attrs['rows'], 'row')} in {self._table}"
        headline = f"{int(changes['rows'].sum()):,} of {of_all} change their {name}."
        are_amounts = all(program.combine and not program.target.classes for program in self._programs)
        if name == "prediction" and are_amounts and len(changes) > _CHANGES_SHOWN:
            moves = changes["to"] - changes["from"]
            mean = np.average(moves, weights=changes["rows"])
            return f"{headline} They move by {moves.min():+.4g} to {moves.max():+.4g}, and by {mean:+.4g} on average."
        rows = [["  from", "by rule", "to", "by rule", "rows", f"really {cell_text(self._positive)}"]]
        for was, old, now, new, count, *rates in changes.head(_CHANGES_SHOWN).itertuples(index=False):
            rate = "".join(share_text(rate, ".1%") for rate in rates if rate == rate)
            rows.append([f"  {value_text(was)}", _rule_cell(old), value_text(now), _rule_cell(new), f"{count:,}", rate])
        rows = without_empty_columns(rows)  # a card has no deciding rule
        table = [columns_text(rows, left=rows[0].index("rows"))] if rows else []
        rest = [f"  and {len(changes) - _CHANGES_SHOWN:,} more moves"] if len(changes) > _CHANGES_SHOWN else []
        return "\n".join([headline, *table, *rest])

    def _rows_text(self, switched: Switched, count: int) -> str:
        share = None if switched.rate is None else share_text(switched.rate, ".1%")
        rate = "" if share is None else f", of which {share} really are {cell_text(self._positive)}"
        numbers = [str(row + 1) for row in switched.rows[:_ROWS_SHOWN]] + ["..."] * (len(switched.rows) > _ROWS_SHOWN)
        return f"{counted(count, 'row')}{rate} (in the table: {', '.join(numbers)})."


def _labelled(
    X: Any, features: Sequence[Feature], reading: Reading, target: Target, y: Any, weights: Any
) -> Iterable[Dataset]:
    """The rows that have an outcome. Those that were declined have none, in a frame as in a file."""
    truth = () if is_path(X) else values_of(X, target.name if y is None else y)
    outcomes = pd.Series(np.asarray(truth, object).ravel())
    if not outcomes.hasnans:
        return stream_rows(X, features, reading, target, y, weights)
    rows = read_rows(X, features, reading, weights=weights)
    if len(outcomes) != rows.table.row_count:
        raise RulecError(f"the table has {counted(rows.table.row_count, 'row')}, but the target has {len(outcomes):,}")
    if not len(known := np.flatnonzero(outcomes.notna())):
        return ()
    labels = labels_for(target, outcomes.to_numpy()[known])
    weights = None if rows.weights is None else rows.weights[known]
    return [replace(rows, table=rows.table.take(known), labels=labels, weights=weights)]


def _two_classes(X: Any, y: Any, target: Target, given: Any, reading: Reading) -> tuple[Target | None, Label | None]:
    """The true values as a target, and its event, if they are of two classes."""
    truth = target.name if y is None else y
    with warnings.catch_warnings(action="ignore", category=RulecWarning):
        labels = scan_columns(Path(X), [], truth, reading).labels if is_path(X) else as_labels(values_of(X, truth))
    if labels is None or len(labels.target.classes) != 2:
        return None, None
    at = event_position(labels) if given is None else class_position(labels.target, given)
    return replace(labels.target, name=target.name), labels.target.classes[at]


def _with_rule(answers: Answers, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """The prediction or a decision, and the id of the rule that gave it, if a rule did."""
    outputs = {output.name: output for output in outputs_of(answers.program)}
    rule = outputs.get("rule_id" if name == "prediction" else f"{name}_rule_id")
    return answers.column(outputs[name]), answers.column(rule) if rule else np.full(answers.count, None)


def _rule_cell(rule_id: Any) -> str:
    return name_text(rule_id) if isinstance(rule_id, str) else ""


def _risks(answers: Answers, positive: Label | None) -> Floats:
    """What ranks the rows, the riskiest highest. NaN if the rules give only classes, or there is no event."""
    program = answers.program
    if positive is not None:
        if program.card and answers.points is not None:
            is_turned = program.card.flagged not in (None, positive)
            return np.asarray(answers.points * (1.0 if program.card.rising != is_turned else -1.0))
        if answers.probabilities is not None:
            return answers.probabilities[:, program.target.classes.index(positive)]
        if answers.scores is not None and answers.scores.shape[1] == 1:
            return answers.scores[:, 0] * (1.0 if program.target.classes[1] == positive else -1.0)
    return np.full(answers.count, np.nan)


@dataclass(frozen=True)
class _CutOff:
    """Rows of a lower risk are accepted, and `of_ties` of each row at just this risk."""

    risk: float
    of_ties: float

    @classmethod
    def accepting(cls, wanted: float, risks: Floats, sizes: Floats) -> "_CutOff":
        levels, rank = np.unique(risks[sizes > 0], return_inverse=True)
        totals = np.bincount(rank, sizes[sizes > 0])
        at = int(np.searchsorted(totals.cumsum()[:-1], wanted))
        return cls(float(levels[at]), float((wanted - totals[:at].sum()) / totals[at]))

    def accepted(self, risks: Floats) -> Floats:
        return np.where(risks == self.risk, self.of_ties, risks < self.risk)
