"""`rulec grow` in a process of its own, and headless Chromium or Firefox to look at it."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

CHROMIUM, DRIVER = Path("/usr/bin/chromium"), Path("/usr/bin/chromedriver")
needs_chromium = pytest.mark.skipif(
    not (CHROMIUM.exists() and DRIVER.exists()), reason="needs Debian's chromium and chromium-driver"
)
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
needs_firefox = pytest.mark.skipif(not (FIREFOX and GECKODRIVER), reason="needs Firefox and geckodriver")
PATIENCE = 120  # seconds; a first run compiles the kernels

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1440,1000",
]


@contextmanager
def served(*arguments):
    """The address of a running `rulec grow`."""
    command = [sys.executable, "-m", "rulec", "grow", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield address
        finally:
            server.terminate()


def chromium(downloads):
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.ChromeOptions()
    options.binary_location = str(CHROMIUM)
    for flag in _FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):  # the sandbox refuses to run as root
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(str(DRIVER)))


def firefox(downloads):
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    for flag in ("--headless", "--width=1440", "--height=1000"):
        options.add_argument(flag)
    options.set_preference("browser.download.folderList", 2)  # the folder below
    options.set_preference("browser.download.dir", str(downloads))
    return webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER))


BROWSERS = [pytest.param(chromium, marks=needs_chromium), pytest.param(firefox, marks=needs_firefox)]
"""For `parametrize`: each opens a browser that saves its downloads in a given folder."""


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def texts(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def fill(browser, name, text):
    field = find(browser, f"[name='{name}']")
    field.clear()
    field.send_keys(text)


def submit(browser, selector):
    """Click, and wait for the next page."""
    browser.execute_script("window.left = true")
    find(browser, selector).click()
    arrived = "return !window.left && document.readyState === 'complete'"
    WebDriverWait(browser, PATIENCE, poll_frequency=0.05).until(lambda _: browser.execute_script(arrived))
