"""Several predictors on the same held-out rows, with a plain tree as the yardstick."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulec.ensembles.forest import level_ranks, ranked_matrix
from rulec.evaluation.metrics import ClassQuality, Floats, headline, quality_of
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Program
from rulec_runtime.text import plain_text

PLAIN_TREE = "plain tree"


@dataclass(frozen=True, eq=False)
class Entrant:
    """A predictor's answers on the held-out rows, the time that it took to learn, and its size."""

    name: str
    predictions: NDArray[Any]
    probabilities: Floats | None
    seconds: float
    rules: float = np.nan
    conditions: float = np.nan

    @classmethod
    def of(cls, name: str, program: Program, held_out: Table, seconds: float) -> "Entrant":
        answers = evaluate(program, held_out)
        predictions = labels_for(program.target, answers.predictions).values
        conditions = sum(rule.length for rule in program.rules)
        return cls(name, predictions, answers.probabilities, seconds, len(program.rules), conditions)

    def record(self, held_out: Dataset, source: Labels) -> dict[str, Any]:
        """Its line of the comparison. Fidelity is to the answers of the `source`."""
        classes = source.target.classes
        record = {"method": self.name, "rules": self.rules, "conditions": self.conditions}
        if held_out.labels:
            probabilities = self.probabilities if len(classes) == 2 else None
            quality = quality_of(self.predictions, held_out.labels, probabilities, held_out.weights)
            record["accuracy" if classes else "rmse"] = headline(quality)
            if isinstance(quality, ClassQuality) and len(classes) == 2:
                record["auc"] = np.nan if probabilities is None else quality.auc
                record["log_loss"] = np.nan if probabilities is None else quality.log_loss
        fidelity = quality_of(self.predictions, source, weights=held_out.weights)
        record["fidelity" if classes else "rmse from ensemble"] = headline(fidelity)
        if isinstance(fidelity, ClassQuality):
            record |= zip((f"fidelity {plain_text(label)}" for label in classes), fidelity.recall, strict=True)
        return record | {"seconds": self.seconds}


def plain_tree(training: Dataset, held_out: Table, rules: int, depth: int | None, seed: int) -> Entrant:
    """Each leaf is a rule, but for the deepest, which is the default."""
    goal = training.labels
    assert goal is not None
    start = time.perf_counter()
    table = training.table.with_levels(held_out.levels)
    ranks = level_ranks(table, goal)
    kind = DecisionTreeClassifier if goal.target.classes else DecisionTreeRegressor
    tree = kind(max_leaf_nodes=min(rules, table.row_count) + 1, max_depth=depth, random_state=seed)
    tree.fit(ranked_matrix(table, ranks), goal.values, sample_weight=training.weights)
    seconds = time.perf_counter() - start
    depths = tree.tree_.compute_node_depths()[tree.tree_.children_left < 0] - 1
    rows = ranked_matrix(held_out, ranks)
    has_both = len(getattr(tree, "classes_", ())) == len(goal.target.classes) == 2
    probabilities = tree.predict_proba(rows) if has_both else None
    return Entrant(PLAIN_TREE, tree.predict(rows), probabilities, seconds, len(depths) - 1, depths.sum() - depths.max())
