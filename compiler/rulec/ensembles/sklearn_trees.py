"""scikit-learn's trees, forests and gradient boosting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import NUMERIC, Nodes
from rulec.ensembles.float32 import at_most_as_float32


def tree_nodes(tree: Any, value: NDArray[np.float64] | None = None) -> Nodes:
    """The nodes of a fitted `tree_`, with its own leaf values unless others are given."""
    return Nodes(
        left=tree.children_left.astype(np.int32),
        right=tree.children_right.astype(np.int32),
        feature=np.maximum(tree.feature, 0).astype(np.int32),
        threshold=at_most_as_float32(np.ascontiguousarray(tree.threshold)),
        members=np.full(tree.node_count, NUMERIC, np.int32),
        missing_left=tree.missing_go_to_left.astype(np.bool_),
        value=tree.value[:, 0, :] if value is None else value,
    )
