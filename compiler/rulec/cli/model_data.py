"""A table file beside a fitted model: it supplies the names that the model lacks."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rulec.ensembles.adapting import has_numbered_classes, with_classes_of
from rulec.ensembles.sample import Sample, distinct_values, frame_of
from rulec.tables.files import column_names, read_training
from rulec.tables.header import find_columns
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Target


def file_sample(path: Path, reading: Reading, left_out: Sequence[str] = ()) -> Sample:
    """Only the columns that the model's reader asks for are read, so that no other can get in its way."""
    names = column_names(path, reading, left_out)
    skipped = set(find_columns(path, names, left_out).values())

    def read(wanted: Sequence[str]) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RulecWarning)  # types are only guessed here; the model decides them
            table = read_training(path, None, reading, ignore=[name for name in names if name not in wanted]).table
        return frame_of(table).reindex(columns=list(wanted))

    return Sample([name for position, name in enumerate(names) if position not in skipped], read)


def target_in_file(target: Target, path: Path, reading: Reading) -> Target:
    """The target with the labels of the file's column, if the model only numbers its classes."""
    if not has_numbered_classes(target):
        return target
    sample = file_sample(path, reading)
    name = sample.names[find_columns(path, sample.names, [target.name])[target.name]]
    return with_classes_of(target, distinct_values(sample.read([name])[name]))
