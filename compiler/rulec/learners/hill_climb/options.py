"""The options of `--method hill-climb`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HillClimbOptions:
    pass
