"""`rulec learn`."""

from rulec.base.files import write_files
from rulec.cli.arguments import DataFile, Output
from rulec.cli.flags import MethodOptions
from rulec.cli.learning_flags import Data, Learning, Source
from rulec.cli.terminal import emit, notice
from rulec.language.printer import dumps
from rulec.tables.reading import Reading


def run(
    path: DataFile,
    data: Data,
    source: Source,
    learning: Learning,
    options: MethodOptions,
    reading: Reading,
    output: Output = None,
) -> None:
    """Learn a rule list from a table, or from a fitted model and a table."""
    from rulec.cli.summary import quality_text, rules_text
    from rulec.cli.training import train

    result = train(path, data, source, learning, options, reading)
    text = dumps(result.learned.program)
    write_files({**result.learned.files, **({} if output is None else {output: text})})
    if output is None:
        emit(text, None)
        notice(quality_text(result))
    else:
        print(rules_text(result.learned.program), quality_text(result), sep="\n\n")
