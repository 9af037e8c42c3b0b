"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RulesFile = Annotated[Path, typer.Argument(metavar="FILE", help="A .rules file.", show_default=False)]
DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A table: CSV, TSV, Parquet, xlsx, SAS or Stata; - is standard input.", show_default=False
    ),
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write here, not to standard output.")]


Ignored = Annotated[
    list[str] | None, typer.Option(help="A column to keep from a model that has no column names. Repeatable.")
]
Truth = Annotated[str | None, typer.Option(help="The column of true values, if not the rules' target.")]
Weights = Annotated[str | None, typer.Option(help="A column of case weights, if not the recorded one; '' for none.")]
Counts = Annotated[str | None, typer.Option(help="A column that says how many cases each row stands for.")]
