"""Turn a model or a table into a few readable rules, and compile them to Python, SQL, Java, R and more.

The names here are the public interface. Every sub-module not named here is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulec.base.version import VERSION
from rulec.language.parser import load, parse
from rulec.language.printer import dumps
from rulec_runtime import accelerator as _accelerator
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Program

if TYPE_CHECKING:
    from rulec import intrees as intrees
    from rulec.api.building import build as build
    from rulec.api.checking import check as check
    from rulec.api.comparing import compare as compare
    from rulec.api.diffing import diff as diff
    from rulec.api.explaining import explain as explain
    from rulec.api.importing import from_model as from_model
    from rulec.api.learning import learn as learn
    from rulec.api.measuring import evaluate as evaluate
    from rulec.api.measuring import measure as measure
    from rulec.api.merging import merge as merge
    from rulec.api.pools import RulePool as RulePool
    from rulec.api.predicting import contributions as contributions
    from rulec.api.predicting import predict as predict
    from rulec.api.refreshing import refresh as refresh
    from rulec.api.reporting import write_report as write_report
    from rulec.api.screening import screen as screen
    from rulec.api.trees import TreeClassifier as TreeClassifier
    from rulec.api.trees import TreeSession as TreeSession
    from rulec.api.verifying import verify as verify
    from rulec.estimators import RuleListClassifier as RuleListClassifier
    from rulec.estimators import RuleListRegressor as RuleListRegressor
    from rulec.targets.registry import compile as compile

__version__ = VERSION

_accelerator.modules.append("rulec.base.scoring_kernels")  # for large jobs; the runtime itself needs only NumPy

# Loaded on first use, so that reading and scoring rules never waits for scikit-learn or numba.
_LAZY = {
    "RuleListClassifier": "rulec.estimators",
    "RuleListRegressor": "rulec.estimators",
    "RulePool": "rulec.api.pools",
    "TreeClassifier": "rulec.api.trees",
    "TreeSession": "rulec.api.trees",
    "build": "rulec.api.building",
    "check": "rulec.api.checking",
    "diff": "rulec.api.diffing",
    "evaluate": "rulec.api.measuring",
    "explain": "rulec.api.explaining",
    "refresh": "rulec.api.refreshing",
    "contributions": "rulec.api.predicting",
    "predict": "rulec.api.predicting",
    "screen": "rulec.api.screening",
    "verify": "rulec.api.verifying",
    "compare": "rulec.api.comparing",
    "from_model": "rulec.api.importing",
    "measure": "rulec.api.measuring",
    "merge": "rulec.api.merging",
    "write_report": "rulec.api.reporting",
    "intrees": "rulec.intrees",
    "compile": "rulec.targets.registry",
    "learn": "rulec.api.learning",
}

__all__ = ["Program", "RulecError", "RulecWarning", "dumps", "load", "parse"]
__all__ += list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'rulec' has no attribute {name!r}")
    module = import_module(_LAZY[name])
    return module if module.__name__ == f"rulec.{name}" else getattr(module, name)


def __dir__() -> list[str]:
    return sorted(__all__)
