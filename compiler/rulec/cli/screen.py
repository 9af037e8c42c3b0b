"""`rulec screen`."""

import sys
from typing import Annotated

import typer

from rulec.api.options import Data, Request
from rulec.base.text import columns_text
from rulec.cli.arguments import DataFile
from rulec.cli.outputs import TableOutput
from rulec.cli.terminal import notice
from rulec.learners.points.options import BANDS_HELP
from rulec.tables.column_options import ColumnOptions
from rulec.tables.reading import Reading
from rulec_runtime.notebook import rate_text
from rulec_runtime.text import value_text, without_empty_columns


def run(
    path: DataFile,
    data: Data,
    columns: ColumnOptions,
    reading: Reading,
    by_band: Annotated[bool, typer.Option("--by-band", help="Give each band, with its weight of evidence.")] = False,
    bands: Annotated[list[str] | None, typer.Option(metavar="TEXT", help=BANDS_HELP)] = None,
    positive_class: Annotated[str | None, typer.Option(help="The event, if not the usual one.")] = None,
    output: TableOutput = None,
) -> None:
    """Rank the columns of a table by their information value."""
    from rulec.api.screening import screened
    from rulec.api.summary import wrapped_table
    from rulec.cli.rule_tables import write_rules

    of_columns, of_bands = screened(Request(path, data, reading=reading, columns=columns), bands, positive_class)
    notice(f"The event is {value_text(of_columns.attrs['event'])}; --positive-class changes it.")
    if output is not None or not sys.stdout.isatty():
        write_rules(of_bands if by_band else of_columns, output)
    elif by_band:
        rows = [list(of_bands.columns)]
        of_bands.loc[of_bands["column"].duplicated(), "column"] = ""
        for name, band, size, share, rate, woe, iv in of_bands.to_numpy():
            figures = [f"{size:,}", rate_text(share), rate_text(rate), f"{woe:.3f}", f"{iv:.3f}"]
            rows.append([name, band, *figures])
        print(wrapped_table(rows))
    else:
        rows = [list(of_columns.columns)]
        for name, kind, iv, gini, missing, codes, count in of_columns.to_numpy():
            rows.append([name, kind, f"{iv:.3f}", f"{gini:.3f}", rate_text(missing), codes, str(count)])
        print(columns_text(without_empty_columns(rows), left=2))
