import joblib
import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.learners.te2rules import pool as pool_module
from rulec_runtime.batch import rule_masks
from tests.te2rules.conftest import make_rows


@pytest.fixture(scope="module")
def pool(boosted):
    X, model = boosted
    return rulec.RulePool.mine(X, model=model)


@pytest.fixture
def saved(pool, boosted, tmp_path):
    """The arguments of `rulec cover`."""
    X, model = boosted
    pool.save(tmp_path / "pool.rules")
    X.assign(answer=model.predict(X)).to_csv(tmp_path / "rows.csv", index=False)
    joblib.dump(model, tmp_path / "model.joblib")
    return tmp_path / "pool.rules", tmp_path / "rows.csv", "--model", tmp_path / "model.joblib"


def features(program):
    return {feature.name for feature in program.inputs}


def ids(program):
    return [rule.id for rule in program.rules]


def test_the_frame_holds_each_rules_own_measures_after_loading(pool, boosted, saved):
    X, model = boosted
    masks, goal = np.array(list(rule_masks(rulec.load(saved[0]), X))), model.predict(X) == 1
    frame = rulec.RulePool.load(saved[0]).to_frame()
    pd.testing.assert_frame_equal(frame, pool.to_frame())
    assert len(frame) == len(pool) > 100
    assert frame["condition"].is_unique
    assert frame["rows"].tolist() == masks.sum(axis=1).tolist()
    assert frame["precision"].tolist() == ((masks & goal).sum(axis=1) / masks.sum(axis=1)).tolist()
    assert frame["recall"].tolist() == masks[:, goal].mean(axis=1).tolist()
    assert frame["precision"].min() >= 0.95


def test_learning_saves_the_same_pool_with_its_own_rules_first(pool, boosted, saved, tmp_path):
    X, model = boosted
    program = rulec.learn(X, model=model, method="te2rules", save_pool=tmp_path / "kept.rules")
    assert program == rulec.learn(X, model=model, method="te2rules")
    assert (tmp_path / "kept.rules").read_text() == saved[0].read_text()
    assert [(r.id, r.tests) for r in program.rules] == [(r.id, r.tests) for r in pool.rules[: len(program.rules)]]


def test_a_pool_past_the_limit_of_a_file_keeps_every_positive(pool, boosted, monkeypatch):
    X, model = boosted
    monkeypatch.setattr(pool_module, "MAX_LIST_RULES", 60)
    thinned, positives = rulec.RulePool.mine(X, model=model), X[model.predict(X) == 1]
    assert len(thinned) == 60
    assert f"the 60 widest of {len(pool):,} rules" in thinned.notes[-1]
    assert set(thinned.explain(positives)["row"]) == set(pool.explain(positives)["row"])


def test_a_row_is_explained_in_any_form(pool, boosted, saved):
    X, model = boosted
    row = int(model.predict_proba(X)[:, 1].argmax())
    holding = [r.id for r, mask in zip(pool.rules, rule_masks(rulec.load(saved[0]), X), strict=True) if mask[row]]
    assert len(holding) > 5
    for form in (X.iloc[row], X.iloc[row].to_dict(), X.iloc[[row]], X.to_numpy()[row]):
        assert pool.explain(form)["rule_id"].tolist() == holding
    assert set(pool.explain(X.iloc[row])["row"]) == {row}
    chosen = pool.cover()
    assert pool.explain(X.iloc[row], chosen)["rule_id"].tolist() == [name for name in ids(chosen) if name in holding]
    assert pool.explain(dict.fromkeys(X.columns)).empty


def test_bans_favours_and_limits(pool, boosted):
    X, model = boosted
    plain = pool.cover()
    assert (plain.predict(X) == model.predict(X)).mean() > 0.96
    assert "d" in features(plain) - features(pool.cover(ban="d"))
    assert ids(plain)[0] not in ids(pool.cover(ban_rules=ids(plain)[:1]))
    narrow = pool.rules[-1].id
    assert narrow not in ids(plain)
    assert ids(pool.cover(favour_rules={narrow: 1000}))[0] == narrow
    first_tests = [{test.feature for test in p.rules[0].tests} for p in (plain, pool.cover(favour=["c"]))]
    assert "c" in first_tests[1] - first_tests[0]
    short = pool.cover(max_rules=2, max_conditions=2)
    assert [rule.length <= 2 for rule in short.rules] == [True, True]


