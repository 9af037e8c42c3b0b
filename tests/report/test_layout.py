"""The report in a browser: on a phone, and on a sheet of A4."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest

import rulec
from tests.report.support import POLICY, applicants

pytest.importorskip("selenium")
from tests.browsing import BROWSERS, chromium, needs_chromium

pytestmark = pytest.mark.heavy

A4_WIDTH = 688  # pixels between the margins
OVERFLOWING = """return [...document.querySelectorAll('body *')]
    .filter(part => part.getBoundingClientRect().right > document.body.getBoundingClientRect().right + 1)
    .filter(part => !part.closest('svg *') && !(arguments[0] && part.closest('.scroll *')))
    .map(part => part.outerHTML.slice(0, 80))"""
SPARE_WIDTH = "return document.documentElement.scrollWidth - document.documentElement.clientWidth"
HINTS = """return [...document.querySelectorAll('.scroll')]
    .map(frame => [frame.scrollWidth > frame.clientWidth + 1, frame.querySelector('.hint').offsetHeight > 0])"""


class Oracle:
    feature_names_in_ = np.array(["days_since_the_last_reconciliation_was_received"])

    def __init__(self, classes):
        self.classes_ = np.array(classes)

    def predict(self, X):
        return self.classes_[np.asarray(X, int)[:, 0] % len(self.classes_)]


def write_awkward_report(path, class_count):
    [column] = Oracle.feature_names_in_
    model = Oracle([f"reconstruction_for_a_rather_long_purpose_{number:02}" for number in range(class_count)])
    names = [f'"{name}"' for name in model.classes_]
    shares = ", ".join(f"{name} {1 / class_count}" for name in names)
    rules = "".join(
        f"{'ALongRuleId' * 7}{place}: if {column} <= {place * 900} then {name} [rows 9, probabilities {shares}]\n"
        for place, name in enumerate(names)
    )
    default = f"default: else {names[0]} [rows 9, probabilities {shares}]\n"
    text = f"rules 1\nfeature {column} number\ntarget y class {', '.join(names)}\nlist main\n{rules}{default}"
    X = pd.DataFrame({column: np.arange(30_000.0)})
    y = model.predict(X // 2)
    rulec.write_report(rulec.parse(text), path, X, y, model=model, X_newer=X / 2, y_newer=y, group=y)


@needs_chromium
def test_nothing_is_wider_than_a_phone_or_a_sheet(tmp_path):
    with chromium(tmp_path) as browser:
        for class_count in (2, 6, 25):
            write_awkward_report(page := tmp_path / f"{class_count}.html", class_count)
            browser.get(page.as_uri())
            for media, width in (("print", A4_WIDTH), ("screen", 900), ("screen", 320), ("screen", 390)):
                browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
                screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
                browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
                assert browser.execute_script(OVERFLOWING, media == "screen") == [], (class_count, width)
                assert browser.execute_script(SPARE_WIDTH) == 0
            assert browser.find_element("css selector", ".if").rect["width"] > 300
            assert browser.find_element("css selector", "svg text").rect["height"] >= 10


def write_card_report(path, extra_lists=0):
    bands = "".join(f"  b{step}: if debt <= {200 * step} then {9 - step}\n" for step in range(1, 7))
    lists = "".join(f"list part{number} average 5\n{bands}  end{number}: else 0\n" for number in range(extra_lists))
    card = rulec.parse(POLICY.replace("decide", lists + "decide"))
    old, new = applicants(1000, "2024-01-01", 0.04, 0), applicants(1000, "2024-07-01", 0.1, 1)
    rulec.write_report(card, path, old, "outcome", X_newer=new, y_newer="outcome", date="applied", group="grade")


@pytest.mark.parametrize("opened", BROWSERS)
def test_just_the_tables_that_scroll_say_so(tmp_path, opened):
    write_card_report(tmp_path / "card.html")
    write_awkward_report(tmp_path / "classes.html", 19)
    with opened(tmp_path) as browser:
        for name, width, any_scrolls in (("card", 320, True), ("classes", 320, True), ("card", 1100, False)):
            # A window cannot be made as narrow as a phone, but a frame can.
            (tmp_path / "frame.html").write_text(f'<iframe src="{name}.html" width="{width}" height="800"></iframe>')
            browser.get(f"{(tmp_path / 'frame.html').as_uri()}?{name}{width}")
            browser.switch_to.frame(0)
            assert browser.execute_script(SPARE_WIDTH) == 0
            scrolls, says_so = zip(*browser.execute_script(HINTS), strict=True)
            assert scrolls == says_so and any(scrolls) == any_scrolls


@needs_chromium
def test_no_list_is_split_across_printed_pages(tmp_path):
    pypdf = pytest.importorskip("pypdf")
    write_card_report(tmp_path / "card.html", extra_lists=6)
    with chromium(tmp_path) as browser:
        browser.get((tmp_path / "card.html").as_uri())
        printed = base64.b64decode(browser.print_page())
    pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(printed)).pages]
    ends = [re.findall(r"end(\d)", page) for page in pages]
    assert sum(map(bool, ends)) > 3
    assert [re.findall(r"^part(\d)", page, re.MULTILINE) for page in pages] == ends
