"""The kernels against plain NumPy."""

import numpy as np
import pytest

from rulec.coverage.bitsets import unpack
from rulec.learners.cases import distinct_cases
from rulec.learners.costs import weighted_costs
from rulec.learners.preparing import prepare_task
from rulec.learners.refine.finishing import FittedList
from rulec.learners.refine.guides import Guides, own_forest
from rulec.learners.refine.moves import empty_histograms, refit, settle
from rulec.learners.refine.objective import make_objective
from rulec.learners.refine.search import search_space
from rulec.learners.refine.settings import SearchSettings


@pytest.fixture(params=["species", "body_mass_g"])
def space_and_cases(request, penguins):
    frame = penguins[0].assign(species=penguins[1]).dropna(subset=[request.param])
    cases = distinct_cases(prepare_task(frame.drop(columns=request.param), frame[request.param]))
    settings = SearchSettings(
        make_objective(weighted_costs(None, None, cases.goal, None)), tuple(range(7)), 3, 1, False, False, 0.0, 0
    )
    forest = own_forest(cases, settings.features, 0, settings.effort)
    return search_space(cases, Guides(forest, forest), settings, real_only=True), cases


def random_draft(space, rng):
    draft = space.paths.take([*rng.integers(space.paths.size, size=4), -1])
    draft.tally[:] = rng.permutation(5)
    settle(space.binned, draft)
    return draft


def test_drafts_decide_the_same_rows_as_their_rules_over_raw_columns(space_and_cases):
    space, cases = space_and_cases
    rng, tallies = np.random.default_rng(0), empty_histograms(space.binned, 5, 3, 5)
    for _ in range(30):
        draft = random_draft(space, rng)
        refit(space.binned, draft, tallies, np.arange(4), 1.0)
        deciding = unpack(draft.cover, len(space.binned.sums)).argmax(axis=0)
        rules = FittedList(space.binning.conditions(draft.feature[:-1], draft.allowed[:-1]).compacted(), np.arange(5))
        expected = np.bincount(rules.predict(cases.table), cases.rows, 5)
        assert np.bincount(deciding, space.binned.sums[:, -1], 5).tolist() == expected.tolist()


def test_a_finer_grid_keeps_the_cost_of_a_draft(space_and_cases):
    space, _ = space_and_cases
    draft = random_draft(space, np.random.default_rng(0))
    finer = space.zoomed(draft)
    assert finer.binning.starts[-1] > space.binning.starts[-1]
    assert settle(finer.binned, finer.adopt(draft, space.binning))[0] == pytest.approx(settle(space.binned, draft)[0])


def test_used_tallies_lead_where_fresh_ones_do(space_and_cases):
    space, _ = space_and_cases
    rng, used = np.random.default_rng(0), empty_histograms(space.binned, 5, 3, 5)
    for _ in range(30):
        draft = random_draft(space, rng)
        twin = draft.copy()
        refit(space.binned, draft, used, np.arange(4), 1.0)
        refit(space.binned, twin, empty_histograms(space.binned, 5, 3, 5), np.arange(4), 1.0)
        assert np.array_equal(draft.cover, twin.cover)


def test_refitting_never_raises_the_cost(space_and_cases):
    space, _ = space_and_cases
    binned, rng = space.binned._replace(min_rows=-1.0), np.random.default_rng(0)
    for _ in range(30):
        draft = random_draft(space, rng)
        before, _ = settle(binned, draft)
        changes, _ = refit(binned, draft, empty_histograms(binned, 5, 3, 5), np.arange(4), 1.0)
        assert changes and settle(binned, draft)[0] < before
