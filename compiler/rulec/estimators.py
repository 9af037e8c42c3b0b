"""scikit-learn estimators around `rulec.learn`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from rulec.api.learning import learn
from rulec.learners.registry import DEFAULT_METHOD
from rulec.tables.frames import as_frame, paired
from rulec.tables.labels import as_labels
from rulec.tables.spelling import LARGEST_EXACT
from rulec.tables.weights import are_whole, case_weights
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, has_probabilities


class ProgramEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted state is `program_`. Subclasses say how it is learned."""

    program_: Program
    random_state: Any

    def _learn_arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, task: str, sample_weight: Any = None) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        frame = self._frame(X, reset=True)
        name = getattr(y, "name", None)
        y = paired(X, y)
        if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
            y = np.array(y, object)  # or NumPy would make text of a missing label
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        if task == "classification":
            check_classification_targets(y)
            self.classes_ = np.unique(y)
        labels = as_labels(y, task, name if isinstance(name, str) else None)
        arguments = self._learn_arguments()
        weights = case_weights(paired(X, sample_weight), len(frame))
        # In scikit-learn, a whole weight is as good as that many copies of the row.
        are_counts = weights is not None and are_whole(weights) and weights.sum() < LARGEST_EXACT
        arguments["counts" if are_counts else "sample_weight"] = weights
        self.program_ = learn(frame, labels, random_state=self.random_state, **arguments)
        self._column_names = list(frame.columns)

    def _frame(self, X: Any, reset: bool) -> Any:
        """Data frames keep their column types; anything else must be numbers, as elsewhere in scikit-learn."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            holds_text = getattr(X, "dtype", None) in (object, str) and any(isinstance(v, str) for v in np.ravel(X))
            dtype = None if holds_text else "numeric"
            X = validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite="allow-nan")
        frame = as_frame(X)
        return frame if reset else frame.set_axis(self._column_names, axis="columns")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ProgramClassifier(ClassifierMixin, ProgramEstimator):  # type: ignore[misc]
    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self.program_.predict(self._frame(X, reset=False)).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.program_.predict_proba(self._frame(X, reset=False))


class _RuleListEstimator(ProgramEstimator):
    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        options: dict[str, Any] | None = None,
        categorical: Any = (),
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.options = options
        self.categorical = categorical
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn_arguments(self) -> dict[str, Any]:
        shared = ("method", "max_rules", "max_conditions", "categorical", "n_jobs")
        return {name: getattr(self, name) for name in shared} | (self.options or {})


def _gives_probabilities(estimator: "RuleListClassifier") -> bool:
    """The rules of hill-climb vote."""
    return has_probabilities(estimator.program_) if hasattr(estimator, "program_") else estimator.method != "hill-climb"


class RuleListClassifier(ProgramClassifier, _RuleListEstimator):
    """An ordered rule list that predicts classes. After `fit`, the rules are in `program_`.

    The parameters are those of `rulec.learn`; `options` is a dict of the method's own, such as `{"ban": ["sex"]}`.
    `class_weight` is "balanced" or a mapping from classes to weights, and `costs[true, predicted]` is what each
    mistake costs. They change which class a rule gives, but not its probabilities.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        max_rules: int | None = None,
        max_conditions: int | None = None,
        options: dict[str, Any] | None = None,
        categorical: Any = (),
        random_state: Any = 0,
        n_jobs: int | None = None,
        class_weight: Any = None,
        costs: Any = None,
    ) -> None:
        super().__init__(method, max_rules, max_conditions, options, categorical, random_state, n_jobs)
        self.class_weight = class_weight
        self.costs = costs

    def _learn_arguments(self) -> dict[str, Any]:
        given = {name: value for name in ("class_weight", "costs") if (value := getattr(self, name)) is not None}
        return super()._learn_arguments() | given

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, y, "classification", sample_weight)
        return self

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return super().predict_proba(X)


class RuleListRegressor(RegressorMixin, _RuleListEstimator):  # type: ignore[misc]
    """An ordered rule list that predicts a number. After `fit`, the rules are in `program_`.

    The parameters are those of `rulec.learn`; `options` is a dict of the method's own.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if (self.options or {}).get("discretize"):
            raise RulecError("with discretize the rules predict levels, not numbers; use rulec.learn")
        self._fit(X, y, "regression", sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.program_.predict(self._frame(X, reset=False))
