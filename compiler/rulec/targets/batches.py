"""A total as the runtime's flat arrays, from which C and Java score many rows at once."""

from collections.abc import Mapping

from rulec.targets.flow import Flow, Total
from rulec_runtime.ir import Program, Target
from rulec_runtime.plan import Plan, plan_of

LONGEST_LIST = 255  # so that a rule's position is a byte


def batched_total(flow: Flow) -> Total | None:
    """The total, if the flow starts with one whose lists suit the tables."""
    total = flow.steps[0]
    if not isinstance(total, Total) or total.counts or not total.needs:
        return None
    return total if max(len(term.rules.rules) for term in total.terms) <= LONGEST_LIST else None


def plan_for(flow: Flow, total: Total, levels: Mapping[str, Mapping[str, int]] | None = None) -> Plan:
    """Its inputs are those of the flow that the total needs, in order."""
    return plan_of(Program(flow.inputs, Target(""), tuple(term.rules for term in total.terms)), levels)
