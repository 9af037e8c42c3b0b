"""How a program's raw scores divide among its columns: Shapley values for trees, and plain terms for the rest.

Path-dependent TreeSHAP weighs the coalitions of columns by Beta integrals. So it is the integral over t, from 0 to 1,
of each column's effect when every other column is known with probability t. The integrand is a polynomial, which
Gauss-Legendre quadrature takes exactly, with a point for every two columns on a path.

At one point, a fork sends the part `share + pull * surprise` of what reaches it to `yes`. Here `share` is that of the
training rows, and `surprise` is 1 or 0 for the row's own way, less the share. It is 0 instead if the row has left the
path at an earlier fork of the same column. With `kept` the product of the shares at those earlier forks,
`spread = kept * (1 - t) + t` and `pull = t / spread`. The fork gives its column
`surprise * reach * (mean at yes - mean at no) * kept / spread**2`, times the weight of the point.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import class_position, unused_name
from rulec.base.options import require_choice
from rulec.base.phrases import read_phrases
from rulec.tables.header import listed
from rulec_runtime.branches import shared_counts
from rulec_runtime.cards import REASONS
from rulec_runtime.elements import Structure, once_per_program
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Label, Link, RuleList, Sum, Test, Vote
from rulec_runtime.reasons import against
from rulec_runtime.text import plain_text

TOLERANCE = 1e-9
"""Of `Attribution.size`: how far the contributions of two languages may differ."""

_NOISE = 1e-12  # of `Attribution.size`: a contribution within it is rounding, and no reason
_IMPORT_AGAIN = "If an earlier rulec imported this model, import it again"

Numbers = NDArray[np.float64]


class Fork(NamedTuple):
    """Nodes are numbered within a tree: the forks, each before its children, and then the leaves as their rules."""

    test: Test
    column: int
    yes: int
    no: int
    earlier: int  # the child, on the way here, of the last fork of the same column; or else 0
    share: float  # of the training rows that come here, those that go to `yes`


@dataclass(frozen=True)
class Tree:
    position: int  # of its list
    forks: list[Fork]
    points: int  # of quadrature
    leaves: dict[int, Numbers]  # by score


@dataclass(frozen=True)
class Lookup:
    """A list that is one column's term."""

    position: int
    column: int
    addends: dict[int, Numbers]  # by score and rule


@dataclass(frozen=True)
class Line:
    """A linear term, with its slopes in the unit of the scores."""

    position: int
    column: int
    slopes: Numbers


@dataclass(frozen=True)
class Attribution:
    """A raw score is its `base` plus a contribution for each column. `size` is the largest base or addend."""

    columns: tuple[str, ...]
    classes: tuple[Label, ...]  # of the scores, if there are several
    base: Numbers
    trees: list[Tree]
    lookups: list[Lookup]
    lines: list[Line]
    size: float

    @cached_property
    def titles(self) -> list[str]:
        """For a table: each score's columns and then its base."""
        prefixes = [f"{plain_text(label)}:" for label in self.classes] or [""]
        titles: dict[str, None] = {}
        for title in (prefix + name for prefix in prefixes for name in (*self.columns, "base")):
            titles[unused_name(title, titles)] = None
        return list(titles)


@dataclass(frozen=True)
class Ranking:
    """A row's reasons are the phrases whose columns together move one score most in one direction, beyond `floor`."""

    score: int
    sign: int
    phrases: tuple[str, ...]
    phrase_of: tuple[int, ...]  # by column
    floor: float

    @property
    def by_column(self) -> list[str]:
        return [self.phrases[phrase] for phrase in self.phrase_of]

    def reasons(self, contributions: Numbers) -> NDArray[np.intp]:
        """From contributions by row, score and column. Past its last reason, a row has the number of phrases."""
        moved = np.zeros((len(contributions), len(self.phrases) + REASONS))
        for column, phrase in enumerate(self.phrase_of):
            moved[:, phrase] += self.sign * contributions[:, self.score, column]
        order = np.argsort(-moved, axis=1, kind="stable")[:, :REASONS]
        return np.where(np.take_along_axis(moved, order, axis=1) > self.floor, order, len(self.phrases))


