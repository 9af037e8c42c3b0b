"""Where the commands that read a table write their results."""

from pathlib import Path
from typing import Annotated

import typer

from rulec_runtime.errors import RulecError

TableOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write this .csv, .tsv, .gz or .xlsx, not standard output.")
]
Spreadsheet = Annotated[
    bool, typer.Option("--spreadsheet", help="In CSV, put an apostrophe before text that would become a formula.")
]


def refuse_overwriting(output: Path | None, file: Path, data: Path) -> None:
    from rulec.tables.files import part_paths

    if output is not None and output.exists() and any(map(output.samefile, [file, *part_paths(data)])):
        raise RulecError(f"-o {output} would overwrite an input; choose another name")
