"""The options of `--method refine`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RefineOptions:
    pass