@once_per_program
def attribution_of(program: Structure) -> Attribution:
    total = _total_of(program)
    factor = total.scale / total.divisor
    precision = np.float32 if total.float32 else np.float64
    base = np.array(total.start, precision).astype(np.float64) * factor + np.array(total.bias or 0.0)
    owner = {feature.name: _owner(program, feature.name) for feature in program.tested}
    plain = {
        position: sorted({owner[test.feature] for rule in rule_list.rules for test in rule.tests})
        for position, rule_list in enumerate(program.lists)
        if any(rule.weight is None for rule in rule_list.all_rules)
    }
    _require_terms(program, plain)
    columns = _columns(program, [*owner.values(), *(" & ".join(names) for names in plain.values() if names)])
    column_of = {name: columns[title] for name, title in owner.items()}
    trees = []
    lookups = []
    for position, rule_list in enumerate(program.lists):
        addends = _addends(program, rule_list).astype(precision).astype(np.float64) * factor
        scores = range(rule_list.slot or 0, (rule_list.slot or 0) + len(addends))
        if not rule_list.rules:
            base[scores] += addends[:, 0]
        elif position in plain:
            average = (rule_list.average or 0.0) * factor
            base[scores] += average
            by_score = dict(zip(scores, addends - average, strict=True))
            lookups.append(Lookup(position, columns[" & ".join(plain[position])], by_score))
        else:
            forks, points, shares = _tree(rule_list, column_of)
            base[scores] += addends @ shares
            trees.append(Tree(position, forks, points, dict(zip(scores, addends, strict=True))))
    lines = [
        Line(position, column_of[term.feature], np.array(term.slopes) * factor)
        for position, term in enumerate(program.terms)
    ]
    tables = [table for tree in trees for table in tree.leaves.values()]
    tables += [table for lookup in lookups for table in lookup.addends.values()]
    size = float(np.abs(np.concatenate([base, *tables])).max())
    classes = program.target.classes if len(base) > 1 else ()
    return Attribution(tuple(columns), classes, base, trees, lookups, lines, size)


def ranking_of(program: Structure, phrases: Any, positive_class: Any, is_needed: bool = False) -> Ranking | None:
    """Unless one is needed or asked for, None for a program with reasons of its own or with many classes."""
    is_needed = is_needed or phrases is not None or positive_class is not None
    if not is_needed and (against(program) or len(program.target.classes) > 2):
        return None
    if against(program):
        raise RulecError("these rules hold their own reasons; to reword one, edit its `because` in the rules file")
    attribution = attribution_of(program)
    given = {} if phrases is None else read_phrases(phrases)
    if phrases is not None and not given.keys() & set(attribution.columns):
        raise RulecError(f"the reasons name none of the model's columns, such as {attribution.columns[0]!r}")
    used = dict.fromkeys(_owner(program, feature.name) for feature in program.tested)
    if phrases is not None and (unworded := [name for name in used if name not in given]):
        message = f"the reasons have no phrase for {listed(unworded)}, so a row may get a column's name as its reason"
        warnings.warn(message, RulecWarning, stacklevel=2)
    numbers: dict[str, int] = {}
    phrase_of = [numbers.setdefault(given.get(name, name), len(numbers)) for name in attribution.columns]
    score = 0
    sign = 1
    if not program.target.classes:
        require_choice("for a number, the positive class", positive_class or "high", ("high", "low"))
        sign = -1 if positive_class == "low" else 1
    else:
        event = explained_class(program, positive_class)
        score, sign = (event, 1) if attribution.classes else (0, 1 if event else -1)
    return Ranking(score, sign, tuple(numbers), tuple(phrase_of), _NOISE * attribution.size)


