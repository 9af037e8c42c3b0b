"""The options of `--method te2rules`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Te2RulesOptions:
    pass
