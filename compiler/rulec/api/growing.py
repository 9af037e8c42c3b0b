"""What `rulec grow` does around a session: it reads the rows, resumes from a file of decisions, and keeps that file."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.api.options import Data, Learning, Request
from rulec.api.provenance import signed, task_hash
from rulec.api.rows import read_rows
from rulec.api.training import hold_out, read_task
from rulec.base.files import write_files
from rulec.base.options import take_options
from rulec.ensembles.sample import frame_of
from rulec.language.printer import dumps
from rulec.learners.remarks import with_remarks
from rulec.learners.task import Task
from rulec.learners.tree.decisions import (
    CHOICE,
    COLUMN_OPTIONS,
    OWN,
    Decisions,
    Settings,
    read_decisions,
    require_classes,
)
from rulec.learners.tree.session import Session
from rulec.learners.tree.views import HeldOut
from rulec.tables.column_options import ColumnOptions
from rulec.tables.files import Dataset
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec.tables.units import PERCENT, as_percent
from rulec.tables.weights import Counts
from rulec.tables.writing import spreadsheet_safe
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program

_READING_FLAGS = tuple(option.name for group in (Data, Reading) for option in fields(group))
_ROW_FLAGS = ("holdout", "seed", "test", "split_by", *COLUMN_OPTIONS, *_READING_FLAGS)


@dataclass
class DecisionsFile:
    """`known` is what the file held when this process last read or wrote it; None if there was none.

    If it `is_at_risk`, it has steps that the session lacks, so a copy is kept before it is first replaced.
    """

    path: Path
    known: bytes | None
    is_at_risk: bool = False

    def save(self, text: str) -> list[str]:
        """Returns what the user must be told."""
        notes = []
        if self.path.exists() and self.path.read_bytes() != self.known:
            taken = self.path
            self.path = self._spare_path()
            notes.append(f"Something else has written {taken}, so it is left alone. Decisions now go to {self.path}.")
        elif self.is_at_risk and self.known is not None:
            write_files({(copy := self._spare_path()): self.known.decode()})
            notes.append(f"The earlier decisions, with the steps that did not apply, are kept in {copy}.")
        write_files({self.path: text})
        self.known = text.encode()
        self.is_at_risk = False
        return notes

    def _spare_path(self) -> Path:
        paths = (self.path.with_stem(f"{self.path.stem}-{number}") for number in count(2))
        return next(path for path in paths if not path.exists())


class Study:
    """One run of `rulec grow`. `flags` are those that were typed; the others are taken from the file of `decisions`.

    There is a `session` at once if that file exists, and else after `start`. `notes` are for the user to read.
    """

    def __init__(
        self, path: Path, flags: Mapping[str, Any], decisions: Path | None = None, output: Path | None = None
    ) -> None:
        self.title = path.name
        self._output = output
        known = decisions.read_bytes() if decisions and decisions.exists() else None
        self._file = DecisionsFile(decisions, known) if decisions else None
        saved = read_decisions(decisions) if decisions and known is not None else None
        self.notes: list[str] = []
        self._read(path, self._row_flags(flags, saved), saved)
        given = {name: value for name, value in flags.items() if name in Settings().by_name()}
        settings = Settings.named((saved.settings.by_name() if saved else {}) | given).resolved(self.task.target)
        self.first_settings = settings
        self._flags = _as_saved({name: settings.by_name()[name] for name in given})
        self.session: Session | None = None
        if decisions and saved:
            require_classes(decisions, saved, self.task.target)
            self._resume(saved)

    @property
    def settings(self) -> Settings:
        return self.session.decisions.settings if self.session else self.first_settings

    def started(self) -> Session:
        if self.session is None:
            raise RulecError("there is no tree yet; choose the settings and start")
        return self.session

    def start(self, settings: Settings) -> None:
        """Start the session or, if there is one, change its settings."""
        with warnings.catch_warnings(action="ignore", category=RulecWarning):  # they are among the notes
            if self.session:
                self.session.change(**settings.by_name())
            else:
                decisions = Decisions(self.task.target, settings, rows=self._rows, flags=self._flags)
                self.session = Session(self.task, self.held_out, decisions)

    def keep(self) -> None:
        """Write the files after a change."""
        session = self.started()
        self.notes = list(session.notes)
        try:
            self.notes += self._file.save(session.decisions.text()) if self._file else ()
            self._write_rules()
        except OSError as error:
            raise RulecError(f"the step was taken, but not saved: {error}") from None

    def program(self) -> Program:
        """The session's rules, with the record of how they were made."""
        session = self.started()
        defaults = Settings().by_name()
        settings = session.decisions.settings
        options = {name: value for name, value in vars(settings.tree).items() if value != defaults[name]}
        options["expert_decisions"] = sum(step.by in (CHOICE, OWN) for step in session.decisions.steps) or None
        learning = replace(self._request.learning, max_rules=settings.max_rules, max_conditions=settings.max_conditions)
        request = replace(self._request, learning=learning, options=options)
        program = with_remarks(session.program, self.task)
        return signed(program, request, self.task.table.row_count, task_hash(self.task), None)

    def rows_text(self) -> str:
        """As CSV: each row, whether it was held out, and the rule that decides it."""
        session = self.started()
        target = self.task.target
        program = session.tree.program
        parts = []
        training = self.task.rows, self.task.goal, self.task.weights
        sides = zip(("training", "held out"), filter(None, (training, self.held_out)), self._row_numbers, strict=False)
        for part, (table, labels, counts), numbers in sides:
            assigned = {"row": numbers, "part": part, "rule_id": evaluate(program, table).rule_ids}
            if isinstance(counts, Counts):
                assigned["cases"] = np.asarray(counts, np.int64)
            actual = pd.DataFrame({target.name: np.array(target.classes, object)[labels.values]})
            parts.append(pd.concat([pd.DataFrame(assigned), actual, frame_of(table).astype(object)], axis="columns"))
        frame = pd.concat(parts).map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
        return str(frame.rename(columns=spreadsheet_safe).to_csv(index=False, lineterminator="\n"))

    def _row_flags(self, flags: Mapping[str, Any], saved: Decisions | None) -> dict[str, Any]:
        given = {name: value for name, value in flags.items() if name in _ROW_FLAGS}
        if saved is None or self._file is None:
            return given
        known = {name: value for name, value in saved.rows.items() if name in _ROW_FLAGS}
        if (name := saved.target.name) != "target":  # which is what Python calls labels that have no name
            known["target"] = name
            if str(given.get("target", name)).casefold() != name.casefold():
                raise RulecError(f"{self._file.path} is for the target {name!r}; drop --target, or name a new file")
        if "holdout" in given:
            known.pop("test", None)
        if "test" in known.keys() - given.keys() and not Path(str(known["test"])).exists():
            self.notes.append(f"The test table {known.pop('test')} is not here, so no rows are held out; give --test.")
            known["holdout"] = 0
        return known | given

    def _read(self, path: Path, flags: dict[str, Any], saved: Decisions | None) -> None:
        rest: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in flags.items()
        }
        data = take_options(Data, rest)
        reading = take_options(Reading, rest)
        columns = take_options(ColumnOptions, rest)
        if data.target is None:
            raise RulecError("say what to predict: --target COLUMN")
        request = Request(path, data, learning=Learning(method="tree", **rest), reading=reading, columns=columns)
        everything = read_task(request)
        if not everything.target.classes:
            raise RulecError(
                f"a tree needs classes, but {data.target!r} is a number; for codes, add --task classification"
            )
        if saved and saved.is_older:
            everything = replace(everything, table=_with_fractions(everything.table, path, reading))
        size = everything.table.row_count
        # A file from Python, or of version 1, does not say how its rows were chosen. Its root tells if it had all.
        if saved and "holdout" not in flags and [step.rows for step in saved.steps[:1]] == [size]:
            request = replace(request, learning=replace(request.learning, holdout=0))
        learning = request.learning
        self.task: Task
        self.task, test = hold_out(everything, request)
        self.held_out: HeldOut | None = None
        if test and test.labels:
            self.held_out = test.table, test.labels, test.weights if isinstance(test.weights, Counts) else None
        self._request = request
        self._row_numbers = _row_numbers(everything, learning, test)
        self._rows = _as_saved({"holdout": learning.holdout, "seed": learning.seed} | flags)
        del self._rows["target"]

    def _resume(self, saved: Decisions) -> None:
        """A flag counts if it is new. One that was given before may since have been overruled on the page."""
        assert self._file is not None
        with warnings.catch_warnings(action="ignore", category=RulecWarning):  # they are among the notes
            opened = replace(saved, rows=self._rows, flags={**saved.flags, **self._flags})
            self.session = session = Session(self.task, self.held_out, opened)
            steps = [(step.node, step.split) for step in session.decisions.steps]
            self._file.is_at_risk = steps[: len(saved.steps)] != [(step.node, step.split) for step in saved.steps]
            self.notes += session.notes
            now = _as_saved(self.settings.by_name())
            differing = {name: value for name, value in self._flags.items() if value != now[name]}
            new = {name: value for name, value in differing.items() if value != saved.flags.get(name)}
            for name in differing:
                flag = "--" + name.replace("_", "-")
                self.notes.append(
                    f"{flag} changes that setting from {now[name]}; Undo takes the change back."
                    if name in new
                    else f"{flag} is as it was at the start, so the later setting holds: {now[name]}."
                )
            if new:
                session.change(**new)
                self.notes += (note for note in session.notes if note not in self.notes)
        self._write_rules()

    def _write_rules(self) -> None:
        if self._output and self.started().done:
            write_files({self._output: dumps(self.program())})


