"""Load a model file. Native formats are told by their content; only a file named as a pickle is unpickled."""

import json
import re
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
from sklearn.exceptions import InconsistentVersionWarning

from rulec.ensembles.introspection import first_line
from rulec.importers.integrity import lightgbm_fault, xgboost_fault
from rulec.importers.node_table import load_node_table
from rulec.importers.trial_load import LoadFailure, trial_load
from rulec_runtime.errors import RulecError

_PICKLE_SUFFIXES = (".joblib", ".pkl", ".pickle")
_HEAD_BYTES = 4096
_XGBOOST_VERSION = re.compile(rb'"version"\s*:\s*\[\s*(\d+)\s*,\s*(\d+)|version\[#L\0{7}\x03i(.)i(.)', re.DOTALL)
_XGBOOST_SAME_FORMAT = (3, 1), (3, 4)  # but for dart's weights, which moved
_LIGHTGBM_NEWEST_FORMAT = 4


def load_model(path: Path) -> Any:
    if not path.is_file():
        raise RulecError(f"there is no model file {path}")
    with path.open("rb") as file:
        load = _loader(path, file.read(_HEAD_BYTES))
    try:
        return load(path)
    except RulecError:
        raise
    except LoadFailure as error:
        how = first_line(error)
        raise RulecError(f"cannot read {path} as a model, as it is damaged or of an unknown kind: {how}") from None
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise RulecError(f"reading {path} needs the Python package {package}; install it beside rulec") from None
    except Exception as error:  # each library has its own errors, and a pickle may raise any
        raise RulecError(f"cannot read {path} as a model: {first_line(error)}") from None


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
        return _pickle
    if re.search(rb"\0{7}(gbtree|dart|gblinear)", head):
        return _binary_xgboost
    raise _unknown(path)


def _unknown(path: Path) -> RulecError:
    return RulecError(
        f"{path} is not a model file that rulec reads: what save_model writes in XGBoost, LightGBM or CatBoost, "
        f"R's getTree as CSV, or a pickle whose name ends in {', '.join(_PICKLE_SUFFIXES)}"
    )


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _too_new(path: Path, library: str, saved: tuple[int, ...], installed: str) -> RulecError:
    version = ".".join(map(str, saved))
    return RulecError(
        f"{path} was saved by {library} {version}, and the installed {installed} may misread it without a word; "
        f"install {library} {version} or later beside rulec"
    )


def _pickle(path: Path) -> Any:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = joblib.load(path)
    for remark in {str(warning.message): warning.message for warning in caught}.values():
        if isinstance(remark, InconsistentVersionWarning):
            saved = _version(remark.original_sklearn_version)
            installed = remark.current_sklearn_version
            if saved > _version(installed):
                raise _too_new(path, "scikit-learn", saved, installed)
        elif "XGBoost" in str(remark):  # it notes any other version, and takes it for an older one
            _require_known_xgboost(path, _inflated(path.read_bytes()))
        warnings.warn(remark, stacklevel=2)
    return model


def _inflated(content: bytes) -> bytes:
    """joblib compresses with zlib, unless it is told otherwise."""
    return zlib.decompress(content, wbits=47) if content.startswith((b"\x78", b"\x1f\x8b")) else content


def _require_known_xgboost(path: Path, content: bytes) -> None:
    """XGBoost skips what it does not know, and our check would ask that same misreading."""
    import xgboost

    for match in _XGBOOST_VERSION.finditer(content):
        saved = (int(match[1]), int(match[2])) if match[1] else (ord(match[3]), ord(match[4]))
        installed, (oldest, newest) = _version(xgboost.__version__), _XGBOOST_SAME_FORMAT
        if saved > installed and (installed < oldest or saved > newest or b"weight_drop" in content):
            raise _too_new(path, "XGBoost", saved, xgboost.__version__)


def _xgboost(path: Path) -> Any:
    """The estimator that saved the file, since only an estimator stops at the best round; else a Booster."""
    import xgboost

    content = path.read_bytes()
    _require_known_xgboost(path, content)
    # Its own copy has arrays that agree in length, whatever the file's format.
    content = trial_load("xgboost", content)
    if how := xgboost_fault(json.loads(content)):
        raise LoadFailure(how)
    with warnings.catch_warnings(action="ignore"):  # they advise saving an old file again
        booster = xgboost.Booster(model_file=bytearray(content))
        settings = json.loads(booster.attr("scikit_learn") or "{}")
        kind = settings.get("_estimator_type")
        if kind not in ("classifier", "regressor"):
            return booster
        estimator = xgboost.XGBClassifier() if kind == "classifier" else xgboost.XGBRegressor()
        estimator.load_model(bytearray(content))
    estimator.missing = settings.get("missing")  # None from 2.0 on, when files stopped recording it
    return estimator


def _binary_xgboost(path: Path) -> Any:
    import xgboost

    if _version(xgboost.__version__) >= (3, 1):
        raise RulecError(
            f"{path} is in XGBoost's old binary format, which it reads only up to version 3.0; load it with such a "
            "version, and save it under a name that ends in .json"
        )
    return _xgboost(path)


def _lightgbm(path: Path) -> Any:
    import lightgbm

    text = path.read_text(encoding="utf-8")
    stated = re.search(r"(?m)^version=v(\d+)$", text)
    version = int(stated[1]) if stated else 1
    if version > max(_LIGHTGBM_NEWEST_FORMAT, _version(lightgbm.__version__)[0]):
        raise _too_new(path, "LightGBM", (version,), lightgbm.__version__)
    # The lists of categories come last, so a file that is cut anywhere may load, and answer differently.
    has_parameters = version > 2 or "\nparameters:" in text
    _, end, rest = text.rpartition("\nend of parameters" if has_parameters else "\nfeature importances:")
    last_line = rest.strip().rpartition("\n")[2]
    if not end or (last_line and "pandas_categorical:".startswith(last_line)):
        raise RulecError(f"{path} is a LightGBM model that is cut short; save it again")
    # With the trees' sizes it parses in threads, where any fault aborts the process without a word.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)
    trial_load("lightgbm", text.encode())
    if how := lightgbm_fault(text):
        raise LoadFailure(how)
    return lightgbm.Booster(model_str=text)


def _catboost(path: Path) -> Any:
    import catboost

    trial_load("catboost", path.read_bytes())
    return catboost.CatBoost().load_model(str(path))


def _other_json(path: Path) -> Any:
    dump = json.loads(path.read_bytes())
    if "learner" in dump:
        return _xgboost(path)
    if "features_info" not in dump:
        raise _unknown(path)
    from rulec.importers.catboost_trees import load_json

    trial_load("catboost", path.read_bytes())
    return load_json(path, dump)
