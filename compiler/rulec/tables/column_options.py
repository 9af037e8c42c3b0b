"""What the user says about the columns of a raw table. Each field is a keyword and a flag of `learn` and `build`."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rulec.base.options import option
from rulec.tables.header import loosely
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import SpecialCode
from rulec_runtime.text import name_text, plain_text

_REPEATED = tuple[str, ...]
_NAME = re.compile(r'"[^"]*"|`([^`]*)`|(\w+)\b(?!\s*\()')
_ASSIGNMENT = re.compile(r"\s*(?:`([^`]*)`|([^=]*?))\s*=(.*)", re.DOTALL)


@dataclass(frozen=True)
class ColumnOptions:
    """`derive`, `special` and `ordered` are given as mappings or as the flags' texts, and are kept as mappings."""

    derive: Any = option(
        (), "A value to work out from the columns, as in 'age = years(born, applied)'. Repeatable.", typed_as=_REPEATED
    )
    special: Any = option(
        (),
        "Values of a number that are codes, as in 'bureau=-1,-9' or 'bureau=-1:No credit file'. Plain ones are found "
        "without this; 'bureau=' says that a column has none, and 'none' that no other column has. Repeatable.",
        typed_as=_REPEATED,
    )
    ordered: Any = option((), "The order of a column's categories, as in 'size=S,M,L'. Repeatable.", typed_as=_REPEATED)
    split_by: str | None = option(None, "Hold out the latest rows by this column of dates or numbers.")
    value: Any = option(None, "Catch the most of this column's total, such as the amount of fraud.", typed_as=str)
    finds_codes: bool = True
    as_read: bool = False  # nothing is inferred of any column, as when older tree decisions were made

    def __post_init__(self) -> None:
        special = self.special
        if special is False:
            special = ["none"]
        if isinstance(special, list | tuple) and "none" in special:
            object.__setattr__(self, "finds_codes", False)
            special = [text for text in special if text != "none"]
        codes: dict[str, tuple[SpecialCode, ...]] = {}
        for name, given in _pairs("special", special, "bureau=-1,-9"):
            codes[name] = tuple({code.value: code for code in (*codes.get(name, ()), *_codes(name, given))}.values())
        orders = {name: _order(name, given) for name, given in _pairs("ordered", self.ordered, "size=S,M,L")}
        formulas: dict[str, str] = {}
        for name, text in _pairs("derive", self.derive, "ratio = debt / income"):
            if not isinstance(text, str):
                raise RulecError(f"derive takes a formula as text, such as 'debt / income'; for {name!r}, got {text!r}")
            if formulas.setdefault(name, text.strip()) != text.strip():
                raise RulecError(f"derive gives {name!r} two formulas")
        if not isinstance(self.split_by, str | None):
            raise RulecError(f"split_by must be the name of a column; got {type(self.split_by).__name__}")
        for name, value in (("derive", formulas), ("special", codes), ("ordered", orders)):
            object.__setattr__(self, name, value)

    @cached_property
    def sources(self) -> frozenset[str]:
        """The columns that must be read even if no rule may test them. Formulas are checked once types are known."""
        named = {quoted or bare for text in self.derive.values() for quoted, bare in _NAME.findall(text)}
        named |= {name for name in (self.split_by, self.value) if isinstance(name, str)}
        return frozenset(named - {""})

    def spelled_as(self, columns: Sequence[str]) -> "ColumnOptions":
        """With the table's own spelling of each name that differs from it only in letter case or spaces."""
        alike = {loosely(name): name for name in columns}

        def spelled(name: Any) -> Any:
            is_exact = not isinstance(name, str) or name in columns or name in self.derive
            return name if is_exact else alike.get(loosely(name), name)

        def in_formula(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            return match[0] if name is None or spelled(name) == name else name_text(spelled(name))

        return replace(
            self,
            derive={name: _NAME.sub(in_formula, text) for name, text in self.derive.items()},
            special={spelled(name): codes for name, codes in self.special.items()},
            ordered={spelled(name): order for name, order in self.ordered.items()},
            split_by=spelled(self.split_by),
            value=spelled(self.value),
        )

    @property
    def is_given(self) -> bool:
        return bool(self.derive or self.special or self.ordered or self.split_by or self.value is not None)


def _pairs(option_name: str, given: Any, example: str) -> list[tuple[str, Any]]:
    if given is None or isinstance(given, Mapping):
        return [(str(name), value) for name, value in (given or {}).items()]
    pairs = []
    for text in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(text, str) or not (match := _ASSIGNMENT.fullmatch(text)) or not (match[1] or match[2]):
            raise RulecError(f"{option_name} takes a mapping by name, or text such as {example!r}; got {text!r}")
        pairs.append((match[1] or match[2], match[3]))
    return pairs


def _codes(name: str, given: Any) -> Iterable[SpecialCode]:
    if isinstance(given, str):
        listed, _, words = given.partition(":")
        given = dict.fromkeys(filter(str.strip, listed.split(",")), words)
    if not isinstance(given, Mapping):
        given = given if isinstance(given, Iterable) else [] if given is None else [given]
        given = dict((code.value, code.reason) if isinstance(code, SpecialCode) else (code, None) for code in given)
    for code, reason in given.items():
        try:
            value = float(code)
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise RulecError(f"a special code is a number, but {name!r} is given {code!r}; for a word, use --missing")
        yield SpecialCode(value + 0.0, " ".join(str(reason or "").split()) or None)


def _order(name: str, given: Any) -> tuple[str, ...]:
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise RulecError(f"ordered takes a list of the categories of {name!r}; got {given!r}")
    levels = given.split(",") if isinstance(given, str) else map(plain_text, given)
    return tuple(dict.fromkeys(filter(None, levels)))
