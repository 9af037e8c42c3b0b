"""`rulec learn --method tree` and `rulec grow --terminal`."""

import io
import socket

import pytest

import rulec


@pytest.fixture
def grow(cli, penguins_csv, monkeypatch):
    def run(answers, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO(answers))
        return cli("grow", penguins_csv, "--target", "species", "--terminal", *flags)

    return run


@pytest.fixture
def taken_port():
    """A server that is given this port fails, and so cannot keep a test waiting."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


def test_finishing_at_once_gives_the_rules_of_learn(grow, cli, penguins_csv, tmp_path):
    (tmp_path / "costs.csv").write_text("0,1,1\n6,0,6\n1,1,0\n")
    flags = ["--criterion", "auc-global", "--costs", tmp_path / "costs.csv", "--max-rules", 3, "-o"]
    grown = grow("finish\n", *flags, tmp_path / "grown.rules")
    learned = cli("learn", penguins_csv, "--target", "species", "--method", "tree", *flags, tmp_path / "learned.rules")
    assert (grown.status, learned.status) == (0, 0)
    assert (tmp_path / "grown.rules").read_text() == (tmp_path / "learned.rules").read_text()
    assert all(word in grown.out for word in ("held-out accuracy", "held-out cost", "conviction"))


def test_wrong_answers_are_asked_again(grow, tmp_path):
    answers = "9\nsplit wing > 1\nundo\nshow 2\n2\nundo\nsplit body_mass_g < 4500\nleaf\nleaf\n"
    finished = grow(answers, "-o", tmp_path / "model.rules")
    assert finished.status == 0
    assert all(words in finished.err for words in ("numbered 1 to 3", "unknown feature wing", "no decision to undo"))
    assert [feature.name for feature in rulec.load(tmp_path / "model.rules").inputs] == ["body_mass_g"]


def test_a_decisions_file_resumes_and_replays(grow, tmp_path):
    saving = ["--decisions", tmp_path / "d.json", "-o", tmp_path / "model.rules"]
    assert grow("3\nquit\n", "--max-depth", 3, *saving).status == 0
    assert not (tmp_path / "model.rules").exists()
    assert "input ended" in grow("", *saving).err
    assert "was grown with another --max-depth (3)" in grow("", "--max-depth", 4, *saving).err
    resumed = grow("finish\n", *saving)
    assert "node 1 be split" not in resumed.out
    assert grow("3\nfinish\n", "--max-depth", 3).out.endswith(grow("", *saving).out)
    assert "other rows" in grow("quit\n", "--seed", 1, *saving).err


def test_classes_to_ask_about_are_flags(grow):
    finished = grow("", "--ask", "classes", "--ask-classes", "Gentoo=1")
    assert finished.status == 0
    assert finished.out.startswith("The finished tree.")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--target"),
        (["--target", "species"], "choose another with --port"),
        (["--target", "bill_length_mm"], "needs classes"),
        (["--target", "species", "--ordered", "island=Dream"], "lacks 'Biscoe'"),
        (["--target", "species", "--criterion", "renyi", "--entropy-order", "-1"], "above 0"),
    ],
)
def test_bad_input_is_refused_before_the_server_starts(cli, penguins_csv, taken_port, flags, message):
    finished = cli("grow", penguins_csv, "--no-browser", "--port", taken_port, *flags)
    assert finished.status == 2
    assert message in finished.err
