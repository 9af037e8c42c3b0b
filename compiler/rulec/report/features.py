"""How much the rules rest on each feature."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rulec.report.scoring import Scored
from rulec.tables.frames import declared_table
from rulec_runtime.ir import Feature, Program


@dataclass(frozen=True)
class FeatureUse:
    """`decides` is the share of rows whose deciding rule tests the feature, for a first-match list."""

    feature: Feature
    rules: int
    decides: float | None
    missing: float | None


def feature_uses(program: Program, scored: Scored | None) -> list[FeatureUse]:
    """The tested features, the most used first."""
    tested = [{test.feature for test in rule.tests} for rule in program.rules]
    rules = Counter(name for names in tested for name in names)
    decided: Counter[str] = Counter()
    is_traced = scored is not None and program.combine is None
    for names, group in zip(tested, scored.rules if scored is not None and is_traced else (), strict=False):
        decided.update(dict.fromkeys(names, group.rows))

    def use(feature: Feature) -> FeatureUse:
        if scored is None:
            return FeatureUse(feature, rules[feature.name], None, None)
        missing = float(np.isnan(declared_table(scored.table, [feature]).values).mean())
        decides = decided[feature.name] / scored.whole.rows if is_traced else None
        return FeatureUse(feature, rules[feature.name], decides, missing)

    return sorted(map(use, program.inputs), key=lambda use: (-(use.decides or 0), -use.rules))
