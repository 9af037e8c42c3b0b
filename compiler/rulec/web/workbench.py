"""What the server holds between requests. The browser holds nothing, so a reload loses nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from secrets import token_hex

from rulec.api.growing import Study


@dataclass
class Workbench:
    """`revision` names the present state, and every form and download repeats it. `last_form` led to that state."""

    study: Study
    revision: str = field(default_factory=token_hex)
    last_form: Mapping[str, str] | None = None

    def changed(self, form: Mapping[str, str]) -> None:
        self.revision, self.last_form = token_hex(), form
        self.study.keep()
