"""Merging finished lists. No row loses its rule, so a row on which all the lists agree keeps its answer.

Any interleaving of two lists gives each row the answer of one or the other, so agreement is kept, and the result is no
longer than the two together. Where no order suits all the conflicts, exceptions put the rest right.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import Box, intersection, overlap, positions
from rulec.analysis.search import steps_each
from rulec.base import progress
from rulec.evaluation.counts import rule_counts
from rulec.learners.assembly import with_counts
from rulec.learners.merge.claims import Claim, Claims, Space, aligned, by_class, claims_of, expand
from rulec.learners.merge.conflicts import Dispute, Ground, Ruling, conflict_counts, like_pairs, rule_on
from rulec.learners.merge.counting import Part, Rows, count_covered
from rulec.learners.merge.listing import as_program, by_precision
from rulec.learners.merge.tidying import widened, without_redundant
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Derived, Feature, Program, RuleList, Seen, Target, Vote
from rulec_runtime.text import counted, format_condition, name_text, value_text

Named = Sequence[tuple[str, Program]]
MAX_RULES = 2_000  # in each input, and in each merged list
MAX_OVERLAPS = 100_000
_GROUNDS = {
    Ground.FEWER_ERRORS: "it makes fewer errors there",
    Ground.MORE_PRECISE: "a tie, and it is more precise on its own rows",
    Ground.LARGER: "a tie, and it decides more rows",
    Ground.EARLIER: "a tie, and its list was given first",
}


def distinctly_named(names: Sequence[str], programs: Sequence[Program]) -> Named:
    """A name that is given twice gets its position added."""
    uses = Counter(names)
    distinct = [name if uses[name] == 1 else f"{name}#{position}" for position, name in enumerate(names, 1)]
    return list(zip(distinct, programs, strict=True))


def shared_declarations(lists: Named) -> Program:
    """A program that declares all that the lists do, and holds them side by side, so that it needs what they need."""
    if len(lists) < 2:
        raise RulecError(f"merging needs at least two lists; got {len(lists)}")
    for name, program in lists:
        if program.combine is not None:
            form = "vote" if isinstance(program.combine, Vote) else "sum"
            raise RulecError(f"{name} is a {form}; only first-match lists can be merged")
    rules = tuple(program.lists[0] for _, program in lists)
    shared = Program(_shared_features(lists), _shared_target(lists), rules)
    shared = replace(shared, lets=_shared_lets(lists, shared), decisions=_shared_decisions(lists))
    return replace(shared, seen=tuple(_shared_categories(lists, shared.inputs)))


def _shared_lets(lists: Named, shared: Program) -> tuple[Derived, ...]:
    first_seen: dict[str, tuple[str, Derived]] = {}
    for name, program in lists:
        for let in program.lets:
            source, known = first_seen.setdefault(let.name, (name, let))
            if let.name in shared.variables:
                raise RulecError(f"{let.name!r} is derived in {name} and a column in another list; rename one")
            if known != let:
                raise RulecError(f"{let.name!r} has another formula in {source} than in {name}; rename one")
    return tuple(let for _, let in first_seen.values())


def _shared_decisions(lists: Named) -> tuple[RuleList, ...]:
    """No rows can settle a conflict between two policies."""
    deciding = [(name, program.decisions) for name, program in lists if program.decisions]
    for name, decisions in deciding:
        if decisions != deciding[0][1]:
            raise RulecError(f"{deciding[0][0]} and {name} have different decisions; keep them in one of the two")
    return deciding[0][1] if deciding else ()


def _shared_categories(lists: Named, inputs: Sequence[Feature]) -> Iterator[Seen]:
    """The categories seen in learning, where every list that tests the feature has a record of them."""
    for feature in inputs:
        records = [
            next((seen.members for seen in program.seen if seen.feature == feature.name), ())
            for _, program in lists
            if any(tested.name == feature.name for tested in program.inputs)
        ]
        if all(records):
            yield Seen(feature.name, tuple(sorted({member for members in records for member in members})))


def _shared_features(lists: Named) -> tuple[Feature, ...]:
    first_seen: dict[str, tuple[str, Feature]] = {}
    for name, program in lists:
        for feature in program.features:
            source, known = first_seen.setdefault(feature.name, (name, feature))
            if difference := _difference(known, feature):
                where = difference.format(source, name)
                raise RulecError(f"feature {feature.name!r} {where}; declare it alike in both")
    return tuple(feature for _, feature in first_seen.values())


def _difference(first: Feature, second: Feature) -> str | None:
    """In words, with a gap for the name of each list."""
    if first.kind is not second.kind:
        return f"is declared {first.kind} in {{}} and {second.kind} in {{}}"
    if first.format and second.format and first.format.unit != second.format.unit:
        return "has another unit in {} than in {}"
    if {*first.missing_ranges, *first.missing_members} != {*second.missing_ranges, *second.missing_members}:
        return "has other values that mean missing in {} than in {}"
    return "has other special codes in {} than in {}" if set(first.codes) != set(second.codes) else None


def _shared_target(lists: Named) -> Target:
    """A list may lack some of the classes, but not all."""
    (source, first), *others = lists
    for name, program in others:
        if program.target.name != first.target.name:
            raise RulecError(
                f"the targets differ: {source} predicts {first.target.name!r} and {name} {program.target.name!r}"
            )
    for name, program in lists:
        if not program.target.classes:
            raise RulecError(f"merging needs classes, but target {program.target.name!r} is a number in {name}")
    classes = list(first.target.classes)
    for name, program in others:
        labels = program.target.classes
        if type(labels[0]) is not type(classes[0]) or set(labels).isdisjoint(classes):
            ours, theirs = (", ".join(map(value_text, some)) for some in (first.target.classes, labels))
            raise RulecError(
                f"the classes of target {first.target.name!r} clash: {source} has {ours} and {name} has {theirs}"
            )
        classes += [label for label in labels if label not in classes]
    return Target(first.target.name, tuple(classes), first.target.format)


@dataclass(frozen=True)
class Merged:
    """In words: which rules were widened, and what each conflict was and how it was settled."""

    program: Program
    widenings: list[str]
    conflicts: list[str]


def merge_lists(lists: Named, declared: Program, data: Part, scope_limit: float, disjoint: bool) -> Merged:
    if not data.table.row_count:
        raise RulecError("the data has no labelled rows to settle conflicts on")
    for name, program in lists:
        _check_size(name, len(program.rules))
    data = replace(data, table=data.table.with_derived(declared.needed_lets))
    sets = [claims_of(given.lists[0].all_rules, declared.tested, declared.target, name) for name, given in lists]
    merger = _Merger(data, scope_limit)
    with progress.stage("resolving conflicts"):
        while len(sets) > 1:
            merged = list(map(merger.merge, sets[::2], sets[1::2]))
            sets = merged + sets[2 * len(merged) :]
    merged_list = as_program(_disjoint(sets[0], data) if disjoint else sets[0], declared.target).lists
    program = replace(declared, lists=merged_list)
    seen = tuple(seen for seen in declared.seen if program.variables[seen.feature] in program.inputs)
    program = replace(with_counts(program, rule_counts(program, data.table, data.goal)), seen=seen)
    return Merged(program, merger.widenings, merger.conflicts)


class _Merger:
    """Merges two lists at a time, and keeps a record."""

    def __init__(self, data: Part, scope_limit: float) -> None:
        self._data, self._scope_limit = data, scope_limit
        self.widenings: list[str] = []
        self.conflicts: list[str] = []

    def merge(self, left: Claims, right: Claims) -> Claims:
        left, right = aligned([left, right])
        rows, split = Rows(self._data, left.space), len(left.claims)
        for ours, theirs, box in list(like_pairs(left, right, self._scope_limit)):
            left, right = self._scoped(left, ours, box, rows), self._scoped(right, theirs, box, rows)
        rules = left.holding([*left.claims, *right.claims])
        dispute = Dispute(rules, open_conflicts(rules, split))
        decided = [*rows.decided(left.boxes), *rows.decided(right.boxes)]
        rulings = rule_on(dispute, conflict_counts(rows, decided, dispute))
        order = best_order(rulings, split, len(rules.claims))
        rank = np.argsort(order).tolist()
        for ruling in rulings:
            in_order = rank[ruling.winner] < rank[ruling.loser]
            self.conflicts.append(ruling_text(ruling, in_order, rules, self._data.goal.target))
        merged = interleaved(rules, split, order, rulings)
        _check_size("the merged list", len(merged.claims) - 1)
        return without_idle(merged)

    def _scoped(self, rules: Claims, place: int, box: Box, rows: Rows) -> Claims:
        """A wider rule conflicts with later ones of its own list. It wins unless that adds errors."""
        claim = rules.claims[place]
        if box == claim.box:
            return rules
        wider = rules.holding([*rules.claims[:place], claim.with_box(box), *rules.claims[place + 1 :]])
        if _correct(wider, rows) < _correct(rules, rows):
            return rules
        self.widenings.append(scoping_text(claim, box, rules.space))
        return wider


def _correct(ordered: Claims, rows: Rows) -> int:
    return int(rows.counts(rows.decided(ordered.boxes))[np.arange(len(ordered.claims)), ordered.labels].sum())


def _disjoint(ordered: Claims, data: Part) -> Claims:
    """The same answers from rules that overlap none of another class. Those with the most rows grow first."""
    with progress.stage("expanding the list into boxes"):
        rules, default = expand(ordered), ordered.claims[-1]
        sizes = count_covered(data, rules).sum(axis=1)[:-1]
        rules = rules.take(np.lexsort(([len(box) for box in rules.boxes], -sizes)).tolist())
        rules = without_redundant(widened(rules, skipped=[default.label]))
    if not all(rules.boxes):  # no row reaches the default's class, and one other class has them all
        return rules.take([0])
    order = by_precision(range(len(rules.claims)), rules.labels, count_covered(data, rules))
    return rules.holding([*rules.take(order).claims, default])


def _check_size(name: str, rules: int) -> None:
    if rules > MAX_RULES:
        raise RulecError(f"{name} has {rules:,} rules; merging takes lists of at most {MAX_RULES:,}")


def open_conflicts(rules: Claims, split: int) -> list[tuple[int, int]]:
    """The pairs of different classes that some row reaches, in the list before `split` and the list from it on.

    A pair that the search cannot decide within its cap counts as a conflict, which does no harm.
    """
    obstacles, kin = rules.obstacles(), by_class(rules.labels)
    pairs = [
        (ours, split + distance)
        for ours, claim in enumerate(rules.claims[:split])
        for distance in positions((obstacles.touching(claim.box) & ~kin[claim.label]) >> split)
    ]
    if len(pairs) > MAX_OVERLAPS:
        raise RulecError(
            f"{len(pairs):,} pairs of rules of different classes overlap; the limit is {MAX_OVERLAPS:,}, "
            "so use shorter lists"
        )
    obstacles.steps = steps_each(len(pairs))

    def is_reached(ours: int, theirs: int) -> bool:
        shared = intersection(rules.claims[ours].box, rules.claims[theirs].box) or {}
        return obstacles.escape(shared, (1 << ours) - 1 | (1 << theirs) - (1 << split)) is not None

    return [pair for pair in pairs if is_reached(*pair)]


def best_order(rulings: Sequence[Ruling], split: int, size: int) -> list[int]:
    """The interleaving that goes against the fewest rulings; those that the rows decided count above all others."""
    regret = np.zeros((2, split, size - split), np.int64)  # of putting the first list's rule, or the second's, first
    for ruling in rulings:
        ours, theirs = sorted((ruling.winner, ruling.loser))
        weight = len(rulings) + 1 if ruling.ground is Ground.FEWER_ERRORS else 1
        regret[int(ruling.loser >= split), ours, theirs - split] = weight
    # costs[i, j]: the regret of placing our rule i when j of theirs have been placed.
    costs = np.zeros((split, size - split + 1), np.int64)
    costs[:, :-1] += regret[0, :, ::-1].cumsum(axis=1)[:, ::-1]
    costs[:, 1:] += regret[1].cumsum(axis=1)
    # Sorting by the number of theirs that come before it, with ours first on a tie, weaves the two together.
    places = [*_cheapest_rising(costs), *range(size - split)]
    return sorted(range(size), key=places.__getitem__)


def _cheapest_rising(costs: NDArray[np.int64]) -> list[int]:
    """A column for each line, never to the left of the one before, at the least total cost."""
    totals = costs.copy()
    for line in range(1, len(totals)):
        totals[line] += np.minimum.accumulate(totals[line - 1])
    columns = [costs.shape[1] - 1]
    for line in totals[::-1]:
        columns.append(int(line[: columns[-1] + 1].argmin()))
    return columns[:0:-1]


def interleaved(rules: Claims, split: int, order: Sequence[int], rulings: Sequence[Ruling]) -> Claims:
    """The claims in that order, each after its exceptions, up to the first that holds on every row."""
    winners: dict[int, set[int]] = {}
    for ruling in rulings:
        if ruling.ground is Ground.FEWER_ERRORS:
            winners.setdefault(ruling.loser, set()).add(ruling.winner)
    claims: list[Claim] = []
    for position, place in enumerate(order):
        if place in winners:
            later = [other for other in order[position:] if (other < split) != (place < split)]
            claims += _exceptions(rules, place, later, winners[place])
        claims.append(rules.claims[place])
    conditional = list(takewhile(lambda claim: claim.box, claims))
    return rules.holding(claims[: len(conditional) + 1])


def _exceptions(rules: Claims, place: int, later: Sequence[int], winners: set[int]) -> Iterator[Claim]:
    """The overlaps that the claim lost to `later` ones of the other list.

    A winner only applies where the rules before it do not, so those keep their overlaps for the claim.
    """
    claim = rules.claims[place]
    wanted, backwards = [], []
    for other in reversed(later):
        if (shared := intersection(claim.box, rules.claims[other].box)) is None:
            continue
        if other in winners:
            wanted.append(shared)
            backwards.append(rules.claims[other].with_box(shared))
        elif any(overlap(shared, box) for box in wanted):
            backwards.append(claim.with_box(shared))
    return reversed(backwards)


def without_idle(ordered: Claims) -> Claims:
    """Drop each rule whose rows, if it has any, would get the same class from later rules. The default stays."""
    size, kin = len(ordered.claims), by_class(ordered.labels)
    obstacles = ordered.obstacles(searches=size * size)
    kept = (1 << size) - 1

    def would_change(place: int, other: int) -> bool:
        shared = intersection(ordered.claims[place].box, ordered.claims[other].box) or {}
        return obstacles.escape(shared, kept & ~(1 << place) & (1 << other) - 1) is not None

    for place in reversed(range(size - 1)):
        rivals = obstacles.touching(ordered.claims[place].box) & kept & ~kin[ordered.claims[place].label]
        if not any(would_change(place, place + distance) for distance in positions(rivals >> place)):
            kept ^= 1 << place
    return ordered.take(positions(kept))


def scoping_text(claim: Claim, box: Box, space: Space) -> str:
    before, after = (format_condition(space.condition(one)) for one in (claim.box, box))
    return f"{_name(claim)} is widened from {before} to {after}"


def ruling_text(ruling: Ruling, in_order: bool, rules: Claims, target: Target) -> str:
    """`in_order` says whether the ruling's winner stands before its loser. If not, only a tie is overruled."""
    first, second = (rules.claims[place] for place in sorted((ruling.winner, ruling.loser)))
    said = [value_text(target.classes[claim.label]) for claim in (first, second)]
    shared = rules.space.condition(intersection(first.box, second.box) or {})
    where = f"where {format_condition(shared)}" if shared else "where no other rule applies"
    rows = counted(sum(ruling.rows), "row")
    if sum(ruling.rows):
        rows += f" ({ruling.rows[first.label]:,} {said[0]}, {ruling.rows[second.label]:,} {said[1]})"
    winner, loser = _name(rules.claims[ruling.winner]), _name(rules.claims[ruling.loser])
    if in_order:
        outcome = f"{winner} wins: {_GROUNDS[ruling.ground]}"
    elif ruling.ground is Ground.FEWER_ERRORS:
        outcome = f"{winner} wins: {_GROUNDS[ruling.ground]}, so {loser} is split"
    else:
        outcome = f"{loser} wins: a tie, and other conflicts put it first"
    return f"{_name(first)} says {said[0]} and {_name(second)} says {said[1]} {where}\n  {rows}; {outcome}"


def _name(claim: Claim) -> str:
    assert claim.rule is not None
    return f"{claim.source}:{name_text(claim.rule.id)}"
