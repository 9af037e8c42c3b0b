"""The options of `--method tree`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TreeOptions:
    pass
