"""What the user says of a model that is imported."""

from dataclasses import dataclass

from rulec.base.options import option
from rulec.ensembles.options import XGBOOST_MISSING_HELP
from rulec_runtime.errors import RulecError


@dataclass(frozen=True)
class ImportOptions:
    offset: str | None = option(None, "A column that is added to the raw score: a base_margin, init_score or offset.")
    exposure: str | None = option(None, "A column that multiplies the prediction of a model with a log link.")
    no_offset: bool = option(False, "Score with no offset, though the model seems to have been fitted with one.")
    positive_class: str | None = option(None, "The class whose risk the reasons explain.")
    xgboost_missing: float | None = option(None, XGBOOST_MISSING_HELP)

    def __post_init__(self) -> None:
        if not all(isinstance(name, str) and name for name in self.columns):
            raise RulecError("offset and exposure are names of columns, which the rules will read in each row")
        if self.offset and self.no_offset:
            raise RulecError("no_offset (--no-offset) cannot stand beside an offset")
        if len(set(self.columns)) < len(self.columns):
            raise RulecError("one column cannot be both the offset and the exposure")

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.offset, self.exposure) if name is not None]
