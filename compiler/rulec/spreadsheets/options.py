"""How the user settles what a table of bins leaves open."""

from dataclasses import dataclass

from rulec.base.options import option, require_choice


@dataclass(frozen=True)
class BinOptions:
    closed: str | None = option(None, "Of bins such as 18-25 and 25-30, the end that each includes: left or right.")
    gaps: str | None = option(
        None, "What a number gets that lies in no bin: the points of the bin below or above it, or zero."
    )
    as_printed: bool = option(False, "Take rounded edges as they stand, and a bin Special as having no codes.")
    more_points: str | None = option(None, "What more points mean, for the reasons: safer (the usual) or riskier.")

    def __post_init__(self) -> None:
        choices = {"closed": ("left", "right"), "gaps": ("below", "above", "zero"), "more_points": ("safer", "riskier")}
        for name, known in choices.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), known)