def test_banning_everything_leaves_the_default(pool):
    with pytest.warns(rulec.RulecWarning, match="no rule that is allowed"):
        assert pool.cover(ban=list("abcde")).rules == ()


def test_a_loaded_pool_covers_given_rows(pool, boosted, saved):
    X, model = boosted
    loaded = rulec.RulePool.load(saved[0])
    assert loaded.cover(X, model=model) == loaded.cover(X, model.predict(X)) == pool.cover()
    with pytest.raises(rulec.RulecError, match="holds no rows"):
        loaded.cover()
    with pytest.raises(rulec.RulecError, match="give a model or y"):
        loaded.cover(X)


def test_fidelity_on_new_rows(pool, boosted):
    new, _ = make_rows(500, seed=7)
    program, goal = pool.cover(), boosted[1].predict(new) == 1
    measured, agrees = pool.fidelity(program, new), program.predict(new) == goal
    assert (measured.overall, measured.positives) == (agrees.mean(), agrees[goal].mean())
    assert measured.negatives == agrees[~goal].mean()
    assert measured.rules["recall"].tolist() == [mask[goal].mean() for mask in rule_masks(program, new)]


def test_a_pool_of_all_classes_explains_the_default_class_too(penguins):
    X, y = penguins
    pool = rulec.RulePool.mine(X, y, all_classes=True, num_stages=2)
    assert set(pool.to_frame()["outcome"]) == set(y)
    assert pool.fidelity(pool.cover()).overall == (pool.cover().predict(X) == y).mean() > 0.95


def test_the_command_gives_the_same_cover(pool, saved, cli, tmp_path):
    wishes = ["--ban", "d", "--favour", "c", "--favour", "e=0.5", "--ban-rule", "r2", "--favour-rule", "r40=30"]
    expected = pool.cover(ban="d", favour={"c": 10, "e": 0.5}, ban_rules="r2", favour_rules={"r40": 30}, max_rules=5)
    done = cli("cover", *saved, *wishes, "--max-rules", 5)
    assert (done.status, done.out) == (0, rulec.dumps(expected))
    assert "Fidelity to the model" in done.err
    done = cli("cover", *saved[:2], "--target", "answer", *wishes, "--max-rules", 5, "-o", tmp_path / "out.rules")
    assert rulec.load(tmp_path / "out.rules") == expected
    assert "Fidelity to column 'answer'" in done.out


def test_a_cutoff_says_which_rows_are_positives(pool, boosted, saved, cli):
    X, model = boosted
    likely = (model.predict_proba(X)[:, 1] >= 0.8).astype(int)
    assert cli("cover", *saved, "--cutoff", 0.8).out == rulec.dumps(pool.cover(X, likely))
    strict = rulec.RulePool.mine(X, model=model, cutoff=0.8, min_precision=1)
    assert strict.cover().predict(X).tolist() == likely.tolist()


def test_the_pools_target_is_found_in_any_letter_case(pool, boosted, saved, cli, tmp_path):
    X, model = boosted
    rows = X.assign(**{pool.cover().target.name: model.predict(X)})
    rows.rename(columns=str.upper).to_csv(tmp_path / "upper.csv", index=False)
    assert cli("cover", saved[0], tmp_path / "upper.csv").out == rulec.dumps(pool.cover())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--ban", "D"], "the pool has no feature 'D'; did you mean 'd'?"),
        (["--ban-rule", "r0"], "the pool has no rule 'r0'"),
        (["--favour", "a=much"], "must be a number"),
        (["--favour", "a=-1"], "the weight of feature 'a' must be"),
        (["--favour", "a", "--ban", "a"], "both favoured and banned"),
        (["--max-rules", "0"], "--max-rules must be"),
        ([], "say what to cover: --model FILE, or --target COLUMN"),
    ],
)
def test_the_command_refuses_bad_wishes(saved, cli, flags, words):
    done = cli("cover", *saved[:2], *flags)
    assert (done.status, done.out) == (2, "")
    assert words in done.err


def test_the_command_keeps_its_pool_and_refuses_other_files(pool, saved, cli, tmp_path):
    assert "would overwrite an input" in cli("cover", *saved, "-o", saved[0]).err
    (tmp_path / "list.rules").write_text(rulec.dumps(pool.cover()))
    assert "is not a pool" in cli("cover", tmp_path / "list.rules", *saved[1:]).err
