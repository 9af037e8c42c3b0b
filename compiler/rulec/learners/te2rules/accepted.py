"""The rules that a search accepts for one class, as rows of term ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import EMPTY, Terms
from rulec.coverage.counting import Ids
from rulec.learners.te2rules.sides import Side


@dataclass(frozen=True)
class Accepted:
    """Precise rules in the order found, perhaps with repeats, and a note for each cap that was reached.

    The sides hold the bitsets of the terms that `ids` name.
    """

    ids: Ids
    positive: Side
    negative: Side
    notes: tuple[str, ...]


def stacked(parts: Sequence[Ids]) -> Ids:
    width = max(part.shape[1] for part in parts)
    return np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=EMPTY) for part in parts])


def each_once(ids: Ids) -> Ids:
    """Each row's distinct ids in order, then its empty places."""
    ids = ids.copy()
    unsigned = ids.view(np.uint32)  # EMPTY sorts last
    unsigned.sort(axis=1)
    ids[:, 1:][ids[:, 1:] == ids[:, :-1]] = EMPTY
    unsigned.sort(axis=1)
    return ids[:, : max(int((ids != EMPTY).any(axis=0).sum()), 1)]


def printed_lengths(terms: Terms, ids: Ids) -> NDArray[np.intp]:
    """The number of conditions once the terms of one kind on one feature are merged."""
    slots = np.append(terms.feature * 3 + terms.kind, EMPTY).astype(np.int32)
    return np.asarray((each_once(slots[ids]) != EMPTY).sum(axis=1))
