"""From a table of variables, bins and points to a card.

Such a table leaves things open. Each is a doubt that names its cell and the way to settle it, and all are raised at
once. What the table's tool is known to do, or the user's rows show, is no doubt; the card's notes record it.
"""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import accumulate, combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from rulec.language.parser import validated
from rulec.language.problems import LanguageError
from rulec.spreadsheets.notation import QUOTED, End, Interval, bracketed, enclosed_members, interval, unquoted
from rulec.spreadsheets.options import BinOptions
from rulec.spreadsheets.sheet import Cell, Row, Sheet
from rulec.tables.header import listed, loosely
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate
from rulec_runtime.cards import card_sum, points_of
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import (
    Bound,
    Card,
    Feature,
    Kind,
    Label,
    Members,
    Missing,
    Program,
    Range,
    Rule,
    RuleList,
    SpecialCode,
    Target,
    Test,
)
from rulec_runtime.text import number_text, plain_text

_BASE = re.compile(r"\(?(base[ _]?(points|score)?|intercept|constant|const|offset)\)?")
_MISSING = re.compile(r"<?(missing( values?)?|nan|na|n/a|null|blank|缺失)>?")
_OTHERWISE = re.compile(r"\(?(else|otherwise|all others?|any other|default)\)?")
_SPECIAL = re.compile(r"<?special(?:[ _]codes?)?>?:?(.*)")
_GETS_NOTHING = "A category or missing value that has no bin gets 0 points in"
_CELLS_NAMED = 6
_AVERAGE_DIGITS = 4


class Tool(Enum):
    SCORECARDPY = "scorecardpy"
    TOAD = "toad"
    OPTBINNING = "optbinning"
    NONE = ""


class Doubt(Enum):
    SHARED = (
        "Two bins share an end, and do not say which includes it. Give --closed left if 18-25 includes 18 but not 25, "
        "or --closed right; or write the bin as [18, 25)."
    )
    GAP = (
        "Some numbers lie in no bin. Give --gaps below, above or zero for the points that they get, or add a bin. "
        "Between whole numbers, --data can show that there is no gap."
    )
    OVERLAP = "Bins overlap, or hold nothing. Change one of the cells."
    ROUNDED = (
        "Edges were rounded in print. Give --data with the training rows, from which the counts can restore them; "
        "or write them in full; or give --as-printed."
    )
    CODES = (
        "The table does not say which codes are special. Write them in the cell, as Special: -1, -9; "
        "or give --as-printed if there are none."
    )
    UNREAD = (
        "These are neither plainly numbers nor categories. Write a bin of numbers as [18, 25), and a category in "
        'quotes, as "18-25". For categories, --data settles it too.'
    )
    COMMA = 'A comma may part two categories or belong to one. Give --data, or write them as {"a", "b, c"}.'
    CUT = "A category seems to be cut short. Write it in full, or in quotes if it is."


@dataclass
class Bin:
    """A row of the table. A word is a part of its text, and whether that was in quotes."""

    cell: Cell
    points: float
    reason: str | None = None
    rows: int | None = None
    words: list[tuple[str, bool]] = field(default_factory=list)
    codes: list[float] = field(default_factory=list)
    takes_missing: bool = False
    takes_rest: bool = False


@dataclass
class Span:
    """An interval, and the bin that it belongs to."""

    low: End
    high: End
    bin: Bin


Bands = list[tuple[Test, Bin]]


def card_of_bins(sheet: Sheet, rows: Table | None, target: str, options: BinOptions) -> Program:
    return _BinTable(sheet, rows, options).card(target)


def _tool(sheet: Sheet) -> Tool:
    headings = tuple(sheet.headings.get(kind) for kind in ("list", "band", "points"))
    bins = [row["band"].text for row in sheet.rows]
    if headings == ("name", "value", "score") or any(re.fullmatch(r"\[\S+ ~ \S+\)", text) for text in bins):
        return Tool.TOAD
    if any(row["list"].text == "basepoints" for row in sheet.rows) or any("%,%" in text for text in bins):
        return Tool.SCORECARDPY
    is_printed = any(re.fullmatch(r"\(-inf, -?\d+\.\d+\)", text) for text in bins)
    is_listed = any(text.startswith(("['", "<", "{")) and enclosed_members(text) for text in bins)
    has_frame = headings == ("Variable", "Bin", "Points") and "Missing" in bins
    return Tool.OPTBINNING if has_frame and (is_printed or is_listed or "Special" in bins) else Tool.NONE


