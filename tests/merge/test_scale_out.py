"""Learning from a folder: in this process, and on a real Dask cluster on the loopback interface."""

import io
import os
import signal
import socket

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, SchedulerPlugin
from sklearn.ensemble import RandomForestClassifier

import rulec
from rulec.learners.merge.cluster import local_cluster
from rulec_runtime.ir import Kind

ROWS = 300


def part(number):
    random = np.random.default_rng(number)
    frame = pd.DataFrame(
        {
            "x": random.normal(size=ROWS).round(3),
            "late": random.normal(size=ROWS).round(3),
            "code": random.choice(["1", "2", "A"], ROWS),
            "shop": random.choice(["north", "south", f"only{number}"], ROWS),
        }
    )
    if number == 0:
        frame["code"], frame["late"] = random.choice(["1", "2"], ROWS), np.nan
    frame["y"] = np.where(frame.shop == "only2", "rare", np.where((frame.x > 0) & (frame.code != "1"), "yes", "no"))
    return frame[frame.y == "no"] if number == 3 else frame


@pytest.fixture
def folder(tmp_path):
    """Part 0 has an empty column and one of digits alone, 2 its own class, 3 one class, and 4 is Parquet."""
    folder = tmp_path / "parts"
    folder.mkdir()
    for number in range(4):
        part(number).to_csv(folder / f"{number}.csv", index=False)
    part(4).to_parquet(folder / "4.parquet")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture
def everything():
    return pd.concat(map(part, range(5)), ignore_index=True)


@pytest.fixture
def learn(cli):
    return lambda path, *flags, method="merge": cli("learn", path, "--target", "y", "--method", method, *flags)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as running, Client(running, set_as_default=False) as client:
        yield client


def test_files_that_differ_are_reconciled(learn, folder, everything):
    done = learn(folder, "--jobs", 1)
    program = rulec.parse(done.out)
    kinds = {feature.name: feature.kind for feature in program.features}
    assert kinds == {"x": Kind.NUMBER, "late": Kind.NUMBER, "code": Kind.CATEGORY, "shop": Kind.CATEGORY}
    assert program.target.classes == ("no", "rare", "yes")
    assert "x" in dict(program.made)["never_missing"]
    assert (program.predict(everything) == everything.y).mean() > 0.99
    learned_from = sum(rule.rows for rule in program.lists[0].all_rules)
    assert learned_from == pytest.approx(0.8 * len(everything), abs=3)
    assert f"On {len(everything) - learned_from} held-out rows" in done.err


@pytest.mark.heavy
@pytest.mark.parametrize("method", ["tree", "stel", "refine"])
def test_any_method_learns_the_parts(learn, folder, everything, method):
    program = rulec.parse(learn(folder, "--jobs", 1, "--max-rules", 4, method=method).out)
    assert len(program.rules) <= 4
    assert (program.predict(everything) == everything.y).mean() > 0.97


def test_predict_and_measure_stream_over_the_same_files(cli, learn, folder, everything, tmp_path):
    rules, whole = tmp_path / "m.rules", tmp_path / "whole.csv"
    learn(folder, "--jobs", 1, "-o", rules)
    everything.to_csv(whole, index=False)
    for path in (folder, folder / "[0-9].*"):
        predicted = pd.read_csv(io.StringIO(cli("predict", rules, path).out)).prediction
        assert predicted.tolist() == rulec.load(rules).predict(everything).tolist()
        assert cli("measure", rules, path).out == cli("measure", rules, whole).out != ""


