"""Load a model file. Native formats are told by their content; only a file named as a pickle is unpickled."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib

from rulec.ensembles.node_table import load_node_table
from rulec_runtime.errors import RulecError

_PICKLE_SUFFIXES = (".joblib", ".pkl", ".pickle")
_HEAD_BYTES = 4096


def load_model(path: Path) -> Any:
    if not path.is_file():
        raise RulecError(f"there is no model file {path}")
    with path.open("rb") as file:
        load = _loader(path, file.read(_HEAD_BYTES))
    try:
        return load(path)
    except RulecError:
        raise
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise RulecError(f"reading {path} needs the Python package {package}; install it beside rulec") from None
    except Exception as error:  # each library has its own errors, and a pickle may raise any
        raise RulecError(f"cannot read {path} as a model: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


def _loader(path: Path, head: bytes) -> Callable[[Path], Any]:
    if head.startswith(b"CBM1"):
        return _catboost
    if head.startswith((b"tree\n", b"tree\r\n")):
        return _lightgbm
    if head.lstrip().startswith(b"{"):
        return _xgboost if b"learner" in head[:64] else _other_json
    if b"daughter" in head.partition(b"\n")[0]:
        return load_node_table
    if set(_PICKLE_SUFFIXES).intersection(map(str.lower, path.suffixes[-2:])):  # as in model.pkl.gz
        return joblib.load  # type: ignore[no-any-return]
    raise _unknown(path)


def _unknown(path: Path) -> RulecError:
    return RulecError(
        f"{path} is not a model file that rulec reads: what save_model writes in XGBoost, LightGBM or CatBoost, "
        f"R's getTree as CSV, or a pickle whose name ends in {', '.join(_PICKLE_SUFFIXES)}"
    )


def _xgboost(path: Path) -> Any:
    """The estimator that saved the file, since only an estimator stops at the best round; else a Booster."""
    import xgboost

    content = bytearray(path.read_bytes())
    booster = xgboost.Booster(model_file=content)
    kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if kind not in ("classifier", "regressor"):
        return booster
    estimator = xgboost.XGBClassifier() if kind == "classifier" else xgboost.XGBRegressor()
    estimator.load_model(content)
    return estimator


def _lightgbm(path: Path) -> Any:
    import lightgbm

    text = path.read_text(encoding="utf-8")
    if "\nend of trees\n" not in text:  # LightGBM would abort the process
        raise RulecError(f"{path} is a LightGBM model that is cut short; save it again")
    # With the trees' sizes it parses in threads, where any fault aborts the process too.
    return lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1))


def _catboost(path: Path) -> Any:
    import catboost

    return catboost.CatBoost().load_model(str(path))


def _other_json(path: Path) -> Any:
    dump = json.loads(path.read_bytes())
    if "learner" in dump:
        return _xgboost(path)
    if "features_info" not in dump:
        raise _unknown(path)
    from rulec.ensembles.catboost_trees import load_json

    return load_json(path, dump)


def packages_of(model: Any) -> set[str]:
    """Where a model's class and its bases come from. An optional library is imported only to read its own."""
    return {base.__module__.partition(".")[0] for base in type(model).__mro__}
