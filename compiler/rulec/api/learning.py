"""`rulec.learn`."""

from collections.abc import Collection
from typing import Any

from rulec.base.files import write_files
from rulec.base.jit import limited_threads
from rulec.learners.preparing import Seed, prepare_task
from rulec.learners.registry import DEFAULT_METHOD, find_method
from rulec_runtime.ir import Program


def learn(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    method: str = DEFAULT_METHOD,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    random_state: Seed = 0,
    fit_to: str | None = None,
    cutoff: float | None = None,
    xgboost_missing: float | None = None,
    task: str | None = None,
    categorical: Collection[str] = (),
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Program:
    """Learn rules from all the rows of `X`.

    Given a fitted `model`, or the path of its file, the rules imitate it, unless `fit_to="labels"`. Given none,
    they predict `y`. Loading a joblib or pickle file runs the code in it. With a `cutoff`, a model of two classes
    gives its second from that probability on; `xgboost_missing` is as in `rulec.from_model`.

    `max_rules` (without the default) and `max_conditions` (per rule) are hard limits. `task` is
    "classification" or "regression" where `y` leaves it open, and `categorical` names numeric columns that
    hold codes. `n_jobs` limits the threads, which never changes the result. Other keywords are the
    method's own options.
    """
    chosen = find_method(method)
    settings = chosen.configure(options)
    with limited_threads(n_jobs):
        prepared = prepare_task(
            X,
            y,
            model=model,
            fit_to=fit_to,
            cutoff=cutoff,
            xgboost_missing=xgboost_missing,
            task=task,
            categorical=categorical,
            sample_weight=sample_weight,
            max_rules=max_rules,
            max_conditions=max_conditions,
            seed=random_state,
        )
        learned = chosen.learn(prepared, settings)
    write_files(learned.files)
    return learned.program
