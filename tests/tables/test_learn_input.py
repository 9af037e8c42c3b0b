"""Bad input to `rulec learn` gives a sensible result, or one line and exit status 2."""

import pytest

import rulec


def table(header, row):
    return header + "\n" + "".join(row(index, "high" if index >= 30 else "low") + "\n" for index in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,label\n", "has no rows"),
        ("x,label\n1,\n2,\n", "has no rows with a value of 'label'"),
        ("x,labels\n1,a\n", "has no column 'label'; did you mean 'labels'?"),
        ("1,a\n2,b\n", "seems to have no header"),
        ("a,b\n2,c\n", "its columns are 'a', 'b'"),
        ("x,label\n1,1e160\n2,0.5\n", "beyond 1e+100"),
        ("x,label\n1,a\n2,a\n", "only one class"),
        ("label\na\nb\n", "no column to learn from"),
        ("x,label\n,a\n,b\n", "'x' has no values"),
        ("x,label\ninf,a\n1,b\n", "infinity"),
        ("x,label\n1,2024-01-31\n2,2024-02-01\n", "holds dates"),
        (table("id,label", lambda index, label: f"c{index},{label}"), "looks like an id"),
    ],
)
def test_refused_in_one_line(cli, saved, text, cause):
    output = saved("earlier", "model.rules")
    finished = cli("learn", saved(text), "--target", "label", "-o", output)
    assert (finished.status, finished.out, output.read_text()) == (2, "", "earlier")
    [error] = [line for line in finished.err.splitlines() if not line.startswith("warning:")]
    assert cause in error


def test_no_such_file(cli, tmp_path):
    finished = cli("learn", tmp_path / "absent.csv", "--target", "label")
    assert (finished.status, finished.err) == (2, f"error: there is no file {tmp_path / 'absent.csv'}\n")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (table("x,label", lambda index, label: f"{index},{label}"), ""),
        (table("x,void,label", lambda index, label: f"{index},,{label}"), "'void' has no values"),
        (table("id,x,label", lambda index, label: f"c{index},{index},{label}"), "'id' looks like an id"),
    ],
)
def test_learns_from_the_one_useful_column(cli, saved, text, warning):
    finished = cli("learn", saved(text), "--target", "label")
    program = rulec.parse(finished.out)
    assert [feature.name for feature in program.features] == ["x"]
    assert program.predict({"x": [0, 25, 35, 59]}).tolist() == ["low", "low", "high", "high"]
    assert warning in finished.err


def test_an_untidy_file_gives_the_same_rules(cli, saved, penguins_csv):
    untidy = "\ufeffPenguins\n\n" + penguins_csv.read_text().replace(",", " ; ").replace(".", ",").replace(
        "\n", ";\r\n"
    )
    clean = cli("learn", penguins_csv, "--target", "species")
    assert cli("learn", saved(untidy), "--target", "Species").out == clean.out != ""
    assert "category: island, sex" in clean.err
