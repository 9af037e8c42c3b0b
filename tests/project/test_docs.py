"""Runs the `sh` and `python` blocks of each manual page, top to bottom, in a fresh folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rulec
from rulec.cli.main import _COMMANDS

ROOT = Path(__file__).parent.parent.parent
ALL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUNNABLE = [
    page for page in ALL_PAGES[1:] if "benchmarks" not in page.parts[-2:] and BLOCK.search(page.read_text("utf-8"))
]


def as_python(language, code):
    return code if language == "python" else f"__import__('subprocess').run(['bash', '-euc', {code!r}], check=True)"


@pytest.mark.heavy
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text("\n".join(as_python(*block) for block in BLOCK.findall(page.read_text("utf-8"))))
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    if done.returncode and "not checked:" in done.stdout:
        pytest.skip(next(line for line in done.stdout.splitlines() if "not checked:" in line))
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_names_every_command_and_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in _COMMANDS if f"rulec {name}" not in reference] == []
    assert [name for name in rulec.__all__ if f"rulec.{name}" not in reference] == []