def test_classes_that_are_digits_in_one_file_only_are_text(learn, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,1\n2,2\n" * 10)
    (tmp_path / "b.csv").write_text("x,y\n" + "1,1\n3,other\n" * 10)
    (tmp_path / "empty.csv").write_text("x,y\n")
    done = learn(tmp_path, "--jobs", 1)
    assert rulec.parse(done.out).predict({"x": [1, 2, 3]}).tolist() == ["1", "2", "other"]
    assert "empty.csv has no rows" in done.err


def test_a_model_is_imitated_and_measured_on_test_files(cli, folder, everything, tmp_path):
    forest = RandomForestClassifier(3, max_depth=2, random_state=0).fit(everything[["x"]], everything.y)
    joblib.dump(forest, tmp_path / "m.joblib")
    done = cli("learn", folder, "--model", tmp_path / "m.joblib", "--method", "merge", "--jobs", 1, "--test", folder)
    fidelity = (rulec.parse(done.out).predict(everything) == forest.predict(everything[["x"]])).mean()
    assert fidelity > 0.98
    assert f"fidelity to the model {fidelity:.3f}" in " ".join(done.err.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [("x,late,code,y\n1,2,A,no\n", "'shop'"), ("x,late,code,shop,y\ninf,2,A,north,no\n", "'x'")],
)
def test_a_file_that_does_not_fit_is_named(learn, folder, content, message):
    (folder / "odd.csv").write_text(content)
    done = learn(folder, "--jobs", 1)
    assert done.status == 2
    assert "odd.csv" in done.err.splitlines()[-1]
    assert message in done.err.splitlines()[-1]


def test_a_regression_is_not_merged(cli, folder):
    done = cli("learn", folder, "--target", "x", "--jobs", 1)
    assert done.status == 2
    assert "give --task regression" in done.err


@pytest.mark.heavy
def test_worker_processes_that_the_command_starts_give_the_same_bytes(learn, folder):
    assert learn(folder, "--jobs", 2).out == learn(folder, "--jobs", 1).out != ""


def test_a_local_cluster_listens_on_loopback_only(cluster):
    processes = [psutil.Process(pid) for pid in [os.getpid(), *cluster.run(os.getpid).values()]]
    listening = [own for process in processes for own in process.net_connections() if own.status == psutil.CONN_LISTEN]
    assert {own.laddr.ip for own in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("combine", ["resolve", "satisfactory"])
@pytest.mark.heavy
def test_a_cluster_gives_the_same_bytes(learn, folder, cluster, combine):
    on_cluster = learn(folder, "--combine", combine, "--scheduler", cluster.scheduler.address)
    assert on_cluster.out == learn(folder, "--combine", combine, "--jobs", 1).out != ""


def test_an_unreadable_part_is_named_and_fails_the_run(learn, folder, cluster, tmp_path):
    (folder / "broken.parquet").write_bytes(b"not Parquet")
    done = learn(folder, "--scheduler", cluster.scheduler.address, "-o", tmp_path / "m.rules")
    assert done.status == 2
    assert "broken.parquet" in done.err
    assert not (tmp_path / "m.rules").exists()


class KillOnce(SchedulerPlugin):
    """Kills the worker that first finishes resolving a pair, while it holds parts and the only copy of the result."""

    def __init__(self, pids):
        self.pids, self.killed = pids, None

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if self.killed is None and finish == "memory" and str(key).startswith("resolved"):
            self.killed = self.pids[worker]
            os.kill(self.killed, signal.SIGKILL)


@pytest.mark.heavy
def test_killing_a_worker_midway_changes_nothing(learn, folder, cluster):
    killer = KillOnce(cluster.run(os.getpid))
    cluster.cluster.scheduler.add_plugin(killer)
    on_cluster = learn(folder, "--scheduler", cluster.scheduler.address)
    assert killer.killed is not None
    assert on_cluster.out == learn(folder, "--jobs", 1).out != ""


def test_a_scheduler_that_does_not_answer_is_named(learn, folder, monkeypatch):
    monkeypatch.setattr("rulec.learners.merge.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:  # our own port, on which nothing listens
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        done = learn(folder, "--scheduler", address)
    assert done.status == 2
    assert f"cannot reach a Dask scheduler at {address}" in done.err


@pytest.fixture
def rare(tmp_path):
    """An event in 2% of the rows, which is nowhere likelier than not."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.integers(0, 20, 4000), "z": random.integers(0, 20, 4000)})
    frame["y"] = np.where(random.random(4000) < np.where(frame.x > 17, 0.15, 0.005), "a", "b")
    for number in range(2):
        frame[number::2].to_csv(tmp_path / f"{number}.csv", index=False)
    return frame


def test_large_files_of_two_classes_are_ranked_by_risk_from_a_sample(learn, rare, tmp_path, monkeypatch):
    monkeypatch.setattr("rulec.api.training._MOST_BYTES_AS_ONE", 0)
    monkeypatch.setattr("rulec.learners.merge.scale_out.ROWS_SAMPLED", 900)
    done = learn(tmp_path, "--jobs", 1, "--holdout", 0, "--effort", 0.1, method="refine")
    program = rulec.parse(done.out)
    risky = rare[rare.x > 17]
    assert program.predict_proba(risky)[:, 0].mean() == pytest.approx((risky.y == "a").mean(), abs=0.005)
    assert sum(rule.rows for rule in program.lists[0].all_rules) == len(rare)
    assert 'The event is "a"' in done.err and len(program.notes) == 1


@pytest.mark.heavy
def test_a_cluster_ranks_two_classes_by_risk(learn, rare, tmp_path, cluster):
    done = learn(tmp_path, "--scheduler", cluster.scheduler.address, "--effort", 0.1, method="refine")
    risks = rulec.parse(done.out).predict_proba({"x": [0, 19], "z": [5, 5]})[:, 0]
    assert risks[0] < 0.01 and risks[1] > 0.1