class _BinTable:
    """`rows` are the user's data. The variables add to `doubts` and `notes`."""

    def __init__(self, sheet: Sheet, rows: Table | None, options: BinOptions) -> None:
        self.sheet = sheet
        self.rows = rows
        self.options = options
        self.tool = _tool(sheet)
        self.doubts: dict[Doubt, list[str]] = defaultdict(list)
        self.notes: dict[str, list[str]] = defaultdict(list)  # a remark, and the variables that it is about

    def card(self, name: str) -> Program:
        base, variables = self._variables()
        parts = [_Variable(self, variable).read(rows) for variable, rows in variables.items()]
        if self.doubts:
            raise RulecError(self._doubts_text())
        features = tuple(feature for feature, _ in parts)
        lists = tuple(rule_list for _, rule_list in parts)
        if is_uncounted := any(rule_list.average is None for rule_list in lists):
            lists = tuple(replace(rule_list, average=None) for rule_list in lists)
        card = Card(base, rising=self._is_rising(list(variables.values())))
        target = Target(name)
        notes = [f"{remark}: {listed(list(dict.fromkeys(names)), 8)}." for remark, names in self.notes.items()]
        if self.tool is Tool.TOAD:
            notes.append("toad rounds the points that it saves, so its own scores may differ in the last decimal.")
        try:
            program = validated(
                Program(features, target, lists, card_sum(card, target, lists), tuple(notes), card=card)
            )
        except LanguageError as error:
            raise RulecError(f"{self.sheet.title} makes no card: {error.problems[0].message}") from None
        if is_uncounted and self.rows and all(feature.name in self.rows for feature in features):
            program = _with_averages(program, self.rows)
        if not self.options.more_points:
            sense, other = ("more", "safer") if card.rising else ("less", "riskier")
            notes.append(f"Reasons take more points to mean {sense} risk; if not, give --more-points {other}.")
        for note in notes:
            warnings.warn(note, RulecWarning, stacklevel=4)
        return program

    def _doubts_text(self) -> str:
        lines = [f"{self.sheet.title} leaves open how some rows are scored."]
        for doubt, places in self.doubts.items():
            lines += [doubt.value, *(f"  {place}" for place in places[:_CELLS_NAMED])]
            lines += [f"  and {len(places) - _CELLS_NAMED:,} more"] * (len(places) > _CELLS_NAMED)
        return "\n".join(lines)

    def _variables(self) -> tuple[float, dict[str, list[Row]]]:
        """The base points, and each variable's rows. A variable may be named on its first row only."""
        sheet = self.sheet
        bases = list({sheet.number(row["base"]): row["base"] for row in sheet.rows if row["base"].text}.values())
        variables: dict[str, list[Row]] = defaultdict(list)
        name = ""
        for row in sheet.rows:
            labels = [text for kind in ("list", "band") if (text := loosely(row[kind].text).strip("-/"))]
            if labels and all(map(_BASE.fullmatch, labels)) and not row["from"].text:
                bases.append(row["points"])
                continue
            name = row["list"].text or name
            if not (row["points"].text or row["band"].text or row["from"].text or row["to"].text):
                continue  # a heading above its bins, or a footnote
            if not name:
                raise sheet.error(row["list"], "name the variable here")
            variables[name].append(row)
        for first, second in combinations(variables, 2):
            if loosely(first) == loosely(second):
                raise sheet.error(variables[second][0]["list"], f"spell the variable {first!r} alike in all its rows")
        if len(bases) > 1:
            raise sheet.error(bases[1], f"the base points are already given in cell {bases[0].address}")
        if not variables:
            raise RulecError(f"{sheet.title} has no bins")
        return sheet.number(bases[0]) if bases else 0.0, variables

    def _is_rising(self, variables: Sequence[Sequence[Row]]) -> bool:
        """As the user says, or else as the rates of the bins show."""
        if self.options.more_points:
            return self.options.more_points == "riskier"
        covariance = 0.0
        for rows in variables:
            rated = [row for row in rows if row["rate"].text and row["rows"].text != "0"]
            pairs = np.array([[self.sheet.number(row[kind]) for kind in ("points", "rate")] for row in rated])
            covariance += np.cov(pairs.T)[0, 1] if len(rated) > 1 else 0
        return bool(covariance > 0)


