"""Hold what was read against the model's own answers, on rows on which a misreading would show."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble
from rulec.ensembles.introspection import first_line
from rulec.ensembles.sample import InputSchema, Sample
from rulec.importers.columns import DOUBLE, Misread, RawColumn
from rulec.importers.fitted import Fitted, ModelAnswers, with_columns
from rulec.tables.frames import table_of
from rulec_runtime.batch import Answers, evaluate, outcome_array
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Feature, Kind, Label, Link, Program, Sum
from rulec_runtime.scores import class_codes, linked, probabilities_of
from rulec_runtime.values import is_missing

# Only what passes through a link has a tolerance: libraries have their own exp, some of them in single precision.
_LINK_TOLERANCE = 1e-5
PROBABILITY_TOLERANCE = 1e-6

THOROUGH, QUICK = 2000, 250  # rows: for a program that stands in for the model, and for rules that imitate it
_MOST_CELLS = 2_000_000
_SPECIAL_SHARE = 0.1
_LARGEST = 1e37  # scikit-learn refuses what a float32 cannot hold


@dataclass(frozen=True)
class Trial:
    """Rows, by feature name, and what the model itself says of them."""

    name: str
    rows: dict[str, Any]
    expected: ModelAnswers


@dataclass(frozen=True)
class Evidence:
    """Trees must give the model's raw scores exactly. An additive model's may differ by `tolerance` times the sizes
    of all that is added, and by `slack`.
    """

    name: str
    total: Sum
    classes: tuple[Label, ...]
    trials: Sequence[Trial]
    tolerance: float = 0.0
    slack: float = 0.0

    def confirm_ensemble(self, ensemble: Ensemble) -> None:
        for trial in self.trials:
            table = table_of(trial.rows, ensemble.features, len(trial.expected.predictions))
            self._confirm(trial, ensemble.scores(table.with_levels(ensemble.levels)), np.zeros((1, 1)))

    def confirm_program(self, program: Program) -> None:
        for trial in self.trials:
            answers = evaluate(program, trial.rows)
            sizes = _sizes(program, answers) if self.tolerance else np.zeros((1, 1))
            if (points := trial.expected.points) is not None:
                self._require(trial, "score", np.abs(answers.points - points) <= self.tolerance * sizes[:, 0])
            # The leaves of a single tree are its scores.
            leaves = answers.predictions[:, None] if answers.probabilities is None else answers.probabilities
            error = self.tolerance * (1 + sizes * abs(self.total.scale)) + self.slack
            self._confirm(trial, leaves if answers.scores is None else answers.scores, error)

    def _confirm(self, trial: Trial, scores: NDArray[np.float64], error: NDArray[np.float64]) -> None:
        total = self.total
        expected = trial.expected
        if expected.scores is not None:
            close = np.abs(scores - expected.scores.reshape(scores.shape)) <= error
            self._require(trial, "raw score", close.all(axis=1))
        if not self.classes:
            share = 0 if total.link is Link.IDENTITY else self.tolerance or _LINK_TOLERANCE
            low, high = (linked(total, scores + side)[:, 0] for side in (-error, error))
            room = share * np.abs(expected.predictions) + share**6
            is_within = (low - room <= expected.predictions) & (expected.predictions <= high + room)
            self._require(trial, "prediction", is_within)
            return
        codes = class_codes(total, scores)
        same = outcome_array(self.classes)[codes] == expected.predictions.ravel()
        if self.tolerance:  # so near to the cutoff, or to a tie, the order of adding decides
            ranked = np.sort(scores, axis=1)
            lead = np.abs(scores[:, 0] - total.cutoff.value) if total.cutoff else ranked[:, -1] - ranked[:, -2]
            same |= lead <= 2 * error[:, 0]
        if expected.probabilities is not None:
            shares = expected.probabilities
            room = (self.tolerance or PROBABILITY_TOLERANCE) + expected.rounding + error
            self._require(trial, "probability", (np.abs(probabilities_of(total, scores) - shares) <= room).all(axis=1))
            if total.cutoff is None:  # the link's rounding can tie two classes whose scores differ
                highest = shares == shares.max(axis=1, keepdims=True)
                same |= highest[np.arange(len(codes)), codes] & (highest.sum(axis=1) > 1)
        self._require(trial, "label", same)

    def _require(self, trial: Trial, what: str, agrees: NDArray[np.bool_]) -> None:
        if not agrees.all():
            raise Misread(
                f"this {self.name} cannot be read exactly: its own {what} differs from that of its "
                f"{'terms' if self.tolerance else 'trees'} on {int((~agrees).sum()):,} of {len(agrees):,} "
                f"{trial.name}, so it predicts in a way that rulec does not know"
            )


def _sizes(program: Program, answers: Answers) -> NDArray[np.float64]:
    """For each row, a bound on the sum of the sizes of what a library adds up."""
    assert isinstance(program.combine, Sum)
    tables = (np.abs([rule.outcome for rule in rule_list.all_rules]).max() for rule_list in program.lists)
    sizes = np.full(answers.count, np.abs(program.combine.start).max() + sum(tables))
    for term in program.terms:
        sizes += np.abs(term.slopes).max() * (np.abs(answers.distances(term)) + abs(term.centre))
    return sizes[:, None]


def witness_columns(
    source: Ensemble | Mapping[RawColumn, NDArray[np.float64]],
    features: Sequence[Feature],
    raws: Sequence[RawColumn],
    count: int,
) -> dict[RawColumn, NDArray[Any]]:
    """A column for each feature, holding only values that the model accepts. The same model gives the same rows.

    Numbers lie at the cuts of an ensemble, or are drawn from those that are given.
    """
    random = np.random.default_rng(0)
    count = max(min(count, _MOST_CELLS // len(raws)), QUICK)
    if isinstance(source, Ensemble):
        numbers = _random_cuts(source, count, random)
        _follow_paths(source, numbers, random)
    else:
        numbers = np.array([random.permutation(np.resize(random.permutation(source[raw]), count)) for raw in raws])
    is_special = random.random(numbers.shape) < _SPECIAL_SHARE
    draws = random.integers(2**31, size=numbers.shape)
    columns = {}
    for position, (feature, raw) in enumerate(zip(features, raws, strict=True)):
        if raw.is_categorical:
            is_bool = raw.dtype.kind == "b" and raw.kind is Kind.BOOLEAN
            accepted = [True] * len(raw.levels) + [raw.takes_unseen, raw.takes_missing and not is_bool]
            cases = raw.cases()[accepted].take(draws[position] % sum(accepted))
            columns[raw] = cases.astype(np.bool_) if is_bool else cases
        else:
            special = _special_numbers(feature, raw)
            drawn = np.where(is_special[position], special[draws[position] % len(special)], numbers[position])
            values = _as_type(drawn, raw.dtype)
            columns[raw] = np.where(raw.accepts(values.astype(DOUBLE)), values, _harmless_value(raw))
    return columns


def _harmless_value(raw: RawColumn) -> NDArray[Any]:
    """One value that the model takes, as an array."""
    if raw.is_categorical:
        return raw.cases()[:1]
    numbers = _as_type(np.array([0.0, 1.0, 100.0, 1e4, 1e9, -1.0]), raw.dtype)
    return numbers[[raw.accepts(numbers.astype(DOUBLE)).argmax()]]


def _as_type(numbers: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "b":
        return numbers > 0.5
    if dtype.kind == "f":
        return numbers.clip(float(np.finfo(dtype).min), float(np.finfo(dtype).max)).astype(dtype)
    return np.nan_to_num(numbers).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _beside(thresholds: NDArray[np.float64], above: NDArray[np.bool_]) -> NDArray[np.float64]:
    return np.where(above, np.nextafter(thresholds, np.inf), thresholds)


def _has_usable_cut(ensemble: Ensemble) -> NDArray[np.bool_]:
    nodes = ensemble.nodes
    return np.asarray((nodes.left != LEAF) & (nodes.members == NUMERIC) & (np.abs(nodes.threshold) < _LARGEST))


def _random_cuts(ensemble: Ensemble, count: int, random: np.random.Generator) -> NDArray[np.float64]:
    """For each feature, values drawn from its thresholds and their neighbours; 0 if it has none."""
    nodes = ensemble.nodes
    splits = np.flatnonzero(_has_usable_cut(ensemble))
    cuts = np.append(nodes.threshold[splits[np.argsort(nodes.feature[splits], kind="stable")]], 0.0)
    sizes = np.bincount(nodes.feature[splits], minlength=len(ensemble.features))[:, None]
    drawn = np.cumsum(sizes, axis=0) - sizes + (random.random((len(sizes), count)) * sizes).astype(np.intp)
    return np.where(sizes > 0, _beside(cuts[drawn], random.random(drawn.shape) < 0.5), 0.0)


def _follow_paths(ensemble: Ensemble, numbers: NDArray[np.float64], random: np.random.Generator) -> None:
    """Lead each row down one tree, along the very edge of each split, so that deep nodes are tried too."""
    nodes = ensemble.nodes
    usable = _has_usable_cut(ensemble)
    rows = np.arange(numbers.shape[1])
    reached = np.resize(random.permutation(ensemble.roots), len(rows))
    while len(rows):
        goes_right = random.random(len(rows)) < 0.5
        on_cut = usable[reached]
        values = _beside(nodes.threshold[reached], goes_right)
        numbers[nodes.feature[reached][on_cut], rows[on_cut]] = values[on_cut]
        inner = nodes.left[reached] != LEAF
        rows = rows[inner]
        reached = np.where(goes_right, nodes.right[reached], nodes.left[reached])[inner]


def _special_numbers(feature: Feature, raw: RawColumn) -> NDArray[np.float64]:
    special = [0.0]
    for low, high in feature.missing_ranges:
        edges = [math.nextafter(low, -math.inf), low, high, math.nextafter(high, math.inf)]
        special += [edge for edge in edges if abs(edge) < _LARGEST]
    return np.array(special + [raw.blank] * (len(special) if raw.takes_missing else 0), np.float64)


@dataclass(frozen=True)
class Oracle:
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
        given = [columns[raw] if raw in columns else _series(_harmless_value(raw).repeat(count)) for raw in self.raws]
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
