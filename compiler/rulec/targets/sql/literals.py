"""The ways in which engines need numbers, text and names to be written."""

import math
import re
from collections.abc import Callable

from rulec.targets.spelling import is_short_exact_decimal

# Text that no SQL mode, client encoding or template engine such as dbt's can read in another way.
_INERT = re.compile(r"[ !#-&(-\[\]-z|}~]*(?<!\$)")
_TEMPLATE_OPENING = re.compile(r"(?<=\{)(?=[{%#])")
_SNOWFLAKE_RESERVED = re.compile(
    "account|all|alter|and|any|as|asc|asof|between|by|case|cast|check|column|connect|connection|constraint|create|"
    "cross|current|current_.*|database|delete|desc|distinct|drop|else|exists|false|following|for|from|full|grant|"
    "group|gscluster|having|ilike|in|increment|inner|insert|intersect|into|is|issue|join|lateral|left|like|localtime|"
    "localtimestamp|match_condition|minus|natural|not|null|of|on|or|order|organization|outer|qualify|regexp|revoke|"
    "right|rlike|row|rows|sample|schema|select|set|some|start|table|tablesample|then|to|trigger|true|try_cast|union|"
    "unique|update|using|values|view|when|whenever|where|window|with"
)
_MOST_CONCATENATED = 253  # SQL Server's CONCAT takes 254 arguments, and the first is the text so far


def with_exponent(value: float) -> str:
    """Without an exponent, a literal is a DECIMAL."""
    text = repr(value)
    return text if "e" in text else text.removesuffix(".0") + "e0"


def sqlite_number(value: float) -> str:
    """SQLite misreads some shortest decimals, and at extreme sizes even 17 digits."""
    if is_short_exact_decimal(value):
        return repr(value)
    if 1e-80 < abs(value) < 1e100:
        return f"{value:.16e}"
    fraction, exponent = math.frexp(value)
    steps, rest = divmod(abs(exponent - 53), 62)
    powers = "".join(f" {'*' if exponent > 53 else '/'} {2**power}" for power in [rest, *[62] * steps])
    return f"(CAST({int(fraction * 2**53)} AS REAL){powers})"


def standard_string(text: str) -> str:
    # A command-line client may drop the carriage return of a line ending, even inside a literal.
    pieces = [_quoted(piece) for piece in re.split(r"(?<=\r)(?=\n)|" + _TEMPLATE_OPENING.pattern, text)]
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


def postgres_string(text: str) -> str:
    """An E'' string means the same whatever standard_conforming_strings says."""
    if "\\" not in text and text.isprintable() and not _TEMPLATE_OPENING.search(text):
        return _quoted(text)
    return "E'" + "".join(c if c.isprintable() and c not in "\\'{" else f"\\U{ord(c):08x}" for c in text) + "'"


def bytes_string(text: str) -> str:
    return _quoted(text) if _INERT.fullmatch(text) else f"X'{text.encode().hex().upper()}'"


def spark_string(text: str) -> str:
    return _quoted(text) if _INERT.fullmatch(text) else f"CAST({bytes_string(text)} AS STRING)"


def backslash_string(text: str) -> str:
    """Snowflake and BigQuery share these escapes. A literal of BigQuery's cannot hold a line break."""

    def spelled(c: str) -> str:
        if c in "\\'":
            return "\\" + c
        return c if c > "\uffff" or (c.isprintable() and c != "{") else f"\\u{ord(c):04x}"

    return "'" + "".join(map(spelled, text)) + "'"


def national_string(text: str) -> str:
    """SQL Server drops a backslash before a line break, and its sqlcmd replaces $(name) and obeys a line of GO.

    The result is ASCII, since dbt's adapter passes a model on as text of the database's code page.
    """
    spelled = []
    for place, piece in enumerate(re.split(r"([^ -~]|\$(?=\()|\{(?=[{%#]))", text)):
        if place % 2:
            spelled += [f"NCHAR({unit})" for unit in memoryview(piece.encode("utf-16")[2:]).cast("H")]
        elif piece:
            spelled.append("N" + _quoted(piece))
    if len(spelled) < 2:
        return spelled[0] if spelled else "N''"
    whole = "CAST(N'' AS NVARCHAR(MAX))"  # or the result is cut at 4,000 characters
    for start in range(0, len(spelled), _MOST_CONCATENATED):
        whole = f"CONCAT({whole}, {', '.join(spelled[start : start + _MOST_CONCATENATED])})"
    return whole


def between(opening: str, closing: str | None = None) -> Callable[[str], str]:
    """Quotes a name, in which the closing mark is doubled."""
    end = closing or opening
    return lambda name: opening + name.replace(end, end * 2) + end


def snowflake_name(name: str) -> str:
    """Snowflake stores a bare name in capitals, so a plain one in small letters must not be quoted as it is."""
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        return between('"')(name)
    return f'"{name.upper()}"' if _SNOWFLAKE_RESERVED.fullmatch(name) else name


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