class _Variable:
    """Reads one variable's bins as a list."""

    def __init__(self, table: _BinTable, name: str) -> None:
        self._table = table
        self._name = name
        self._tool = table.tool
        self._options = table.options
        self._known: Feature | None = None  # as the user's data has it
        self._levels: list[str] = []
        if table.rows and name in table.rows:
            self._known = table.rows.features[table.rows.position[name]]
            self._levels = list(map(plain_text, table.rows.levels[table.rows.position[name]]))

    def read(self, rows: Sequence[Row]) -> tuple[Feature, RuleList]:
        bins = [found for row in rows if (found := self._bin(row))]
        of_missing = [found for found in bins if found.takes_missing]
        of_rest = [found for found in bins if found.takes_rest]
        for repeated in (of_missing, of_rest):
            if repeated[1:]:
                self._doubt(Doubt.OVERLAP, repeated[0].cell, repeated[1].cell)
        rest = next(iter(of_rest), None)
        if spans := self._spans(bins):
            feature, bands, rest = self._numbers(bins, spans, rest)
            feature = replace(feature, format=self._known.format) if self._known else feature
        else:
            feature, bands, rest = self._categories(bins, rest)
        missing = next((found for found in bins if found.takes_missing), None)
        if missing and missing is not rest:
            places = (place for place, (test, found) in enumerate(bands) if found is missing)
            if (place := next(places, None)) is None:
                bands.append((Missing(self._name), missing))
            else:
                bands[place] = (replace(bands[place][0], or_missing=True), missing)  # type: ignore[arg-type]
        return feature, _rule_list(self._name, bands, rest or Bin(Cell(), 0.0))

    def _bin(self, row: Row) -> Bin | None:
        """None for a bin of special codes that no row had."""
        sheet = self._table.sheet
        cell = row["band"] if "band" in sheet.headings else _ends_as_cell(row["from"], row["to"])
        if not cell.text and self._tool is not Tool.TOAD:
            raise sheet.error(cell, "write the bin here; for missing values, write missing")
        count = int(sheet.number(row["rows"])) if row["rows"].text else None
        found = Bin(cell, sheet.number(row["points"]) + 0.0, row["reason"].unquoted or None, count)
        text = cell.text.removeprefix(f"{self._name}:").strip() or "nan"
        if special := _SPECIAL.fullmatch(loosely(text)):
            codes = re.findall(r"[^\s,;{}\[\]]+", special[1])
            if codes and all(re.fullmatch(r"-?\d+(\.\d+)?", code) for code in codes):
                return replace(found, codes=list(map(float, codes)))
            if not codes and self._tool is Tool.OPTBINNING:
                if count == 0 or self._options.as_printed:
                    self._note("The bin Special names no codes, so it is left out of")
                else:
                    self._doubt(Doubt.CODES, cell)
                return None
        for word, is_quoted in self._words(cell, text):
            if not is_quoted and self._means(_MISSING, word):
                found.takes_missing = True
            elif not is_quoted and self._means(_OTHERWISE, word):
                found.takes_rest = True
            else:
                found.words.append((word, is_quoted))
        return found

    def _means(self, pattern: re.Pattern[str], word: str) -> bool:
        """A tool has one word for missing values, and any other is a category."""
        if self._tool is Tool.NONE:
            return bool(pattern.fullmatch(loosely(word))) and word not in self._levels
        words = {Tool.SCORECARDPY: ["missing"], Tool.TOAD: ["nan", "else"], Tool.OPTBINNING: ["Missing", "nan"]}
        return word in words[self._tool] and bool(pattern.fullmatch(loosely(word)))

    def _words(self, cell: Cell, text: str) -> list[tuple[str, bool]]:
        """The intervals or categories that a cell joins."""
        if self._tool is Tool.SCORECARDPY:
            return [(word, False) for word in text.split("%,%")]
        if text in self._levels or re.fullmatch(QUOTED, text):
            return [unquoted(text)]
        is_interval = bracketed(text) and (self._tool is Tool.NONE or not text.endswith("]"))  # [1, 2] may be a list
        if not is_interval and (members := enclosed_members(text)):
            return members
        if self._tool is Tool.OPTBINNING or bracketed(text) or (self._tool is Tool.NONE and self._interval(text)):
            return [(text, False)]
        if self._tool is Tool.NONE and (rest := re.fullmatch(r"(.+?)(?:,| or| and| \+) +(<?missing>?)", text, re.I)):
            return [*self._words(cell, rest[1]), (rest[2], False)]
        pieces = re.split(r"(,)" if self._tool is Tool.TOAD else r"(\s*[,|;]\s*)", text)
        is_prose = self._tool is Tool.TOAD or any(" " in word for word in pieces[::2])
        if ", " in text and is_prose and not self._levels:
            self._doubt(Doubt.COMMA, cell)
        words = []
        while pieces:  # the longest run that is a category of the rows, or else one piece
            sizes = [size for size in range(1, len(pieces) + 1, 2) if "".join(pieces[:size]) in self._levels]
            size = max(sizes, default=1)
            words.append(unquoted("".join(pieces[:size]).strip()))
            pieces = pieces[size + 1 :]
        return words

    def _interval(self, text: str) -> Interval | None:
        if self._tool is Tool.NONE:
            return interval(text, self._name, self._table.sheet.mark.decimal)
        return bracketed(text) or (interval(text, self._name, ".") if re.fullmatch(r"-?[\d.]+", text) else None)

    def _spans(self, bins: Sequence[Bin]) -> list[Span]:
        """Nothing, if the variable is a category."""
        if self._known and self._known.kind is Kind.CATEGORY:
            return []
        words = [(word, is_quoted, found) for found in bins for word, is_quoted in found.words]
        read = [(None if is_quoted else self._interval(word), found) for word, is_quoted, found in words]
        has_range = any(span and not span.is_point for span, _ in read)
        unread = [
            found for (span, found), (_, is_quoted, _) in zip(read, words, strict=True) if not (span or is_quoted)
        ]
        has_units = self._tool is Tool.NONE and all(re.search(r"\d", word) for word, _, _ in words)
        if unread and (has_range or (has_units and all(re.search(r"[<>+~]|\d\W*(-|to)\W*\d", w) for w, _, _ in words))):
            self._doubt(Doubt.UNREAD, unread[0].cell)
        if not all(span for span, _ in read):
            return []
        has_fractions = any(span and not span.low.value.is_integer() for span, _ in read)
        return [Span(span.low, span.high, found) for span, found in read if span and (has_range or has_fractions)]

    def _categories(self, bins: Sequence[Bin], rest: Bin | None) -> tuple[Feature, Bands, Bin | None]:
        words = [word for found in bins for word, _ in found.words]
        is_quoted = any(quoted for found in bins for _, quoted in found.words)
        kind = Kind.CATEGORY
        if words and not (self._known.kind is Kind.CATEGORY if self._known else is_quoted):
            if all(re.fullmatch(r"(0|-?[1-9]\d{0,14})(\.0*)?", word) for word in words):
                kind = Kind.INTEGER
            elif all(word.lower() in ("true", "false") for word in words):
                kind = Kind.BOOLEAN
        unlisted = [level for level in self._levels if level not in words]
        if unlisted and kind is Kind.CATEGORY and rest is None:
            self._table.notes[f"The rows have categories of {self._name!r} that no bin lists"] += unlisted
        bands: Bands = []
        first_in: dict[Label, Bin] = {}
        for found in bins:
            if found.codes:
                self._doubt(Doubt.UNREAD, found.cell)
            members = [_member(word, kind) for word, _ in found.words]
            for member, (word, quoted) in zip(members, found.words, strict=True):
                if first_in.setdefault(member, found) is not found:
                    self._doubt(Doubt.OVERLAP, first_in[member].cell, found.cell, detail=f"both hold {word!r}")
                if word.endswith(("...", "…")) and not quoted and word not in self._levels:
                    self._doubt(Doubt.CUT, found.cell)
            if members and not found.takes_rest:
                bands.append((Members(self._name, tuple(dict.fromkeys(members))), found))
        return Feature(self._name, kind), bands, rest or self._unseen(bins)

    def _unseen(self, bins: Sequence[Bin]) -> Bin | None:
        """The bin of a category that the table does not list."""
        missing = next((found for found in bins if found.takes_missing), None)
        if self._tool is Tool.OPTBINNING and missing:
            self._note("As in optbinning, an unlisted category gets the points of a missing value in")
            return missing
        if self._tool is Tool.TOAD and bins:
            self._note("As in toad, an unlisted category gets the fewest points of")
            return Bin(Cell(), min(found.points for found in bins))
        self._note(_GETS_NOTHING)
        return None

    def _numbers(self, bins: Sequence[Bin], spans: list[Span], rest: Bin | None) -> tuple[Feature, Bands, Bin | None]:
        spans = self._without_codes(spans)
        codes = [code for found in bins for code in found.codes]
        for found in bins:
            if any(codes.count(code) > 1 for code in found.codes):
                self._doubt(Doubt.OVERLAP, found.cell, detail="its code is in another bin too")
        values = None
        if self._known and self._table.rows:
            values = np.asarray(self._table.rows[self._name], np.float64)
            values = np.sort(values[~np.isnan(values) & ~np.isin(values, codes)])
        spans.sort(key=lambda span: (span.low.value, span.high.value))
        self._restore_edges(spans, values)
        uppers = list(self._uppers(spans, values, rest))
        coded = (found for found in bins if found.codes)
        bands: Bands = [(Members(self._name, tuple(found.codes)), found) for found in coded]  # type: ignore[arg-type]
        bands += [(Range(self._name, upper=upper), found) for upper, found in uppers if upper]
        last = uppers[-1][1]
        if not any(found.takes_missing for found in bins) and rest is None:
            if self._tool is Tool.TOAD:
                self._note("As in toad, a missing value counts as -1 in")
                next(found for upper, found in uppers if upper is None or upper.value > -1).takes_missing = True
            else:
                self._note(_GETS_NOTHING)
        if last is not rest:
            edge = uppers[-2][0] if uppers[1:] else None
            above = Range(self._name, Bound(edge.value, not edge.closed)) if edge else Missing(self._name, negated=True)
            if any(found.takes_missing for found in bins):
                rest = last
            else:
                bands.append((above, last))
        special = tuple(map(SpecialCode, dict.fromkeys(codes)))
        return Feature(self._name, Kind.NUMBER, special=special), bands, rest

    def _without_codes(self, spans: Sequence[Span]) -> list[Span]:
        """A single number is a special code if it lies inside a bin that has no end, or a tool wrote it."""
        kept = []
        for span in spans:
            value = span.low.value
            around = (other for other in spans if other.low.value < value < other.high.value)
            is_endless = any(math.isinf(other.high.value - other.low.value) for other in around)
            has_ranges = any(other.low.value < other.high.value for other in spans)
            is_single = value == span.high.value and span.low.closed and span.high.closed
            if is_single and has_ranges and (is_endless or self._tool is not Tool.NONE):
                span.bin.codes.append(value)
            else:
                kept.append(span)
        return kept

    def _restore_edges(self, spans: Sequence[Span], values: NDArray[np.float64] | None) -> None:
        """optbinning prints two decimals of an edge that lies halfway between two training values."""
        pairs = [pair for pair in pairwise(spans) if pair[0].high.value == pair[1].low.value]
        if self._tool is Tool.OPTBINNING:
            for lower, _ in pairs:
                printed = re.search(r"\.(\d+)\)$", lower.bin.cell.text)
                if printed and len(printed[1]) == 2:
                    lower.high = replace(lower.high, slack=0.005)
        if self._options.as_printed or not any(lower.high.slack for lower, _ in pairs):
            return
        counts = [span.bin.rows or 0 for span in spans]
        are_training_rows = values is not None and 0 < len(values) == sum(counts) and len(pairs) == len(counts) - 1
        is_whole = values is None or not (values % 1).any()
        are_halves = all(lower.high.slack < 0.5 and lower.high.value % 0.5 == 0 for lower, _ in pairs)
        if self._tool is Tool.OPTBINNING and is_whole and are_halves and all(lower.high.value for lower, _ in pairs):
            self._note("All edges are halves, as between whole numbers, so they are taken as printed in")
            return
        for (lower, upper), below in zip(pairs, accumulate(counts), strict=False):
            edge = lower.high
            if values is not None and are_training_rows and 0 < below < len(values) and edge.slack:
                before, after = values[below - 1 : below + 1].tolist()
                middle = float(f"{before / 2 + after / 2:.12g}")
                choices = [middle] * (abs(middle - edge.value) <= edge.slack + abs(middle) * 1e-6) + [edge.value]
                if fitting := [value for value in choices if before < value < after]:
                    lower.high = replace(edge, value=fitting[0])
                    upper.low = replace(upper.low, value=fitting[0])
                    self._note("Rounded edges were restored from the training rows and the counts in")
                    continue
            if edge.slack:
                detail = f"{number_text(edge.value)} may be off by {edge.slack:g}"
                self._doubt(Doubt.ROUNDED, lower.bin.cell, detail=detail)

    def _uppers(
        self, spans: Sequence[Span], values: NDArray[np.float64] | None, rest: Bin | None
    ) -> Iterator[tuple[Bound | None, Bin]]:
        """Bands that cover all numbers, from the lowest, each as its upper bound. The last has none."""
        filler = rest or (Bin(Cell(), 0.0) if self._options.gaps == "zero" else None)
        first, last = spans[0], spans[-1]
        for span in spans:
            if span.low.value > span.high.value:
                self._doubt(Doubt.OVERLAP, span.bin.cell, detail="it runs backwards")
        if math.isfinite(first.low.value):
            if filler:
                yield Bound(first.low.value, first.low.closed is False), filler
            elif not self._options.gaps:
                self._doubt(Doubt.GAP, first.bin.cell, detail=f"below {number_text(first.low.value)}")
        for lower, upper in pairwise(spans):
            end, start = lower.high, upper.low
            cells = (lower.bin.cell, upper.bin.cell)
            top = Bound(end.value, end.closed is not False)
            bottom = Bound(start.value, start.closed is False)
            if end.value > start.value:
                self._doubt(Doubt.OVERLAP, *cells)
            elif end.value == start.value and (end.closed, start.closed) != (False, False):
                if end.closed != start.closed:
                    yield (bottom if end.closed is None else top), lower.bin
                elif lower.low.value == end.value or upper.high.value == end.value:
                    self._doubt(Doubt.OVERLAP, *cells)
                elif self._options.closed:
                    yield Bound(end.value, self._options.closed == "right"), lower.bin
                else:
                    self._doubt(Doubt.SHARED, *cells)
            elif filler:
                yield from ((top, lower.bin), (bottom, filler))
            elif self._options.gaps:
                yield (bottom if self._options.gaps == "below" else top), lower.bin
            elif values is not None and not (values % 1).any() and not _holds_whole_number(top, bottom):
                self._note("The rows have whole numbers only; a fraction between two bins falls in the lower of")
                yield bottom, lower.bin
            else:
                between = " to ".join(dict.fromkeys(map(number_text, (end.value, start.value))))
                self._doubt(Doubt.GAP, *cells, detail=between)
        if math.isfinite(last.high.value) and filler:
            yield from ((Bound(last.high.value, last.high.closed is not False), last.bin), (None, filler))
            return
        if math.isfinite(last.high.value) and not self._options.gaps:
            self._doubt(Doubt.GAP, last.bin.cell, detail=f"above {number_text(last.high.value)}")
        yield None, last.bin

    def _doubt(self, doubt: Doubt, *cells: Cell, detail: str = "") -> None:
        place = f"{self._name}, {'cells' if cells[1:] else 'cell'} {' and '.join(map(str, cells))}"
        self._table.doubts[doubt].append(f"{place}: {detail}" if detail else place)

    def _note(self, remark: str) -> None:
        self._table.notes[remark].append(self._name)


