"""Merge the terms of a condition that test the same feature."""

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import ABOVE, AMONG, EMPTY, Conditions, Terms

_CHUNK = 100_000  # conditions at a time, which bounds the working memory


def tighten(conditions: Conditions) -> Conditions:
    """The same conditions with one bound per feature and side, one set per feature, and no term that always holds.

    Terms come in order of feature. Both bounds of an interval agree on missing values.
    """
    conditions = conditions.compacted()
    terms = conditions.terms
    # Ids below `len(terms)` are the terms; the next as many are their twins that fail on a missing value.
    twins = terms.take(np.tile(np.arange(len(terms)), 2))
    twins.missing[len(terms) :] = False
    parts, ids = [twins], np.full_like(conditions.ids, EMPTY)
    for start in range(0, len(ids), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        parts.append(_tighten_chunk(terms, conditions.ids[chunk], ids[chunk], sum(map(len, parts))))
    merged = _joined(parts)
    ids[np.append(merged.takes_every_value & merged.missing, False)[ids]] = EMPTY
    return Conditions(merged, ids).compacted()


def _tighten_chunk(terms: Terms, ids: NDArray[np.int32], out: NDArray[np.int32], next_id: int) -> Terms:
    """Fill `out`, and return the new terms, numbered from `next_id`, that intersections of sets need."""
    row, place = np.nonzero(ids != EMPTY)
    term = ids[row, place]
    if not len(term):
        return terms.take(term)
    opens_feature = np.append(True, (row[1:] != row[:-1]) | (np.diff(terms.feature[term]) != 0))
    starts = np.flatnonzero(opens_feature | np.append(True, np.diff(terms.kind[term]) != 0))
    ends = np.append(starts[1:], len(term)) - 1
    missing = np.logical_and.reduceat(terms.missing[term], np.flatnonzero(opens_feature))
    missing = missing[np.cumsum(opens_feature)[starts] - 1]
    # Terms are sorted by threshold, so the tightest upper bound is the first and the tightest lower the last.
    kind = terms.kind[term[starts]]
    kept = np.where(kind == ABOVE, term[ends], term[starts])
    new_id = kept + len(terms) * ~missing

    is_merged = (kind == AMONG) & (ends > starts)
    sizes = (ends - starts + 1)[is_merged]
    members = terms.members[term[np.repeat(is_merged, ends - starts + 1)]]
    packed = np.packbits(terms.sets, axis=1)[members]
    shared = np.bitwise_and.reduceat(packed, np.cumsum(sizes) - sizes, axis=0) if len(sizes) else packed
    sets = np.unpackbits(shared, axis=1, count=terms.sets.shape[1]).astype(np.bool_)
    base = terms.take(kept[is_merged])
    set_ids = np.arange(len(sets), dtype=np.int32)
    merged, merged_id = Terms(base.feature, base.kind, base.threshold, set_ids, missing[is_merged], sets).distinct()
    new_id[is_merged] = next_id + merged_id
    out[row[starts], place[starts]] = new_id
    return merged


def _joined(parts: list[Terms]) -> Terms:
    offsets = np.cumsum([0, *(len(part.sets) for part in parts)])
    members = [np.where(part.members < 0, -1, part.members + at) for part, at in zip(parts, offsets, strict=False)]
    return Terms(
        np.concatenate([part.feature for part in parts]),
        np.concatenate([part.kind for part in parts]),
        np.concatenate([part.threshold for part in parts]),
        np.concatenate(members).astype(np.int32),
        np.concatenate([part.missing for part in parts]),
        np.vstack([part.sets for part in parts]),
    )
