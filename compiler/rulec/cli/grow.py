"""`rulec grow`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from rulec.api.options import Data, Learning
from rulec.base.options import option, require_between
from rulec.cli.arguments import DataFile
from rulec.cli.terminal import notice
from rulec.learners.tree.options import Questions, TreeOptions
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError


@dataclass(frozen=True)
class Growing:
    """The flags of `learn` that apply to a tree that is grown step by step."""

    max_rules: int | None = option(None, "At most this many rules, beside the default.")
    max_conditions: int | None = option(None, "At most this many conditions in a rule.")
    seed: int = option(Learning.seed, "The same seed holds out the same rows.")
    holdout: float = option(Learning.holdout, "The share of rows that is held out, only to measure the trees.")
    test: Path | None = option(None, "Measure on this table, and grow on all of DATA.")
    split_by: str | None = option(None, "Hold out the latest rows by this column of dates or numbers.")
    derive: tuple[str, ...] = option((), "A value to work out, as in 'age = years(born, applied)'. Repeatable.")
    special: tuple[str, ...] = option((), "Values of a number that are codes, as in 'bureau=-1,-9'. Repeatable.")
    ordered: tuple[str, ...] = option((), "The order of a column's categories, as in 'size=S,M,L'. Repeatable.")


@dataclass(frozen=True)
class Interface:
    terminal: bool = option(False, "Ask in the terminal, not in the browser.")
    browser: bool = option(True, "Open the page in the default browser, besides printing its address.")
    port: int = option(0, "Listen on this port of 127.0.0.1; 0 takes a free one.")
    decisions: Path | None = option(None, "Save every decision to this file, and resume from it if it exists.")

    def __post_init__(self) -> None:
        require_between("--port", self.port, 0, 65535)


def run(
    context: typer.Context,
    path: DataFile,
    data: Data,
    interface: Interface,
    tree: TreeOptions,
    questions: Questions,
    growing: Growing,
    reading: Reading,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the finished rules here.", dir_okay=False)
    ] = None,
) -> None:
    """Grow a tree one decision at a time, in the browser or in the terminal."""
    from rulec.api.growing import Study

    if not interface.terminal and find_spec("flask") is None:
        raise RulecError("the page needs Flask: pip install 'rulec[web]', or use --terminal")
    # Only the parser knows a flag that is given at its default value from one that is left out.
    values = vars(data) | vars(tree) | vars(questions) | vars(growing) | vars(reading)
    flags = {name: value for name, value in values.items() if context.params.get(name) not in (None, (), [])}
    study = Study(path, flags, interface.decisions, output)
    if study.session:
        notice(f"Resuming from {interface.decisions}.")
    if interface.terminal:
        from rulec.cli.grow_dialogue import converse

        converse(study)
        return

    from rulec.web.server import serve

    for note in study.notes:
        notice(note)
    serve(study, interface.port, interface.browser, _announce)


def _announce(address: str) -> None:
    print(address, flush=True)
    notice("Open that address in a browser on this machine. Press Ctrl+C to stop.")
