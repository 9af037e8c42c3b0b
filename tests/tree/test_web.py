"""The pages and guards of `rulec grow`, through Flask's test client."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec.api.growing import Study
from rulec.learners.tree.decisions import Settings
from rulec.learners.tree.options import ASK_MODES, AUC_WEIGHTINGS, CLASS_THRESHOLDS, CRITERIA, OFFERS, OVERFIT_MODES
from rulec.targets.registry import TARGETS
from rulec.web.forms import form_fields, read_settings

pytest.importorskip("flask")
from rulec.web.pages import Workbench
from rulec.web.server import create_app, local_server


class Visitor:
    def __init__(self, folder, X, y, **flags):
        self.file = folder / "saved.json"
        pd.DataFrame(X).assign(y=y).to_csv(folder / "data.csv", index=False)
        self.study = Study(
            folder / "data.csv", {"target": "y", "task": "classification", "holdout": 0} | flags, self.file
        )
        self.bench = Workbench(self.study)
        self.client = create_app(self.bench).test_client()

    def post(self, fields, path="/", **headers):
        form = {"revision": self.bench.revision} | fields
        return self.client.post(path, data=form, headers=headers, follow_redirects=True)

    def start(self, **fields):
        return self.post(form_fields(self.study.settings, self.study.task.target) | fields, "/settings")


@pytest.fixture
def visitor(iris, tmp_path):
    return Visitor(tmp_path, *iris)


def test_the_form_offers_every_choice_and_keeps_every_setting(visitor):
    page, target = visitor.client.get("/").text, visitor.study.task.target
    for choice in (*CRITERIA, *AUC_WEIGHTINGS, *CLASS_THRESHOLDS, *OVERFIT_MODES, *ASK_MODES, *OFFERS):
        assert f'<option value="{choice}"' in page
    options = {"costs": {("setosa", "virginica"): 2.5}, "class_thresholds": "tuned", "max_depth": None, "cp": 0.01}
    settings = Settings.named(options | {"ask": "classes", "ask_classes": {"setosa": 0.5}}).resolved(target)
    assert read_settings(form_fields(settings, target), Settings(), target) == settings


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"use_costs": "on", "cost-0-1": "-2"},
            "The cost of taking setosa for versicolor must be a finite number of at least 0",
        ),
        ({"criterion": "renyi", "entropy_order": "-2"}, "above 0"),
        ({"max_depth": "-2.5"}, "“Greatest depth” must be a whole number"),
        ({"ask": "classes", "share-0": "-2"}, "The share of setosa must be"),
        ({"cp": "-2", "top_splits": ""}, "from 0 to 1"),
    ],
)
def test_a_wrong_setting_is_explained_and_stays_in_the_form(visitor, fields, message):
    response = visitor.start(**fields)
    assert (response.status_code, visitor.study.session) == (400, None)
    assert message in response.text
    assert 'value="-2' in response.text


def test_every_download_is_of_the_finished_rules(visitor, tmp_path, iris):
    assert visitor.client.get("/download/rules").status_code == 400
    visitor.start()
    visitor.post({"choose": "2"})
    assert "The tree is finished" in visitor.post({"action": "finish"}).text
    program = rulec.parse(visitor.client.get("/download/rules").text)
    for target in TARGETS:
        assert visitor.client.get(f"/download/{target}").text == rulec.compile(program, target)
    (tmp_path / "d.json").write_bytes(visitor.client.get("/download/decisions").data)
    assert rulec.TreeSession.load(tmp_path / "d.json", iris[0], iris[1].rename("y")).program == program
    assert visitor.client.get("/download/cobol").status_code == 404
    assert visitor.file.read_text() == (tmp_path / "d.json").read_text()


def test_a_form_that_is_sent_twice_counts_once(visitor):
    visitor.start()
    form = {"choose": "2", "revision": visitor.bench.revision}
    assert [visitor.post(form).status_code for _ in range(2)] == [200, 200]
    assert visitor.post(form | {"choose": "1"}).status_code == 409
    assert visitor.study.session.node == 2


def test_an_old_page_downloads_nothing(visitor):
    [link] = re.findall(r'href="(/download/decisions[^"]*)"', visitor.start().text)
    assert visitor.client.get(link).status_code == 200
    visitor.post({"choose": "2"})
    refused = visitor.client.get(link)
    assert (refused.status_code, "nothing was downloaded" in refused.text) == (409, True)


def test_settings_keep_the_decisions_and_a_new_start_can_be_undone(visitor):
    visitor.start()
    visitor.post({"choose": "2"})
    session = visitor.study.session
    tree = session.tree
    visitor.start(top_splits="4", entropy_order="a slip in a hidden field")
    assert (session.tree, len(session.candidates)) == (tree, 4)
    visitor.post({"action": "restart"})
    assert session.node == 1
    visitor.post({"action": "undo"})
    assert session.tree == tree
    assert visitor.client.get("/").text.count('class="waiting"') == 1
    visitor.post({"choose": "0"})
    assert "did not apply under these settings" in visitor.start(max_depth="1").text


@pytest.mark.parametrize("class_count", [3, 31])
def test_what_is_switched_off_keeps_its_values(tmp_path, class_count):
    X, y = {"x": np.arange(310), "z": np.arange(310) // 2}, np.arange(310) * class_count // 310
    costs = 1 - np.eye(class_count)
    costs[1, 2] = 7
    np.savetxt(tmp_path / "costs.csv", costs, "%g", ",")
    flags = {"costs": tmp_path / "costs.csv", "class_thresholds": "tuned", "ask": "classes", "ask_classes": ("1=0.3",)}
    visitor = Visitor(tmp_path, X, y, max_depth=1, **flags)
    visitor.start()
    before = visitor.study.settings
    visitor.post({"ask": "always"}, "/settings")
    assert visitor.study.settings.tree.costs is None
    resumed = Visitor(tmp_path, X, y)
    resumed.post({"use_costs": "on", "ask": "classes"}, "/settings")
    assert resumed.study.settings == before


def test_the_rows_give_the_counts(iris, tmp_path):
    visitor = Visitor(tmp_path, iris[0].assign(note="=1+1"), iris[1], holdout=0.2)
    visitor.start()
    visitor.post({"action": "finish"})
    rows, tree = pd.read_csv(io.StringIO(visitor.client.get("/download/rows").text)), visitor.study.session.tree
    assert rows["part"].value_counts().to_dict() == {"training": 120, "held out": 30}
    assert rows["petal_length"].tolist() == iris[0]["petal_length"][rows["row"] - 1].tolist()
    assert rows[:120]["rule_id"].value_counts().to_dict() == tree.measures().set_index("rule_id")["rows"].to_dict()
    assert set(rows["note"]) == {"'=1+1"}


@pytest.mark.parametrize("form", [{"choose": "7"}, {"choose": "x"}, {"action": "undo"}, {"split": "wing"}, {}])
def test_a_wrong_decision_changes_nothing(visitor, form):
    visitor.start()
    assert visitor.post(form).status_code == 400
    assert not visitor.study.session.can_undo


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "other.example", 400),
        ("Host", "localhost.other.example", 400),
        ("Origin", "http://other.example", 403),
        ("Origin", "http://localhost:9", 403),
        ("Origin", "null", 403),
        ("Referer", "http://localhost.other.example/", 403),
        ("Sec-Fetch-Site", "cross-site", 403),
        ("Sec-Fetch-Site", "same-site", 403),
    ],
)
def test_other_sites_and_hosts_are_refused(visitor, header, value, status):
    visitor.start()
    assert visitor.post({"action": "finish"}, **{header: value}).status_code == status
    assert visitor.client.get("/download/rules", headers={header: value}).status_code == status
    assert not visitor.study.session.done


def test_the_server_listens_on_the_loopback_address_only(visitor):
    with local_server(visitor.bench, 0) as server:
        assert server.socket.getsockname() == ("127.0.0.1", server.port)


def test_users_text_stays_text(tmp_path):
    words = np.array(["<b>bold</b>", '"><i>', "{{ 7 * 7 }}"])[np.arange(60) % 3]
    visitor = Visitor(tmp_path, {"<u>name": words, "other": np.arange(60) % 3}, words)
    pages = [
        visitor.client.get("/"),
        visitor.start(),
        visitor.post({"split": "<u>"}),
        visitor.post({"action": "finish"}),
    ]
    for page in pages:
        assert "&lt;b&gt;bold" in page.text
        assert not any(markup in page.text for markup in ("<b>bold", "<i>", "<u>"))
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_many_classes_still_make_a_page(tmp_path):
    visitor = Visitor(tmp_path, {"x": np.arange(400), "z": np.arange(400) // 2}, np.arange(400) // 10)
    assert "with --costs" in visitor.client.get("/").text
    page = visitor.start().text
    assert "400 rows" in page
    assert len(set(re.findall('fill="([^"]*)"', page))) == 40
