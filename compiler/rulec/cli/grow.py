"""`rulec grow`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rulec.api.options import Data, Learning, Request
from rulec.base.files import write_files
from rulec.base.options import option, require_between
from rulec.cli.arguments import DataFile
from rulec.cli.terminal import notice
from rulec.language.printer import dumps
from rulec.learners.tree.options import Asking, TreeOptions
from rulec.tables.reading import Reading
from rulec_runtime.errors import RulecError

if TYPE_CHECKING:
    from rulec.learners.tree.decisions import Decisions, Settings
    from rulec_runtime.ir import Target


@dataclass(frozen=True)
class Growing:
    """The flags of `Learning` that apply to a tree that is grown step by step."""

    max_rules: int | None = option(None, "At most this many rules, beside the default.")
    max_conditions: int | None = option(None, "At most this many conditions in a rule.")
    seed: int = option(Learning.seed, "The same seed holds out the same rows.")
    holdout: float = option(Learning.holdout, "The share of rows that is held out, only to measure the trees.")
    test: Path | None = option(None, "Measure on this table, and grow on all of DATA.")


@dataclass(frozen=True)
class Interface:
    terminal: bool = option(False, "Ask in the terminal, not in the browser.")
    browser: bool = option(True, "Open the page in the default browser, besides printing its address.")
    port: int = option(0, "Listen on this port of 127.0.0.1; 0 takes a free one.")
    decisions: Path | None = option(None, "Save every decision to this file, and resume from it if it exists.")

    def __post_init__(self) -> None:
        require_between("--port", self.port, 0, 65535)


def run(
    path: DataFile,
    data: Data,
    interface: Interface,
    tree: TreeOptions,
    asking: Asking,
    growing: Growing,
    reading: Reading,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the finished rules here.", dir_okay=False)
    ] = None,
) -> None:
    """Grow a tree one decision at a time, in the browser or in the terminal."""
    from rulec.api.training import hold_out, read_task
    from rulec.learners.tree.decisions import Decisions, Settings
    from rulec.learners.tree.session import Session

    if data.target is None:
        raise RulecError("say what to predict: --target COLUMN")
    if not interface.terminal and find_spec("flask") is None:
        raise RulecError("the page needs Flask: pip install 'rulec[web]', or use --terminal")
    request = Request(path, data, learning=Learning(**vars(growing)), reading=reading)
    everything = read_task(request)
    if not everything.target.classes:
        raise RulecError(f"a tree needs classes, but {data.target!r} is a number; for codes, add --task classification")
    task, test = hold_out(everything, request)
    held_out = (test.table, test.labels) if test and test.labels else None
    settings = Settings(tree, asking, growing.max_rules, growing.max_conditions).resolved(task.target)
    saved = _saved_decisions(interface.decisions, task.target, settings)

    def keep(session: Session) -> None:
        texts = {interface.decisions: session.decisions.text()} if interface.decisions else {}
        write_files(texts | ({output: dumps(session.program)} if output and session.done else {}))

    if interface.terminal:
        from rulec.cli.grow_dialogue import converse

        converse(Session(task, held_out, saved or Decisions(task.target, settings)), keep)
        return

    from rulec.web.server import serve
    from rulec.web.workbench import Workbench

    bench = Workbench(path.name, task, held_out, settings, keep)
    if saved:
        bench.start(saved)
    serve(bench, interface.port, interface.browser, _announce)


def _saved_decisions(path: Path | None, target: "Target", given: "Settings") -> "Decisions | None":
    """A file's own options hold, so a flag that contradicts them is refused."""
    from rulec.learners.tree.decisions import Settings, read_decisions

    if path is None or not path.exists():
        return None
    decisions = read_decisions(path, target)
    saved, defaults = decisions.settings.resolved(target).by_name(), Settings().by_name()
    for name, value in given.by_name().items():
        if value not in (saved[name], defaults[name]):
            flag = "--" + name.replace("_", "-")
            raise RulecError(f"{path} was grown with another {flag} ({saved[name]}); drop the flag, or name a new file")
    notice(f"Resuming from {path}.")
    return decisions


def _announce(address: str) -> None:
    print(address, flush=True)
    notice("Open that address in a browser on this machine. Press Ctrl+C to stop.")
