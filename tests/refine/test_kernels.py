"""The kernels against plain NumPy."""

import numpy as np
import pytest

from rulec.coverage.bitsets import unpack
from rulec.learners.preparing import prepare_task
from rulec.learners.refine.accounting import settle
from rulec.learners.refine.brief import Brief
from rulec.learners.refine.cases import distinct_cases
from rulec.learners.refine.finishing import Rules
from rulec.learners.refine.fitting import refit
from rulec.learners.refine.objective import make_objective
from rulec.learners.refine.options import RefineOptions
from rulec.learners.refine.posing import pose
from rulec.learners.refine.tallies import empty_tallies
from rulec.learners.refine.teaching import own_forest


@pytest.fixture(params=["species", "body_mass_g"])
def posed_cases(request, penguins):
    frame = penguins[0].assign(species=penguins[1]).dropna(subset=[request.param])
    cases = distinct_cases(prepare_task(frame.drop(columns=request.param), frame[request.param]))
    brief = Brief(make_objective(cases, RefineOptions()), tuple(range(7)), 3, 1, False, False, 0.0, 0)
    return pose(cases, own_forest(cases, brief.features, 0, brief.effort), brief, real_only=True), cases


def random_draft(posed, rng):
    draft = posed.paths.take([*rng.integers(posed.paths.size, size=4), -1])
    draft.tally[:] = rng.permutation(5)
    settle(posed.problem, draft)
    return draft


def test_drafts_decide_the_same_rows_as_their_rules_over_raw_columns(posed_cases):
    posed, cases = posed_cases
    rng, tallies = np.random.default_rng(0), empty_tallies(posed.problem, 5, 3)
    for _ in range(30):
        draft = random_draft(posed, rng)
        refit(posed.problem, draft, tallies, np.arange(4), 1.0)
        deciding = unpack(draft.cover, len(posed.problem.sums)).argmax(axis=0)
        rules = Rules(posed.grid.conditions(draft.feature[:-1], draft.allowed[:-1]).compacted(), np.arange(5))
        expected = np.bincount(rules.predict(cases.table), cases.rows, 5)
        assert np.bincount(deciding, posed.problem.sums[:, -1], 5).tolist() == expected.tolist()


def test_a_finer_grid_keeps_the_cost_of_a_draft(posed_cases):
    posed, _ = posed_cases
    draft = random_draft(posed, np.random.default_rng(0))
    finer = posed.zoomed(draft)
    assert finer.grid.starts[-1] > posed.grid.starts[-1]
    assert settle(finer.problem, finer.adopt(draft, posed.grid))[0] == pytest.approx(settle(posed.problem, draft)[0])


def test_used_tallies_lead_where_fresh_ones_do(posed_cases):
    posed, _ = posed_cases
    rng, used = np.random.default_rng(0), empty_tallies(posed.problem, 5, 3)
    for _ in range(30):
        draft = random_draft(posed, rng)
        twin = draft.copy()
        refit(posed.problem, draft, used, np.arange(4), 1.0)
        refit(posed.problem, twin, empty_tallies(posed.problem, 5, 3), np.arange(4), 1.0)
        assert np.array_equal(draft.cover, twin.cover)


def test_refitting_never_raises_the_cost(posed_cases):
    posed, _ = posed_cases
    problem, rng = posed.problem._replace(min_rows=-1.0), np.random.default_rng(0)
    for _ in range(30):
        draft = random_draft(posed, rng)
        before, _ = settle(problem, draft)
        changes, _ = refit(problem, draft, empty_tallies(problem, 5, 3), np.arange(4), 1.0)
        assert changes and settle(problem, draft)[0] < before