def _with_averages(program: Program, rows: Table) -> Program:
    reached = evaluate(program, rows).reached
    assert reached is not None
    lists = (
        replace(rule_list, average=round(float(np.take(points_of(rule_list), bands).mean()), _AVERAGE_DIGITS))
        for rule_list, bands in zip(program.lists, reached.reshape(len(program.lists), -1), strict=True)
    )
    return replace(program, lists=tuple(lists))


def _holds_whole_number(top: Bound, bottom: Bound) -> bool:
    """Whether one is above the first of two upper bounds, and within the second."""
    least = math.floor(top.value) + 1 if top.closed else math.ceil(top.value)
    return least < bottom.value or (least == bottom.value and bottom.closed)


def _ends_as_cell(low: Cell, high: Cell) -> Cell:
    """Two columns of ends, as one bin. A category stands in both."""
    address = f"{low.address}:{high.address}"
    if low.text == high.text:
        return Cell(low.text, address)
    return Cell(f"{low.text or '-inf'} to {high.text or 'inf'}", address)


def _member(word: str, kind: Kind) -> Label:
    return int(float(word)) if kind is Kind.INTEGER else word.lower() == "true" if kind is Kind.BOOLEAN else word


def _rule_list(name: str, bands: Bands, rest: Bin) -> RuleList:
    """With the average points, if the table counts the rows of every bin."""
    rules = [Rule(f"r{place}", (test,), (found.points,), found.reason) for place, (test, found) in enumerate(bands, 1)]
    bins = {found.cell: found for found in (*(found for _, found in bands), rest) if found.cell.address}.values()
    rows = sum(found.rows or 0 for found in bins)
    is_counted = rows and all(found.rows is not None for found in bins)
    average = sum(found.points * (found.rows or 0) for found in bins) / rows if is_counted else None
    default = Rule("default", (), (rest.points,), rest.reason)
    return RuleList(name, tuple(rules), default, average=average and round(average, _AVERAGE_DIGITS))
