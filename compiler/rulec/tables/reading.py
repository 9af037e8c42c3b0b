"""The user's say in how a table file is read. Each field is a flag of every command that reads one."""

from collections.abc import Iterable
from dataclasses import dataclass

from rulec.base.options import option
from rulec_runtime.dates import is_date_pattern
from rulec_runtime.errors import RulecError


@dataclass(frozen=True)
class Reading:
    encoding: str = option("utf-8", "The text encoding of a CSV file, such as cp1252 or utf-16.")
    separator: str | None = option(None, "The character between the cells of a CSV file, or 'tab'.")
    decimal: str | None = option(None, "The decimal mark, '.' or ',', where the file leaves it open.")
    missing: tuple[str, ...] = option((), "A spelling that means missing in every column. Repeatable.")
    date_format: str | None = option(None, "How dates are written, where the cells leave it open, such as %d/%m/%Y.")
    sheet: str | None = option(
        None, "The sheet of an xlsx file, if not the one with the columns needed; '*' for all that have them."
    )
    header: bool | None = option(
        None, "Whether a row names the columns. Without one they are x0, x1 and so on.", flag="--header/--no-header"
    )

    def __post_init__(self) -> None:
        missing = self.missing if isinstance(self.missing, Iterable) else [self.missing]
        object.__setattr__(self, "missing", tuple(map(str, missing)))  # in Python, -999 comes as a number
        if not isinstance(self.sheet, str | None):
            raise RulecError(f"sheet must be the name of a sheet; got {self.sheet!r}")
        if not isinstance(self.header, bool | None):
            raise RulecError(f"header must be True or False, as the header's row is found; got {self.header!r}")
        if self.decimal not in (None, ".", ","):
            raise RulecError(f"--decimal must be '.' or ','; got {self.decimal!r}")
        if self.date_format is not None and not is_date_pattern(self.date_format):
            raise RulecError(f"--date-format needs a year and a month, as in %d/%m/%Y; got {self.date_format!r}")
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise RulecError(f"--separator must be one character, or 'tab'; got {self.separator!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise RulecError(f"--encoding {self.encoding!r} is not known; try utf-8, cp1252 or utf-16") from None
