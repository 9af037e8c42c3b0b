"""The report in Chromium: on a phone, and on a sheet of A4."""

import numpy as np
import pandas as pd
import pytest

import rulec

pytest.importorskip("selenium")
from tests.browsing import chromium, needs_chromium

pytestmark = [pytest.mark.heavy, needs_chromium]

A4_WIDTH = 688  # pixels between the margins
OVERFLOWING = """return [...document.querySelectorAll('body *')]
    .filter(part => part.getBoundingClientRect().right > document.body.getBoundingClientRect().right + 1)
    .filter(part => !part.closest('svg *') && !(arguments[0] && part.closest('.scroll *')))
    .map(part => part.outerHTML.slice(0, 80))"""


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


def test_nothing_is_wider_than_a_phone_or_a_sheet(tmp_path):
    with chromium(tmp_path) as browser:
        for class_count in (2, 6, 25):
            write_awkward_report(page := tmp_path / f"{class_count}.html", class_count)
            browser.get(page.as_uri())
            for media, width in (("print", A4_WIDTH), ("screen", 900), ("screen", 390)):
                browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
                screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
                browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
                assert browser.execute_script(OVERFLOWING, media == "screen") == [], (class_count, width)
            assert browser.find_element("css selector", ".if").rect["width"] > 300
            assert browser.find_element("css selector", "svg text").rect["height"] >= 10
