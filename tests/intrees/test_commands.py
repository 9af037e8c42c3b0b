import io

import pandas as pd
import pytest

import rulec


@pytest.fixture
def stage(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        finished = cli("intrees", *arguments)
        assert finished.status == 0, finished.err
        return finished.out

    return run


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_the_stages_chain_through_files(stage, penguins_csv, penguins):
    data = (penguins_csv, "--target", "species")
    stage("extract", *data, "--max-trees", 10, "-o", "conditions.csv")
    stage("measure", "conditions.csv", *data, "-o", "rules.csv")
    best = table(stage("rank", "rules.csv", "--top", 3))
    assert best.error.tolist() == [0, 0, 0]
    assert table(stage("interactions", "rules.csv")).confidence.min() >= 0.5
    assert "island" in table(stage("interactions", "rules.csv", "--items", "variables")).variables.tolist()
    stage("prune", "rules.csv", *data, "--validation", penguins_csv, "-o", "pruned.xlsx")
    stage("select", "pruned.xlsx", *data, "-o", "selected.tsv")
    for program in (stage("stel", "selected.tsv", *data, "--max-rules", 3), stage("vote", "pruned.xlsx", *data)):
        assert (rulec.parse(program).predict(penguins[0]) == penguins[1]).mean() > 0.93


def test_a_regression_chains_as_numbers_or_as_levels(stage, cli, steps):
    X, y = steps
    X.assign(size=y + 0.25).to_csv("steps.csv", index=False)
    data = ("steps.csv", "--target", "size")
    stage("extract", *data, "--max-trees", 10, "--predictions", "-o", "rules.csv")
    stage("prune", "rules.csv", *data, "-o", "pruned.csv")
    assert rulec.parse(stage("stel", "pruned.csv", *data)).predict(X) == pytest.approx(y + 0.25)
    stage("prune", "rules.csv", *data, "--discretize", 2, "--validation", "steps.csv", "-o", "levels.csv")
    stage("stel", "levels.csv", *data, "--discretize", 2, "-o", "levels.rules")
    assert "accuracy 1." in cli("measure", "levels.rules", "steps.csv").err


def test_learn_reports_accuracy_on_the_levels(cli, tmp_path, steps):
    X, y = steps
    X.assign(size=y + 0.25).to_csv(tmp_path / "steps.csv", index=False)
    finished = cli("learn", tmp_path / "steps.csv", "--target", "size", "--method", "stel", "--discretize", 2)
    assert finished.status == 0, finished.err
    assert "accuracy of the rules" in finished.err


def test_text_that_looks_like_a_formula_survives_as_text(stage):
    pd.DataFrame({"x": [-3, -2, -1, 0], "y": ["=a", "=a", "+b", "+b"]}).to_csv("data.csv", index=False)
    pd.DataFrame({"Condition": ["-5 < x < -1"]}).to_csv("rules.csv", index=False)
    stage("measure", "rules.csv", "data.csv", "--target", "y", "-o", "measured.csv")
    assert pd.read_csv("measured.csv").iloc[0, :2].tolist() == ["'-5 < x < -1", "'=a"]
    assert 'r1: if -5 < x < -1 then "=a"' in stage("stel", "measured.csv", "data.csv", "--target", "y")


def test_the_data_is_not_taken_for_rules(cli, penguins_csv):
    finished = cli("intrees", "rank", penguins_csv)
    assert finished.status == 2
    assert "no column 'condition'" in finished.err
