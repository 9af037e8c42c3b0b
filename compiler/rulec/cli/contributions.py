"""`rulec contributions`."""

from rulec.cli.arguments import DataFile, RulesFile
from rulec.cli.outputs import Spreadsheet, TableOutput
from rulec.cli.predict import Keep
from rulec.language.parser import load
from rulec.tables.reading import Reading
from rulec.tables.writing import write_table


def run(
    file: RulesFile,
    path: DataFile,
    reading: Reading,
    output: TableOutput = None,
    keep: Keep = None,
    spreadsheet: Spreadsheet = True,
) -> None:
    """What each column adds to each row's raw score: Shapley values for trees, and the terms of other models."""
    from rulec.api.predicting import contribution_columns, scored_batches

    program = load(file)
    write_table(scored_batches(program, contribution_columns(program), path, reading, keep or []), output, spreadsheet)
