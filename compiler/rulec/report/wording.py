"""Tests, labels, figures and records as a reader who does not know the rule language would have them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from rulec.evaluation.intervals import Estimate
from rulec_runtime.ir import Feature, Label, Members, Missing, Outcome, Program, Range, Target, Test
from rulec_runtime.text import number_text, plain_text, share_text, string_text

Style = Callable[[float], str]

_NAMES_SHOWN = 8
_MOST_DIGITS = 4
_ANSWERS = ("yes", "no", "true", "false")
_MADE_TITLES = {
    "rulec": "Version of rulec",
    "rows": "Rows learned from",
    "data": "Hash of the data",
    "holdout": "Share held out",
    "cutoff": "Cut-off of the model",
    "weights": "Case weights",
    "class_weight": "Class weights",
    "ban": "Banned",
    "ignore": "Left out",
    "counts": "Cases in a row",
    "positive_class": "The event",
    "split_by": "Held out: the latest by",
    "value": "Value to catch",
    "special": "Special codes looked for",
    "increasing": "Risk never falls with",
    "decreasing": "Risk never rises with",
    "peak": "Risk has one peak in",
    "valley": "Risk has one valley in",
    "max_flagged": "Largest share to flag",
    "min_precision": "Least precision",
    "never_missing": "Never missing when learned",
    "many_categories": "Too many categories to list",
    "pin": "Pinned rules",
    "pinned_lists": "Lists with fixed bands",
    "only_pinned": "No other lists",
    "start_from": "Started from the rules",
    "refreshed_rows": "Rows refreshed on",
    "refreshed_data": "Hash of those rows",
}


def visible(text: str) -> str:
    """Text in which nothing hides: if it is empty, padded or unprintable, it is quoted and escaped."""
    return text if text and text.isprintable() and text == " ".join(text.split()) else string_text(text)


def label_words(value: Outcome) -> str:
    return visible(plain_text(value))


def class_words(target: Target, label: Outcome) -> str:
    """In a sentence, a bare "yes", letter or number would not read as a class."""
    words = label_words(label)
    is_word = words[0].isalpha() and len(words) > 1 and words.casefold() not in _ANSWERS
    return words if is_word else f"{visible(target.name)} = {words}"


def code_words(feature: Feature | None, value: float) -> str:
    reason = next((code.reason for code in feature.special if code.value == value), None) if feature else None
    return f"the code {number_text(value)}" + (f" ({visible(reason)})" if reason else "")


def test_words(test: Test, feature: Feature | None = None) -> str:
    """What follows the feature's name."""
    if isinstance(test, Missing):
        return "is not missing" if test.negated else "is missing"
    if isinstance(test, Members):
        words = _members_words(test, feature)
    else:
        words = _range_words(test) + "".join(f", or is {code_words(feature, code)}" for code in test.or_codes)
    return words + (", or is missing" if test.or_missing else "")


def joined(words: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else words[0]


def some_of(names: Sequence[str], limit: int = _NAMES_SHOWN) -> str:
    rest = [f"{len(names) - limit:,} more"] if len(names) > limit else []
    return joined([*map(visible, names[:limit]), *rest])


def percent(value: float, digits: int = 1) -> str:
    return share_text(value, f".{digits}%")


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def score(value: float) -> str:
    """A measure such as the AUC."""
    return f"{value:z.3f}".replace("-", "−")


def tenths(value: float) -> str:
    return f"{value:,.1f}"


def signed(value: float) -> str:
    """What a band adds, with all its digits."""
    return change_words(value, lambda size: outcome_words(float(size)))


def times(value: float) -> str:
    return f"{value:,.2f}"


def outcome_words(value: Outcome) -> str:
    """A predicted number keeps all its digits."""
    return f"{value + 0.0:,}".removesuffix(".0") if isinstance(value, float) else label_words(value)


def interval_words(estimate: Estimate, style: Style) -> str:
    """Nothing, if the ends cannot be told apart. A narrow range of shares gets more digits than a wide one."""
    if estimate.interval is None:
        return ""
    low, high = estimate.interval
    ends = [(style(low), style(high))]
    if style is percent:
        ends = [(percent(low, digits), percent(high, digits)) for digits in range(high - low < 0.03, _MOST_DIGITS)]
    return next((f"{first} to {last}" for first, last in ends if first != last), "")


def change_words(step: float, style: Style) -> str:
    """With its sign, unless it rounds to nothing. Shares change by percentage points."""
    size = f"{100 * abs(step):.1f}" if style is percent else style(abs(step))
    return size if not size.strip("0.") else ("+" if step > 0 else "−") + size


def has_own_costs(program: Program) -> bool:
    """Whether the rules were made to give another class than the likeliest."""
    return any(name in ("class_weight", "costs", "max_flagged", "min_precision", "cutoff") for name, _ in program.made)


def made_lines(program: Program) -> Iterator[tuple[str, str]]:
    """The file's record of how it was made."""
    for name, values in program.made:
        title = _MADE_TITLES.get(name) or name.replace("_", " ").capitalize()
        yield title, _made_words(name, values, program.target.classes)


def _made_words(name: str, values: Sequence[Any], classes: Sequence[Label]) -> str:
    texts = list(map(label_words, values))
    if name.endswith("rows") and len(values) == 1 and isinstance(values[0], int):
        return f"{values[0]:,}"
    if name == "class_weight" and len(values) % 2 == 0:
        return ", ".join(map("=".join, zip(texts[::2], texts[1::2], strict=True)))
    if name == "costs" and len(values) == len(classes) ** 2:
        cells = zip(product(map(label_words, classes), repeat=2), texts, strict=True)
        unusual = [
            f"{cost} for taking {true} for {said}" for (true, said), cost in cells if true != said and cost != "1"
        ]
        rest = ["1 for any other mistake"] if len(unusual) < len(values) - len(classes) else []
        return "; ".join([*unusual, *rest]) if unusual else "1 for any mistake"
    return ", ".join(texts)


def _members_words(test: Members, feature: Feature | None) -> str:
    def quoted(member: Outcome) -> str:
        if feature and feature.special and isinstance(member, int | float):
            return code_words(feature, member)
        return f"“{string_text(member)[1:-1]}”" if isinstance(member, str) else plain_text(member)

    if not test.members:
        return "has any value" if test.negated else "is in an empty set"
    order = feature.order if feature else ()
    places = [place for place, member in enumerate(order) if member in test.members]
    if len(places) == len(test.members) > 2 and places[-1] - places[0] == len(places) - 1:
        return f"is {'not ' * test.negated}from {quoted(order[places[0]])} to {quoted(order[places[-1]])}"
    members = list(map(quoted, test.members))
    if not test.negated:
        return f"is {joined(members, 'or')}" if len(members) <= 3 else f"is one of {', '.join(members)}"
    if len(members) > 2:
        return f"is none of {', '.join(members)}"
    return f"is not {members[0]}" if len(members) == 1 else f"is neither {joined(members, 'nor')}"


def _range_words(test: Range) -> str:
    ends = []
    if test.lower:
        ends.append(f"{'at least' if test.lower.closed else 'above'} {number_text(test.lower.value)}")
    if test.upper:
        ends.append(f"{'at most' if test.upper.closed else 'below'} {number_text(test.upper.value)}")
    return f"is {joined(ends)}"
