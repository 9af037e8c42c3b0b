"""Put rows to a model in the form that it was fitted on: witness rows, and the user's own."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from rulec.ensembles.checking import Trial, harmless_value
from rulec.ensembles.columns import Misread, RawColumn
from rulec.ensembles.fitted import Fitted, ModelAnswers, with_columns
from rulec.ensembles.model_files import first_line
from rulec.ensembles.sample import InputSchema, Sample
from rulec_runtime.errors import RulecWarning
from rulec_runtime.values import is_missing


@dataclass(frozen=True)
class Examiner:
    """`raws` has an entry for each column of the model's input, whether or not that reaches the estimator.

    `whole` is the user's own object, if that is more than the estimator.
    """

    name: str
    header: InputSchema
    raws: Sequence[RawColumn]
    transformers: Sequence[Any]
    fitted: Fitted
    is_sparse: bool = False
    whole: Any = None

    def on_witnesses(self, columns: Mapping[RawColumn, NDArray[Any]]) -> Trial:
        try:
            expected = self._answers({raw: _series(values) for raw, values in columns.items()})
        except Misread:
            raise
        except Exception as error:  # each library has its own errors
            raise Misread(
                f"this {self.name} cannot be checked, as its own predict fails: {first_line(error)}. "
                "If it was saved by another version of its library, use that version"
            ) from error
        return Trial("test rows", {raw.name: values for raw, values in columns.items()}, expected)

    def on_own_rows(self, sample: Sample, used: Sequence[RawColumn], most: int) -> Trial | None:
        """Rows from all over the user's frame, in its own types. Failing that, those that the model should take."""
        frame = sample.read([str(raw.name_in_sample) for raw in used])
        frame = frame.iloc[:: max(-(-len(frame) // most), 1)].reset_index(drop=True)
        failure = ""
        for rows in (frame, None):
            rows = _acceptable(frame, used) if rows is None else rows
            if not len(rows):
                break
            columns = {raw: rows[raw.name_in_sample] for raw in used}
            try:
                expected = self._answers(columns)
            except Misread:
                raise
            except Exception as error:
                failure = failure or first_line(error)
            else:
                return Trial("of your rows", {raw.name: column for raw, column in columns.items()}, expected)
        if failure:
            message = f"the {self.name} fails on your rows, so it is checked on test rows alone: {failure}"
            warnings.warn(message, RulecWarning, stacklevel=2)
        return None

    def _answers(self, columns: Mapping[RawColumn, "pd.Series[Any]"]) -> ModelAnswers:
        count = len(next(iter(columns.values())))
        given = [columns[raw] if raw in columns else _series(harmless_value(raw).repeat(count)) for raw in self.raws]
        rows: Any = pd.DataFrame(dict(enumerate(given)))
        if self.header.names is not None:
            rows.columns = list(self.header.names)
        elif all(isinstance(dtype, np.dtype) for dtype in rows.dtypes) and len({raw.dtype for raw in self.raws}) == 1:
            rows = rows.to_numpy(copy=True)
        if self.is_sparse:
            rows = sparse.csr_matrix(rows)
        given = rows.copy() if self.transformers else with_columns(rows, self.fitted.converters)
        for step in self.transformers:
            rows = step.transform(rows)
        answers = self.fitted.ask(with_columns(rows, self.fitted.converters))
        if self.whole is not None:
            self._require_the_same(answers, given)
        return answers

    def _require_the_same(self, answers: ModelAnswers, rows: Any) -> None:
        """A subclass of a pipeline or a search may do more than pass the rows through its parts."""
        try:
            predictions = np.asarray(self.whole.predict(rows.copy()))
            shares = None if answers.probabilities is None else self.whole.predict_proba(rows)
        except Exception:
            if self.fitted.converters and type(self.whole).__module__.startswith("sklearn."):
                return  # these rows lack the types that the estimator wants, and its own parts have answered
            raise
        if predictions.size > answers.predictions.size:  # under a softmax of two classes, XGBoost flags each
            predictions = predictions.argmax(axis=1)
        is_same = np.array_equal(predictions.ravel(), answers.predictions.ravel())
        if not is_same or (shares is not None and not np.allclose(shares, np.asarray(answers.probabilities), 0, 1e-9)):
            raise Misread(
                f"this {type(self.whole).__name__} cannot be read exactly: its own answers differ from those of its "
                "steps and its estimator, so it predicts in a way that rulec does not know"
            )


def _series(values: NDArray[Any]) -> "pd.Series[Any]":
    """pandas would turn objects into its own type of text, and None into NaN."""
    return pd.Series(values, dtype=values.dtype)


def _acceptable(frame: pd.DataFrame, raws: Sequence[RawColumn]) -> pd.DataFrame:
    """Without pandas' type for categories, and without the rows that the model is known to refuse."""
    kept = np.ones(len(frame), np.bool_)
    for raw in raws:
        column = frame[raw.name_in_sample]
        if not raw.takes_missing or not is_missing(raw.blank):
            kept &= column.notna().to_numpy()
        if raw.is_categorical and not raw.takes_unseen:
            kept &= (column.isin(raw.levels) | column.isna()).to_numpy()
    plain = {name: column.astype(object).infer_objects() for name, column in frame.select_dtypes("category").items()}
    return frame.assign(**{str(name): column for name, column in plain.items()})[kept].reset_index(drop=True)