def quadrature(count: int) -> tuple[Numbers, Numbers]:
    """The points and weights that integrate, from 0 to 1, any polynomial of a degree below twice the count."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def explained_class(program: Structure, given: Any) -> int:
    """The class that is given or recorded, or whose name says so, or that a card flags, or else the rarer one."""
    from rulec.tables.labels import named_event  # which loads pandas

    classes = program.target.classes
    if given is None:
        given = next(iter(dict(program.made).get("positive_class", ())), None)
    if given is not None:
        return class_position(program.target, given)
    if len(classes) != 2:
        raise RulecError("name the class that the reasons should explain, with --positive-class (positive_class=)")
    if (named := named_event(classes)) is not None:
        return named
    if program.card:
        return class_position(program.target, program.card.flagged)
    usual = attribution_of(program).base
    if len(usual) == 2:
        return int(usual[1] <= usual[0])
    return int(usual[0] <= (0.5 if _total_of(program).link is Link.IDENTITY else 0))


def _total_of(program: Structure) -> Sum:
    if isinstance(program.combine, Sum):
        return program.combine
    default = program.lists[0].default
    if isinstance(program.combine, Vote) or (program.target.classes and default.probabilities is None):
        raise RulecError("contributions divide a score or a probability, and these rules give neither")
    if default.weight is None:
        raise RulecError(
            "contributions need a tree with its leaves' weights, and this is a rule list, for which `predict` names "
            f"the deciding rule. {_IMPORT_AGAIN}"
        )
    return Sum((0.0,) * max(len(program.target.classes), 1))


def _addends(program: Structure, rule_list: RuleList) -> Numbers:
    """By score and rule. The scores of a single tree of classes are their probabilities."""
    has_classes = program.combine is None and program.target.classes
    values = [rule.probabilities if has_classes else rule.outcome for rule in rule_list.all_rules]
    return np.array(values, np.float64).reshape(len(values), -1).T


def _owner(program: Structure, name: str) -> str:
    """A value that is derived from one raw column counts for that column."""
    sources = _sources(program, name)
    return sources[0] if len(sources) == 1 else name


def _sources(program: Structure, name: str) -> tuple[str, ...]:
    return program.sources(name) if program.lets else (name,)


def _columns(program: Structure, owners: list[str]) -> dict[str, int]:
    """As in the models' libraries, an unused column has its place too, unless it only serves a derived value."""
    sources = {source for feature in program.tested for source in _sources(program, feature.name)} - set(owners)
    names = [feature.name for feature in program.features if feature.name not in sources]
    return {name: column for column, name in enumerate(dict.fromkeys([*names, *owners]))}


def _require_terms(program: Structure, plain: dict[int, list[str]]) -> None:
    """A list without weights is taken as a term, unless it is a tree that has lost them."""
    for position, names in plain.items():
        rule_list = program.lists[position]
        was_tree = re.fullmatch(r"tree\d+", rule_list.name) or any(rule.weight for rule in rule_list.all_rules)
        if names and rule_list.average is None and not program.card and (was_tree or program.combine is None):
            raise RulecError(
                f"contributions need the weight of every leaf, and list {rule_list.name} lacks some. {_IMPORT_AGAIN}"
            )


def _tree(rule_list: RuleList, column_of: dict[str, int]) -> tuple[list[Fork], int, Numbers]:
    """The forks, the points that they need, and each leaf's share of all training rows."""
    count = len(rule_list.rules)
    tests: list[Test] = []
    children = [0] * (2 * count + 1)  # each fork's `yes` and `no`, and last the root
    for link, node, test in _links(rule_list):
        children[link] = node
        tests += [test] if test else []
    weights = [0.0] * count + [rule.weight or 0.0 for rule in rule_list.all_rules]
    for fork in reversed(range(count)):
        weights[fork] = weights[children[2 * fork]] + weights[children[2 * fork + 1]]
    forks = []
    most_columns = 0
    reach = [1.0] * len(weights)
    last_turns: dict[int, dict[int, int]] = {0: {}}
    for fork, test in enumerate(tests):
        yes, no = children[2 * fork : 2 * fork + 2]
        column = column_of[test.feature]
        share = weights[yes] / weights[fork] if weights[fork] else 0.5
        turns = last_turns.pop(fork)
        forks.append(Fork(test, column, yes, no, turns.get(column, 0), share))
        most_columns = max(most_columns, len(turns) + (column not in turns))
        for child, part in ((yes, share), (no, 1 - share)):
            reach[child] = reach[fork] * part
            if child < count:
                last_turns[child] = turns | {column: child}
    return forks, (most_columns + 1) // 2, np.array(reach[count:])


def _links(rule_list: RuleList) -> Iterator[tuple[int, int, Test | None]]:
    """Each node after the link that leads to it: twice its parent's number, and 1 more for `no`."""
    count = len(rule_list.rules)
    link = -1
    forks = 0
    passed: list[int] = []
    for position, (shared, rule) in enumerate(shared_counts(rule_list)):
        if shared != len(passed) or forks + len(rule.tests) - shared > count:
            raise _not_a_tree(rule_list, rule.id)
        for test in rule.tests[shared:]:
            yield link, forks, test
            passed.append(forks)
            link = 2 * forks
            forks += 1
        yield link, count + position, None
        link = 2 * passed.pop() + 1
    if passed:
        raise _not_a_tree(rule_list, rule_list.default.id)
    yield link, 2 * count, None


def _not_a_tree(rule_list: RuleList, rule: str) -> RulecError:
    return RulecError(
        f"contributions need a tree, and list {rule_list.name} stops being one at rule {rule}. "
        "Undo the edit, or import the model again"
    )
