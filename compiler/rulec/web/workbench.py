"""What the server holds between requests. The browser holds nothing, so a reload loses nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_hex

from rulec.learners.task import Task
from rulec.learners.tree.columns import with_orders
from rulec.learners.tree.decisions import Decisions, Settings
from rulec.learners.tree.session import Session
from rulec.learners.tree.views import HeldOut
from rulec_runtime.errors import RulecError


@dataclass
class Workbench:
    """`keep` is called after every change. `revision` names the present state, and every form repeats it."""

    title: str
    task: Task
    held_out: HeldOut | None
    settings: Settings
    keep: Callable[[Session], None]
    session: Session | None = None
    revision: str = field(default_factory=token_hex)

    def __post_init__(self) -> None:
        with_orders(self.task.table, self.settings.tree.ordered)  # the page cannot mend this option, so refuse it now

    def start(self, decisions: Decisions) -> None:
        self.session = Session(self.task, self.held_out, decisions)
        self.settings = self.session.decisions.settings
        self.changed()

    def started(self) -> Session:
        if self.session is None:
            raise RulecError("there is no tree yet; choose the settings and start")
        return self.session

    def changed(self) -> None:
        self.revision = token_hex()
        try:
            self.keep(self.started())
        except OSError as error:
            raise RulecError(f"the step was taken, but not saved: {error}") from None
