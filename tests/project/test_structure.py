"""The layers, the package list and the light commands of docs/architecture.md."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import rulec
from tests.samples import CREDIT

ROOT = Path(__file__).parent.parent.parent
COMPILER = ROOT / "compiler"
LAYERS = [
    {"base"},
    {"language", "analysis", "tables"},
    {"ensembles", "importers", "coverage", "spreadsheets"},
    {"evaluation"},
    {"targets", "learners"},
    {"verification", "report"},
    {"api", "estimators", "intrees", "web", "cli", "__init__", "__main__"},
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_layer_imports_only_from_those_before_it():
    for path in (COMPILER / "rulec").rglob("*.py"):
        own = path.relative_to(COMPILER / "rulec").parts[0].removesuffix(".py")
        for package, *rest in imports(path):
            if package == "rulec":
                other = rest[0] if rest and rest[0] in LAYER_OF else "__init__"
                assert LAYER_OF[other] <= LAYER_OF[own], f"{path} imports {other}"
                assert {own, other} != {"targets", "learners"}, f"{path} imports {other}"


def test_the_runtime_needs_only_numpy():
    used = {parts[0] for path in (ROOT / "runtime").rglob("*.py") for parts in imports(path)}
    assert used - sys.stdlib_module_names == {"numpy", "rulec_runtime"}


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(COMPILER).parts) for path in COMPILER.rglob("*.py")}
    assert found == {name for name in listed if name.split(".")[0] == "rulec"}


def test_every_public_name_loads():
    assert all(getattr(rulec, name).__doc__ for name in rulec.__all__)


@pytest.mark.parametrize("command", [["check"], ["compile", "--to", "java"], ["predict", "d.csv"]])
def test_light_commands_load_neither_scikit_learn_nor_numba(command, tmp_path):
    (tmp_path / "m.rules").write_text(CREDIT)
    (tmp_path / "d.csv").write_text("age,monthly income,housing\n20,100,rent\n")
    arguments = [sys.executable, "-X", "importtime", "-m", "rulec", command[0], "m.rules", *command[1:]]
    loaded = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "rulec_runtime" in loaded
    assert " sklearn" not in loaded
    assert " numba" not in loaded
