"""What makes derived values valid: known names, the right kinds, no cycle, and no step that could overflow."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from rulec.base.names import nearest, suggestion
from rulec.language.limits import MAX_FORMULA_DEPTH, MAX_LETS
from rulec.language.problems import Finding
from rulec_runtime.formulas import LARGEST_OPERAND, OF_DATES, OF_NUMBERS, SMALLEST_OPERAND, formula_text, names_of
from rulec_runtime.ir import Call, DateConstant, Derived, Feature, Formula, Kind, Name
from rulec_runtime.text import counted, name_text

_OPERATORS = ("+", "-", "*", "/", "negative")
_WIDEST_POWER = 300  # of ten, in either direction, that a double holds with all its digits
_DIGITS = 16  # that a difference can lose

AS_DATE = "as a date"
"""The part of a finding about an argument that had to be a date."""


def unknown_name(name: str, known: Collection[str], advice: str = "declare it with a 'feature' line") -> str:
    match = nearest(name, known)
    return f"unknown feature {name_text(name)}; {advice if match is None else f'did you mean {name_text(match)}?'}"


def check_lets(lets: Sequence[Derived], features: Sequence[Feature]) -> Iterator[Finding]:
    if len(lets) > MAX_LETS:
        yield Finding(f"a file has at most {MAX_LETS} derived values", lets[MAX_LETS])
        return
    kinds = {feature.name: feature.kind for feature in features}
    for let in lets:
        if let.name in kinds:
            yield Finding(f"a column or another derived value is named {name_text(let.name)}; choose another name", let)
        kinds.setdefault(let.name, Kind.NUMBER)
    for let in lets:
        mistakes = list(_check(let.formula, kinds))
        yield from mistakes
        if not mistakes and not list(names_of(let.formula)):
            yield Finding("this formula uses no column", let)
        elif not mistakes and _powers(let.formula) is None:
            yield Finding("this formula has so many factors that it could overflow; give a part of it its own let", let)
    yield from _check_order({let.name: let for let in lets})


def _check_order(lets: Mapping[str, Derived]) -> Iterator[Finding]:
    depths: dict[str, int] = {}

    def depth(formula: Formula) -> int:
        if isinstance(formula, Call):
            return 1 + max(map(depth, formula.arguments))
        return max(depths[formula.name], 1) + 1 if isinstance(formula, Name) and formula.name in depths else 0

    try:
        order = list(
            TopologicalSorter({name: list(names_of(let.formula)) for name, let in lets.items()}).static_order()
        )
    except CycleError as cycle:
        names = cycle.args[1][::-1]
        yield Finding(f"these formulas go round in a circle: {' uses '.join(map(name_text, names))}", lets[names[0]])
        return
    for name in (name for name in order if name in lets):
        depths[name] = depth(lets[name].formula)
        if depths[name] > MAX_FORMULA_DEPTH:
            yield Finding(
                f"with the formulas that it uses, this one is over {MAX_FORMULA_DEPTH} steps deep", lets[name]
            )
            return


def _check(formula: Formula, kinds: Mapping[str, Kind]) -> Iterator[Finding]:
    """For a place where a number is needed."""
    if isinstance(formula, float):
        if formula and not SMALLEST_OPERAND <= abs(formula) <= LARGEST_OPERAND:
            yield Finding("a constant is 0, or between 1e-30 and 1e30 in size", formula)
    elif isinstance(formula, Call):
        yield from _check_call(formula, kinds)
    elif isinstance(formula, Name) and formula.name not in kinds:
        yield Finding(_unknown(formula.name, kinds), formula)
    elif (kind := _kind(formula, kinds)).is_date:
        text = formula_text(formula)
        yield Finding(f"{text} is a date, not a number; use days, months or years, as in days({text}, ...)", formula)
    elif kind not in (Kind.NUMBER, Kind.INTEGER):
        yield Finding(f"{formula_text(formula)} is a {kind}, not a number", formula)


def _check_call(call: Call, kinds: Mapping[str, Kind]) -> Iterator[Finding]:
    function, arguments = call.function, call.arguments
    functions = OF_NUMBERS | OF_DATES
    if function not in functions and function not in _OPERATORS:
        hint = suggestion(function.lower(), functions) or f"; the functions are {', '.join(functions)}"
        yield Finding(f"unknown function {function}{hint}", call)
        return
    fewest, most = functions.get(function, (1, 2))
    if not fewest <= len(arguments) <= most:
        wanted = counted(most, "argument") if fewest == most else f"{fewest} to {most} arguments"
        yield Finding(f"{function} takes {wanted}", call)
    if function == "coalesce" and not all(list(names_of(argument)) for argument in arguments[:-1]):
        yield Finding("only the last argument of coalesce can be a constant", call)
    for argument in arguments:
        if function not in OF_DATES:
            yield from _check(argument, kinds)
        elif isinstance(argument, Name) and argument.name not in kinds:
            yield Finding(_unknown(argument.name, kinds), argument)
        elif not _kind(argument, kinds).is_date:
            message = f"{function} takes dates, and {formula_text(argument)} is a {_kind(argument, kinds)}"
            yield Finding(message, argument, AS_DATE)
        elif function == "hour" and _kind(argument, kinds) is Kind.DATE:
            yield Finding(f"hour takes a timestamp, and {formula_text(argument)} is a date", argument)


def _unknown(name: str, kinds: Mapping[str, Kind]) -> str:
    if name.lower() in ("today", "now", "current_date"):
        return (
            'there is no today, so that a row always gets the same answer; use a column, or a day such as "2024-01-31"'
        )
    return unknown_name(name, kinds, "no column or derived value has that name")


def _kind(formula: Formula, kinds: Mapping[str, Kind]) -> Kind:
    if isinstance(formula, Name):
        return kinds[formula.name]
    return Kind.DATE if isinstance(formula, DateConstant) else Kind.NUMBER


def _powers(formula: Formula) -> tuple[float, float] | None:
    """The powers of ten between which a result other than 0 lies, or None if some step could leave a double's range."""
    if isinstance(formula, float):
        return (math.log10(abs(formula)),) * 2 if formula else (0, 0)
    if not isinstance(formula, Call):
        return math.log10(SMALLEST_OPERAND), math.log10(LARGEST_OPERAND)
    if formula.function in OF_DATES:
        return 0, 7
    parts = [powers for argument in formula.arguments if (powers := _powers(argument))]
    if len(parts) < len(formula.arguments):
        return None
    lows, highs = zip(*parts, strict=True)
    if formula.function == "*":
        low, high = sum(lows), sum(highs)
    elif formula.function == "/":
        low, high = lows[0] - highs[1], highs[0] - lows[1]
    else:
        # A sum is a multiple of the last place of its smallest term, so a chain of them loses digits only once.
        is_sum = formula.function in ("+", "-")
        ends = [low + _DIGITS * _is_sum(argument) for low, argument in zip(lows, formula.arguments, strict=True)]
        low, high = (min(ends) - _DIGITS, max(highs) + math.log10(2)) if is_sum else (min(lows), max(highs))
    return (low, high) if max(-low, high) <= _WIDEST_POWER else None


def _is_sum(formula: Formula) -> bool:
    return isinstance(formula, Call) and formula.function in ("+", "-")
