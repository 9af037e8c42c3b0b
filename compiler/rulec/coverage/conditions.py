"""Many conditions at once, as arrays of ids into one table of terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

AT_MOST, ABOVE, AMONG = 0, 1, 2
EMPTY = -1
"""An unused place in a row of `Conditions.ids`. It may stand anywhere in the row."""


@dataclass(frozen=True)
class Terms:
    """One entry per term: a bound (`threshold`, perhaps infinite) or a set (row `members` of `sets`).

    A term holds for a missing value if `missing`. `sets` has a column per level of the widest feature and at
    least one more; every column past a feature's levels stands for an unseen category.
    A bound has `members` -1, and a set has `threshold` 0.
    """

    feature: NDArray[np.int32]
    kind: NDArray[np.int8]
    threshold: NDArray[np.float64]
    members: NDArray[np.int32]
    missing: NDArray[np.bool_]
    sets: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.feature)

    def take(self, index: NDArray[Any]) -> "Terms":
        parts = (self.feature, self.kind, self.threshold, self.members, self.missing)
        return Terms(*(part[index] for part in parts), self.sets)  # type: ignore[call-arg]

    @property
    def takes_every_value(self) -> NDArray[np.bool_]:
        """Whether each holds for all values but, perhaps, a missing one."""
        is_unbounded = self.threshold == np.where(self.kind == AT_MOST, np.inf, -np.inf)
        return np.asarray(is_unbounded | np.append(self.sets.all(axis=1), False)[self.members])

    def distinct(self) -> tuple["Terms", NDArray[np.int32]]:
        """The distinct terms, sorted by feature, kind and threshold, and each old term's new id."""
        used, place = np.unique(self.members, return_inverse=True)
        sets = self.sets[used[used >= 0]]
        first, set_id = distinct_rows(np.packbits(sets, axis=1))
        members = np.append(np.full(len(used) - len(sets), -1), set_id).astype(np.int32)[place]
        keys = (self.missing, members, self.threshold, self.kind, self.feature)
        order = np.lexsort(keys)
        is_new = np.ones(len(order), np.bool_)
        is_new[1:] = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
        new_id = np.empty(len(order), np.int32)
        new_id[order] = np.cumsum(is_new) - 1
        terms = Terms(self.feature, self.kind, self.threshold, members, self.missing, sets[first])
        return terms.take(order[is_new]), new_id


@dataclass(frozen=True)
class Conditions:
    """Condition c is the AND of the terms in row c of `ids`."""

    terms: Terms
    ids: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> NDArray[np.intp]:
        return np.asarray((self.ids != EMPTY).sum(axis=1))

    def take(self, index: NDArray[Any]) -> "Conditions":
        """Some of the conditions, over the same terms, so that bitsets made for those terms still serve."""
        return Conditions(self.terms, self.ids[index])

    def compacted(self) -> "Conditions":
        """The same conditions over just the distinct terms that they use, each row in order of term."""
        used = np.zeros(len(self.terms) + 1, np.bool_)
        used[self.ids] = True
        terms, new_id = self.terms.take(used[:-1]).distinct()
        last = np.iinfo(np.int32).max
        renamed = np.full(len(used), last, np.int32)
        renamed[:-1][used[:-1]] = new_id
        ids = np.sort(renamed[self.ids], axis=1)[:, : max(int(self.lengths.max(initial=0)), 1)]
        return Conditions(terms, np.where(ids == last, EMPTY, ids).astype(np.int32))


def each_once(ids: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each row's distinct ids in order, then its empty places."""
    ids = ids.copy()
    unsigned = ids.view(np.uint32)  # EMPTY sorts last
    unsigned.sort(axis=1)
    ids[:, 1:][ids[:, 1:] == ids[:, :-1]] = EMPTY
    unsigned.sort(axis=1)
    return ids[:, : max(int((ids != EMPTY).any(axis=0).sum()), 1)]


def distinct_rows(rows: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each distinct row first stands, and for every row which distinct one it is."""
    as_bytes = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, first, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first, which
