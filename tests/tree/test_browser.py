"""`rulec grow` from end to end, in Chromium and Firefox."""

import numpy as np
import pandas as pd
import pytest

import rulec

pytest.importorskip("flask")
pytest.importorskip("selenium")
from selenium.common import WebDriverException
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.browsing import BROWSERS, PATIENCE, chromium, fill, find, needs_chromium, served, submit, texts


@pytest.fixture
def browser(iris, tmp_path):
    iris[0].assign(species=iris[1]).to_csv(tmp_path / "iris.csv", index=False)
    arguments = [tmp_path / "iris.csv", "--target", "species", "--holdout", 0, "-o", tmp_path / "written.rules"]
    with served(*arguments) as address, chromium(tmp_path) as browser:
        browser.get(address)
        yield browser


def accuracies(browser):
    return texts(browser, ".figures tr:nth-child(2) td:last-child")


def download(browser, what, path):
    find(browser, f"[href^='/download/{what}?']").click()
    WebDriverWait(browser, PATIENCE, poll_frequency=0.05).until(lambda _: path.exists() and path.stat().st_size)
    return path.read_text()


@needs_chromium
@pytest.mark.heavy
def test_an_expert_grows_the_papers_trees(browser, iris, tmp_path):
    fill(browser, "min_samples_leaf", "10")
    submit(browser, "#start")
    assert texts(browser, ".offer .test") == ["petal_length <= 1.9", "petal_width <= 0.8", "sepal_length <= 5.45"]
    assert accuracies(browser) == ["33.33%", "96.00%", "96.00%", "88.67%"]
    assert len({card.rect["y"] for card in browser.find_elements("css selector", ".card")}) == 1  # side by side

    submit(browser, "[name=choose][value='2']")
    before = find(browser, "main").text
    assert "45 / 6 / 1" in find(browser, ".current .marked").text
    browser.refresh()
    assert find(browser, "main").text == before

    submit(browser, "[value=undo]")
    fill(browser, "split", "petal_length < 2.5")
    submit(browser, ".own button")
    assert texts(browser, ".current .test") == ["all rows", "petal_length < 2.5", "petal_length >= 2.5"]

    submit(browser, "[href='/settings']")
    assert not find(browser, "[name=entropy_order]").is_displayed()
    Select(find(browser, "[name=criterion]")).select_by_value("renyi")
    fill(browser, "entropy_order", "1")  # the limit is Shannon's entropy
    find(browser, "[name=use_costs]").click()
    fill(browser, "cost-1-2", "5")
    fill(browser, "cost-2-1", "10")
    submit(browser, "#start")
    assert texts(browser, ".path li") == ["all rows", "petal_length >= 2.5"]
    submit(browser, "[value=restart]")
    submit(browser, "[value=finish]")
    assert accuracies(browser) == ["95.33%"]
    assert texts(browser, ".rules .test") == ["petal_length <= 1.9", "1.9 < petal_length <= 4.7", "petal_length > 4.7"]
    assert "∞" in find(browser, ".rules").text

    text = download(browser, "rules", tmp_path / "model.rules")
    assert text == (tmp_path / "written.rules").read_text()
    assert (rulec.parse(text).predict(iris[0]) == iris[1]).sum() == 143
    assert download(browser, "java", tmp_path / "Model.java") == rulec.compile(rulec.parse(text), "java")
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert sorted(loaded) == [f"{browser.current_url}static/grow.{kind}" for kind in ("css", "js")]
    assert browser.get_log("browser") == []

    submit(browser, "[value=undo]")
    fill(browser, "split", "petal_lenght")
    submit(browser, ".own button")
    assert "did you mean petal_length" in find(browser, ".error").text
    submit(browser, "[name=choose]")
    browser.back()
    assert find(browser, ".path")  # our page, not the browser's offer to send the form again

    browser.execute_script("addEventListener('submit', event => event.preventDefault())")  # as if the step were slow
    find(browser, "[name=choose]").click()
    WebDriverWait(browser, PATIENCE, poll_frequency=0.05).until(lambda _: find(browser, ".waiting-sign").is_displayed())


def value(browser, name):
    return find(browser, f"[name='{name}']").get_property("value")


def top_left(browser, selector):
    script = "const box = arguments[0].getBoundingClientRect(); return [box.top, box.left]"
    return browser.execute_script(script, find(browser, selector))


@pytest.mark.heavy
@pytest.mark.parametrize("opened", BROWSERS)
def test_the_page_shows_the_present_state_on_a_small_screen(opened, tmp_path):
    codes = np.arange(760) // 40
    columns = {name: codes + np.random.default_rng(seed).normal(size=760) for seed, name in enumerate("abc")}
    frame = pd.DataFrame(columns).round(1).assign(illness=[f"illness-with-a-long-name-{code}" for code in codes])
    frame.to_csv(tmp_path / "data.csv", index=False)
    with served(tmp_path / "data.csv", "--target", "illness") as address, opened(tmp_path) as browser:
        browser.set_window_size(1024, 768)
        browser.get(address + "settings")
        find(browser, "[name=use_costs]").click()
        fill(browser, "cost-18-17", "9")  # which scrolls to the far corner
        top, left = top_left(browser, ".grid")
        assert top_left(browser, ".costs tr:first-child th:last-child")[0] == pytest.approx(top, abs=2)
        assert top_left(browser, ".costs tr:last-child th")[1] == pytest.approx(left, abs=2)
        fill(browser, "max_depth", "2")
        submit(browser, "#start")
        assert len({card.rect["y"] for card in browser.find_elements("css selector", ".card")}) == 1
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")

        submit(browser, "[href='/settings']")
        find(browser, "[name=use_costs]").click()
        fill(browser, "max_depth", "3")
        submit(browser, "#start")
        browser.execute_script("history.go(-3)")  # to the form in which the depth was typed as 2
        waiting = WebDriverWait(browser, 10, poll_frequency=0.05, ignored_exceptions=[WebDriverException])
        waiting.until(lambda _: value(browser, "max_depth") == "3")
        assert not find(browser, "[name=use_costs]").is_selected()
        assert value(browser, "cost-18-17") == "9"

        submit(browser, "#start")
        submit(browser, "[value=finish]")
        assert top_left(browser, ".tree")[0] < 400
        assert texts(browser, ".tree .number")[:3] == ["1", "2", "4"]
