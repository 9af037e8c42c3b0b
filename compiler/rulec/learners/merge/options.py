"""The options of `--method merge`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MergeOptions:
    pass
