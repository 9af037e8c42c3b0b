"""Put the risks of a list in the order that directions, or a falling list, ask for."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.monotonicity import find_violation
from rulec.analysis.search import UNDECIDED
from rulec.learners.assembly import rounded_shares
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Program, Rule, Target


def pooled_risks(
    program: Program,
    risks: NDArray[np.float64],
    sizes: NDArray[np.float64],
    directions: Mapping[str, int],
    falling_from: int | None,
) -> NDArray[np.float64]:
    """For each rule and the default. Each round makes one block of two, so there are fewer rounds than rules."""
    block, pooled, sizes = np.arange(len(risks)), risks.astype(np.float64), sizes + 1e-6
    while pair := wrong_pair(program, pooled, directions, falling_from):
        joined = np.isin(block, block[list(pair[:2])])
        block[joined], pooled[joined] = block[pair[0]], np.average(risks[joined], weights=sizes[joined])
    return pooled


def wrong_pair(
    program: Program, risks: NDArray[np.float64], directions: Mapping[str, int], falling_from: int | None = None
) -> tuple[int, int, str] | None:
    """Two rules that would be in the wrong order with these risks, and the words for what they break.

    The risk must fall from the rule at `falling_from` on.
    """
    if falling_from is not None and (rises := np.diff(risks[falling_from:])).max(initial=0) > 0:
        first = falling_from + int(rises.argmax())
        return first, first + 1, "falling"
    bare = with_rules(program, lambda at, rule: Rule(str(at), rule.tests, float(risks[at])))
    bare = replace(bare, target=Target(program.target.name), cuts=())
    for name, sign in directions.items():
        demand, found = f"{'increasing' if sign > 0 else 'decreasing'} {name!r}", find_violation(bare, name, sign > 0)
        if found is UNDECIDED:
            raise RulecError(f"the list is too tangled to prove {demand}; allow it fewer rules or conditions")
        if found:
            first, second = sorted(int(interpret(bare, row).rule_id or 0) for row in found)
            return first, second, demand
    return None


def with_rules(program: Program, changed: Callable[[int, Rule], Rule]) -> Program:
    """Each rule of a list, and last its default, as `changed` makes it from its position and itself."""
    *rules, default = (changed(at, rule) for at, rule in enumerate(program.lists[0].all_rules))
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules), default=default),))


def with_share(shares: NDArray[np.float64], position: int, share: float) -> tuple[float, ...]:
    """Rounded shares, of which one is set. It is rounded alone, so that shares that were in order stay so."""
    share, left, *_ = rounded_shares(np.pad([share, 1 - share], (0, len(shares) - 2)))
    if len(shares) == 2:
        return (left, share) if position else (share, left)
    others = np.delete(shares, position) + 1e-12
    rest = rounded_shares(others / others.sum() * (1 - share))
    return (*rest[:position], share, *rest[position:])