def _with_fractions(table: Table, path: Path, reading: Reading) -> Table:
    """Older decisions know no units, so they split a workbook's 18% as the 0.18 that its cell holds."""
    plain = [replace(one, format=None) for one in table.features if one.format and one.format.unit == PERCENT]
    if not plain:
        return table
    features, values = list(table.features), table.values.copy()
    for feature, stored in zip(plain, read_rows(path, plain, reading).table.values, strict=True):
        at = table.position[feature.name]
        fractions = np.unique(stored)
        percentages = as_percent(fractions)
        if np.isin(values[at], percentages)[~np.isnan(values[at])].all():
            features[at] = feature
            values[at] = fractions[percentages.searchsorted(values[at])]
    return replace(table, features=tuple(features), values=values)


def _row_numbers(everything: Task, learning: Learning, test: Dataset | None) -> list[NDArray[np.intp]]:
    """Of the training rows and of the held-out ones. A row with a count can be in both."""
    numbers = np.arange(everything.table.row_count) + 1
    if test is None or learning.test:
        return [numbers, np.arange(test.table.row_count if test else 0) + 1]
    held = everything.held_out_rows(learning.holdout)
    left = everything.cases_per_row * ~held
    if isinstance(test.weights, Counts):
        left[held] = everything.cases_per_row[held] - test.weights
    is_split = isinstance(everything.weights, Counts) and everything.times is None
    return [numbers[left > 0 if is_split else ~held], numbers[held]]


def _as_saved(values: Mapping[str, Any]) -> dict[str, Any]:
    """As they come back from JSON."""
    return dict(json.loads(json.dumps(values, default=str)))
