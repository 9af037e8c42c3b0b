import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rulec
from tests.models.support import NUMBERS, TEXT, assert_runs, data

WRITER = Path(__file__).parents[2] / "examples" / "write_node_table.R"
SCRIPT = """
suppressMessages(library(randomForest))
source(commandArgs(TRUE)[1])
set.seed(1)
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
X <- rows[1:5]
all_trees <- function(forest, ...) do.call(rbind, lapply(1:forest$ntree, function(k) getTree(forest, k, ...)))

plain <- randomForest(X[1:200, ], rows$grade[1:200], ntree = 7)
write.csv(all_trees(plain), "numbered.csv")
write.csv(all_trees(plain, labelVar = TRUE), "labelled.csv")
write.csv(predict(plain, X, type = "prob"), "plain_shares.csv", row.names = FALSE)

X$plan <- factor(X$plan, c("pro", "free", "team"), ordered = TRUE)
X$city <- factor(X$city, rev(levels(X$city)))
classes <- randomForest(X[1:200, ], rows$grade[1:200], ntree = 7)
write_node_table(classes, "classes.csv")
write.csv(predict(classes, X, type = "prob"), "shares.csv", row.names = FALSE)

numbers <- randomForest(X[1:200, ], rows$score[1:200], ntree = 7)
write_node_table(numbers, "numbers.csv")
writeLines(sprintf("%.17g", predict(numbers, X)), "predictions.txt")

corrected <- randomForest(X[1:200, ], rows$score[1:200], ntree = 7, corr.bias = TRUE)
write_node_table(corrected, "corrected.csv")
writeLines(sprintf("%.17g", predict(corrected, X)), "corrected.txt")

terms <- data.frame(age = X$age, term = factor(c(12, 24, 36, 60)[X$visits %% 4 + 1], ordered = TRUE))
terms$risk <- factor(ifelse(rows$score + as.integer(terms$term) > 3, "bad", "good"), c("good", "bad"))
by_formula <- randomForest(risk ~ ., terms[1:200, ], ntree = 7, cutoff = c(0.8, 0.2))
write_node_table(by_formula, "formula.csv", terms)
write.csv(all_trees(by_formula, labelVar = TRUE), "formula_plain.csv")
write.csv(cbind(terms[1:2], own = predict(by_formula, terms)), "terms.csv", row.names = FALSE)
write_node_table(randomForest(X, rows$grade, ntree = 1, cutoff = c(0.2, 0.3, 0.5)), "three_cutoffs.csv")

texts <- transform(terms, term = as.character(term))
from_text <- randomForest(texts[1:2], texts$risk, ntree = 3)
write_node_table(from_text, "text.csv")
refusal <- function(...) tryCatch(write_node_table(..., path = "never.csv"), error = conditionMessage)
writeLines(c(refusal(by_formula), refusal(by_formula, data = texts), refusal(from_text, data = texts)), "refusals.txt")
"""
STUMP = "node,left daughter,right daughter,split var,split point,status,pred\n1,2,3,2,2.5,1,0\n"
STUMP += "2,0,0,0,0,-1,1\n3,0,0,0,0,-1,2\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Forests that R trained, and R's predictions for `rows.csv`."""
    probe = ["Rscript", "-e", "library(randomForest)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("needs R with randomForest")
    path = tmp_path_factory.mktemp("forests")
    X, y = data("multi", NUMBERS + TEXT)
    X.assign(grade=np.array(["a", "b", "c"])[y], score=data("regression")[1]).to_csv(path / "rows.csv", index=False)
    (path / "train.R").write_text(SCRIPT)
    subprocess.run(["Rscript", "train.R", WRITER], cwd=path, check=True)
    return path


def read(folder, name):
    return pd.read_csv(folder / name, engine="pyarrow")  # which reads every double exactly


def test_votes_with_factors_in_r_s_own_order(folder):
    program = rulec.from_model(folder / "classes.csv")
    assert program.target.classes == ("a", "b", "c")
    np.testing.assert_allclose(program.predict_proba(read(folder, "rows.csv")), read(folder, "shares.csv"), atol=1e-14)


def test_a_regression_equals_r_bit_for_bit(folder):
    predictions = rulec.from_model(folder / "numbers.csv").predict(read(folder, "rows.csv"))
    np.testing.assert_array_equal(predictions, np.loadtxt(folder / "predictions.txt"))


@pytest.mark.parametrize("table", ["numbered.csv", "labelled.csv"])
def test_plain_get_tree_output_takes_its_factors_from_the_data(folder, cli, tmp_path, table):
    done = cli("import", folder / table, "--data", folder / "rows.csv", "--target", "grade", "-o", tmp_path / "m.rules")
    assert done.status == 0, done.err
    assert "the levels of" in done.err
    program = rulec.load(tmp_path / "m.rules")
    assert program.target.classes == ("a", "b", "c")
    shares = program.predict_proba(read(folder, "rows.csv"))
    np.testing.assert_allclose(shares, read(folder, "plain_shares.csv"), atol=1e-14)


def test_a_correction_of_bias_is_carried(folder):
    predictions = rulec.from_model(folder / "corrected.csv").predict(read(folder, "rows.csv"))
    np.testing.assert_array_equal(predictions, np.loadtxt(folder / "corrected.txt"))


def test_an_ordered_factor_in_a_formula_and_a_cutoff_are_carried(folder):
    rows = read(folder, "terms.csv").astype({"term": int})
    for given in (rows, rows.astype({"term": str})):
        assert rulec.from_model(folder / "formula.csv", given).predict(given).tolist() == rows["own"].tolist()
    with pytest.warns(rulec.RulecWarning, match="'term' lie outside its values"):
        rulec.from_model(folder / "formula_plain.csv", rows)


def test_what_cannot_be_carried_is_refused(folder):
    without_data, *with_text = (folder / "refusals.txt").read_text().splitlines()
    assert "give the training data" in without_data
    assert ["make it a factor" in refusal for refusal in with_text] == [True, True]
    with pytest.raises(rulec.RulecError, match="reads 'term' as a number"):
        rulec.from_model(folder / "text.csv", read(folder, "terms.csv").astype({"term": str}))
    with pytest.raises(rulec.RulecError, match="only for two classes"):
        rulec.from_model(folder / "three_cutoffs.csv")


def test_factors_that_nothing_declares_get_a_warning(folder):
    with pytest.warns(rulec.RulecWarning, match=r"'city'.* may be factors"):
        rulec.from_model(folder / "labelled.csv")


def test_levels_that_cannot_be_r_s_are_refused(folder):
    rows = read(folder, "rows.csv")
    with pytest.raises(rulec.RulecError, match="do not fit its 2 levels"):
        rulec.from_model(folder / "labelled.csv", rows[rows["city"].isin(["Oslo", "Lima"])])
    with pytest.raises(rulec.RulecError, match="depends on its locale"):
        rulec.from_model(folder / "labelled.csv", rows.replace({"Baku": "baku"}))


def test_the_layout_of_the_intrees_paper(tmp_path):
    (tmp_path / "tree.csv").write_text(STUMP)
    program = rulec.from_model(tmp_path / "tree.csv", classes=["small", "large"])
    assert program.predict({"x1": [2.5, 2.6]}).tolist() == ["small", "large"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1,2,3,2", "1,1,3,2", "not a whole tree"),
        ("3,0,0,0,0,-1,2\n", "", "not a whole tree"),
        ("2.5", "wide", "must hold numbers, but holds 'wide'"),
        ("status", "state", "no column 'status'"),
        (STUMP.partition("\n")[2], "", "no rows"),
    ],
)
def test_a_broken_table_is_refused(tmp_path, old, new, message):
    (tmp_path / "tree.csv").write_text(STUMP.replace(old, new))
    with pytest.raises(rulec.RulecError, match=message):
        rulec.from_model(tmp_path / "tree.csv")


@pytest.mark.heavy
def test_a_forest_from_r_runs_in_java(folder):
    assert_runs(rulec.from_model(folder / "classes.csv"), ["java"], read(folder, "rows.csv")[NUMBERS + TEXT])
