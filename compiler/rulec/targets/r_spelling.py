"""Literals and tests in R, for both R targets. The source is ASCII, so it reads alike in every locale."""

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction

from rulec.targets.spelling import comparisons, is_short_exact_decimal, packed, split_codes
from rulec_runtime.ir import Label, Members, Missing, Test
from rulec_runtime.text import number_text


def number(value: float) -> str:
    """R reads about one decimal in 10,000 one ulp off, so those that it might are written in hexadecimal."""
    return number_text(value) if _is_read_exactly(value) else value.hex()


def _is_read_exactly(value: float) -> bool:
    """R divides the digits by a power of ten in extended precision, and then rounds again.

    If both are exact, that goes wrong only for a decimal that lies almost halfway between two doubles.
    """
    if is_short_exact_decimal(value):
        return True
    _, digits, exponent = Decimal(repr(value)).as_tuple()
    if len(digits) > 15 or not -22 <= int(exponent) <= 0:
        return False
    gap = abs(value) - math.nextafter(abs(value), 0)
    return abs(Fraction(repr(value)) - Fraction(value)) < 0.499 * gap


def string(text: str, quote: str = '"') -> str:
    def escaped(char: str) -> str:
        if " " <= char <= "~":
            return "\\" + char if char in (quote, "\\") else char
        return f"\\u{{{ord(char):04x}}}" if ord(char) <= 0xFFFF else f"\\U{{{ord(char):08x}}}"

    return quote + "".join(map(escaped, text)) + quote


def literal(value: object) -> str:
    if value is None:
        return "NA_character_"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return string(value)
    return number(value) if isinstance(value, float) else str(value)


def vector(literals: Iterable[str], wrap: bool = True, function: str = "c") -> str:
    """R's console cuts lines at 4,096 bytes."""
    return f"{function}(" + ("\n        " if wrap else " ").join(packed(literals))[:-1] + ")"


def spell_test(test: Test, x: str, missing: str, set_of: Callable[[tuple[Label, ...]], str], never_na: bool) -> str:
    """`missing` is the expression for a missing `x`, and `set_of` writes a set.

    Unless `never_na`, a comparison is left to give NA for NA, which the caller takes as false.
    """
    if parts := split_codes(test):
        return f"({' | '.join(spell_test(part, x, missing, set_of, never_na) for part in parts)})"
    if isinstance(test, Missing):
        return f"!{missing}" if test.negated else missing
    if isinstance(test, Members):
        members = set_of(test.members)
        holds = f"!({x} %in% {members})" if test.negated else f"{x} %in% {members}"
        guarded = never_na or test.negated
    else:
        holds = " & ".join(f"{x} {comparison}" for comparison in comparisons(test, number))
        guarded = never_na
    if test.or_missing:
        return f"({holds} | {missing})"
    return f"!{missing} & {holds}" if guarded else holds
