"""The pages and guards of `rulec grow`, through Flask's test client."""

import numpy as np
import pytest

import rulec
from rulec.learners.preparing import prepare_task
from rulec.learners.tree.decisions import Settings
from rulec.learners.tree.options import ASKING, AUC_WEIGHTINGS, CLASS_THRESHOLDS, CRITERIA, OFFERS, OVERFIT_MODES
from rulec.targets.registry import TARGETS
from rulec.web.forms import form_fields, read_settings
from rulec.web.workbench import Workbench

pytest.importorskip("flask")
from rulec.web.server import create_app, local_server


class Visitor:
    def __init__(self, X, y):
        self.kept = []
        self.bench = Workbench(
            "data.csv", prepare_task(X, y, task="classification"), None, Settings(), self.kept.append
        )
        self.client = create_app(self.bench).test_client()

    def post(self, fields, path="/", **headers):
        form = {"revision": self.bench.revision} | fields
        return self.client.post(path, data=form, headers=headers, follow_redirects=True)

    def start(self, **fields):
        return self.post(form_fields(self.bench.settings, self.bench.task.target) | fields, "/settings")


@pytest.fixture
def visitor(iris):
    return Visitor(*iris)


def test_the_form_offers_every_choice_and_keeps_every_setting(visitor):
    page, target = visitor.client.get("/").text, visitor.bench.task.target
    for choice in (*CRITERIA, *AUC_WEIGHTINGS, *CLASS_THRESHOLDS, *OVERFIT_MODES, *ASKING, *OFFERS):
        assert f'<option value="{choice}"' in page
    options = {"costs": {("setosa", "virginica"): 2.5}, "class_thresholds": "tuned", "max_depth": None, "cp": 0.01}
    settings = Settings.named(options | {"ask": "classes", "ask_classes": {"setosa": 0.5}}).resolved(target)
    assert read_settings(form_fields(settings, target), Settings(), target) == settings


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"use_costs": "on", "cost-0-1": "-2"}, "a cost must be a finite number of at least 0"),
        ({"criterion": "renyi", "entropy_order": "-2"}, "above 0"),
        ({"max_depth": "-2.5"}, "max_depth must be a whole number"),
        ({"cp": "-2", "top_splits": ""}, "from 0 to 1"),
    ],
)
def test_a_wrong_setting_is_explained_and_stays_in_the_form(visitor, fields, message):
    response = visitor.start(**fields)
    assert (response.status_code, visitor.bench.session) == (400, None)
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
    assert rulec.TreeSession.load(tmp_path / "d.json", *iris).program == program
    assert visitor.client.get("/download/cobol").status_code == 404
    assert len(visitor.kept) == 3


def test_a_form_that_is_sent_twice_counts_once(visitor):
    visitor.start()
    form = {"choose": "2", "revision": visitor.bench.revision}
    assert [visitor.post(form).status_code for _ in range(2)] == [200, 409]
    assert visitor.bench.session.node == 2


@pytest.mark.parametrize("form", [{"choose": "7"}, {"choose": "x"}, {"action": "undo"}, {"split": "wing"}, {}])
def test_a_wrong_decision_changes_nothing(visitor, form):
    visitor.start()
    assert visitor.post(form).status_code == 400
    assert not visitor.bench.session.can_undo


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
    assert not visitor.bench.session.done


def test_the_server_listens_on_the_loopback_address_only(visitor):
    with local_server(visitor.bench, 0) as server:
        assert server.socket.getsockname() == ("127.0.0.1", server.port)


def test_users_text_stays_text():
    words = np.array(["<b>bold</b>", '"><i>', "{{ 7 * 7 }}"])[np.arange(60) % 3]
    visitor = Visitor({"<u>name": words, "other": np.arange(60) % 3}, words)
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


def test_many_classes_still_make_a_page():
    visitor = Visitor({"x": np.arange(400), "z": np.arange(400) // 2}, np.arange(400) // 10)
    assert "with --costs" in visitor.client.get("/").text
    assert "400 rows" in visitor.start().text
