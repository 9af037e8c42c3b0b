"""`rulec merge`."""

from pathlib import Path
from typing import Annotated

import typer

from rulec.cli.arguments import Output
from rulec.cli.terminal import columns_text, emit, notice
from rulec.language.parser import load
from rulec.language.printer import dumps
from rulec.learners.merge.options import SCOPE_HELP, SCOPE_LIMIT, require_scope_limit
from rulec.tables.reading import Reading
from rulec_runtime.text import counted


def run(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Two or more .rules files.")],
    data: Annotated[Path, typer.Option(help="A table with the target, on which conflicts are settled.")],
    reading: Reading,
    scope_limit: Annotated[float, typer.Option(help=SCOPE_HELP)] = SCOPE_LIMIT,
    disjoint: Annotated[
        bool, typer.Option("--disjoint", help="Write rules that overlap none of another class; it takes more rules.")
    ] = False,
    output: Output = None,
) -> None:
    """Merge rule lists into one, and say how each conflict between them was settled."""
    from rulec.learners.merge.counting import Part
    from rulec.learners.merge.declarations import distinctly_named, shared_declarations
    from rulec.learners.merge.lists import merge_lists
    from rulec.learners.quality import quality
    from rulec.tables.files import read_declared
    from rulec.tables.labels import labels_for

    require_scope_limit(scope_limit)
    lists = distinctly_named([str(file) for file in files], [load(file) for file in files])
    declared = shared_declarations(lists)
    read = read_declared(data, declared.inputs, reading, declared.target)
    assert read.labels is not None
    rows = Part(read.table, read.labels)
    merged = merge_lists(lists, declared, rows, scope_limit, disjoint)
    emit(dumps(merged.program), output)

    figures = [[f"On the {counted(rows.table.row_count, 'row')} of the data", "rules", "accuracy"]]
    for name, program in [*lists, ("merged", merged.program)]:
        accuracy = quality(labels_for(declared.target, program.predict(rows.table)).values, rows.goal)
        figures.append([f"  {name}", f"{len(program.rules):,}", f"{accuracy:.3f}"])
    settled = f"{counted(len(merged.conflicts), 'conflict')}."
    (notice if output is None else print)(
        "\n".join([*merged.widenings, *merged.conflicts, settled, columns_text(figures)])
    )
