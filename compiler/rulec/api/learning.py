"""`rulec.learn`."""

from collections.abc import Collection, Mapping
from typing import Any

from rulec.api.options import Request
from rulec.api.training import train
from rulec.base.files import write_files
from rulec.learners.preparing import Seed
from rulec.learners.registry import DEFAULT_METHOD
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
    derive: Mapping[str, str] | None = None,
    special: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Program:
    """Learn rules from all the rows of `X`.

    `X` is a table, or the path of a file. The files of a folder or a pattern are learned as parts and merged, on the
    Dask cluster at `scheduler` if one is given, unless that would lose what is asked for: then they are one table.
    `y` and `sample_weight` hold values or name a column.
    Weights are relative; with `counts` in their place, a row stands for that many cases.

    A `model` is any fitted object with `predict`, a function of a data frame, or the path of a model file. The rules
    imitate it, unless `fit_to="labels"`. Given none, they predict `y`.
    Loading a joblib or pickle file runs the code in it. With a `cutoff`, a model of two classes
    gives its second from that probability on; `xgboost_missing` is as in `rulec.from_model`.

    `derive` gives values to work out from the columns, as in `{"age": "years(born, applied)"}`. `special` gives the
    codes among a column's amounts, as a list or with their reasons, as in `{"bureau": {-1: "No credit file"}}`. Plain
    codes are found by themselves, unless it is False. `ordered` lists a column's categories in their order. With
    `holdout`, a share of the rows is not learned from: the latest by the column `split_by`, if one is given.

    `max_rules` (without the default) and `max_conditions` (per rule) are hard limits. `task` is
    "classification" or "regression" where `y` leaves it open, and `categorical` names numeric columns that
    hold codes. `n_jobs` limits the threads, which never changes the result. Other keywords are the
    method's own options, `ignore`, and those that say how a file is read, such as `encoding`.
    """
    request = Request.of(
        X,
        y,
        model=model,
        method=method,
        max_rules=max_rules,
        max_conditions=max_conditions,
        random_state=random_state,
        fit_to=fit_to,
        cutoff=cutoff,
        xgboost_missing=xgboost_missing,
        task=task,
        categorical=categorical,
        derive=derive,
        special=special,
        sample_weight=sample_weight,
        counts=counts,
        n_jobs=n_jobs,
        scheduler=scheduler,
        **{"holdout": 0.0, **options},
    )
    training = train(request)
    write_files(training.files)
    return training.program
