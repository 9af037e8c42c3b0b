"""Calls compiled C on rows. It is run as a script, so that code that crashes takes only this process with it.

It reads a pickled list of calls from the file that it is given, and writes their answers back to it.
"""

import ctypes
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

TYPES: dict[str, Any] = {
    "const char *": ctypes.c_char_p,
    "const struct tm *": ctypes.c_char_p,
    "bool": ctypes.c_bool,
    "long": ctypes.c_long,
    "long long": ctypes.c_longlong,
    "double": ctypes.c_double,
}
_FEWEST_ROWS = 100  # a batch of fewer might be scored row by row, so a short one is repeated

Fields = Sequence[tuple[str, str]]
"""The name and the C type of each field. An array is given as its elements."""

Shape = tuple[int, int, int, int]
"""Of contributions: the stride between the rows to check, and the numbers of scores, columns and reasons."""


def structure(fields: Fields) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": [(name, TYPES[kind]) for name, kind in fields]})


def call(
    path: str, prefix: str, inputs: Fields, outputs: Fields, cells: list[tuple[Any, ...]], shape: Shape | None
) -> dict[str, list[Any]]:
    library = ctypes.CDLL(path)
    answer_type = structure(outputs)
    label_type = TYPES[outputs[0][1]]
    repeated = cells * (_FEWEST_ROWS // max(len(cells), 1) + 1)
    rows = (structure(inputs) * len(repeated))(*repeated)
    predictions = (label_type * len(rows))()
    answers = (answer_type * len(rows))()
    library[f"{prefix}_predict_batch"](rows, ctypes.c_size_t(len(rows)), predictions)
    library[f"{prefix}_explain_batch"](rows, ctypes.c_size_t(len(rows)), answers)
    predict = library[f"{prefix}_predict"]
    explain = library[f"{prefix}_explain"]
    predict.restype = label_type
    explain.restype = answer_type
    singly = [explain(ctypes.byref(row)) for row in rows[: len(cells)]]
    found = {name: [getattr(answer, name) for answer in singly] for name, _ in outputs}
    found |= {f"{name}/batch": [getattr(answer, name) for answer in answers[: len(cells)]] for name, _ in outputs}
    found["prediction/predict"] = [predict(ctypes.byref(row)) for row in rows[: len(cells)]]
    found["prediction/predict_batch"] = predictions[: len(cells)]
    if shape:
        found |= _contributions(library, prefix, rows[: len(cells) : shape[0]], *shape[1:])
    return {name: list(map(_decoded, values)) for name, values in found.items()}


def _contributions(
    library: Any, prefix: str, rows: list[Any], scores: int, columns: int, reasons: int
) -> dict[str, list[Any]]:
    """The first row goes through the function for one row, and the others through that for a batch."""
    fields = [("values", ctypes.c_double * (scores * columns)), ("reasons", ctypes.c_char_p * reasons)]
    found_type: Any = type("Structure", (ctypes.Structure,), {"_fields_": fields})
    found = (found_type * len(rows))()
    if rows:
        library[f"{prefix}_contribute_batch"]((type(rows[0]) * len(rows))(*rows), ctypes.c_size_t(len(rows)), found)
        contribute = library[f"{prefix}_contribute"]
        contribute.restype = found_type
        found[0] = contribute(ctypes.byref(rows[0]))
    names = [name for name in (ctypes.c_char_p * columns).in_dll(library, f"{prefix}_columns") if name is not None]
    return {
        "contributions.columns": names,
        "contributions.base": list((ctypes.c_double * scores).in_dll(library, f"{prefix}_base")),
        "contributions.values": [value for row in found for value in row.values] if names else [],
        "contributions.reasons": [reason for row in found for reason in row.reasons],
    }


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


if __name__ == "__main__":
    file = Path(sys.argv[1])
    try:
        file.write_bytes(pickle.dumps([call(*arguments) for arguments in pickle.loads(file.read_bytes())]))
    except (OSError, AttributeError) as error:  # the library does not load, or lacks a function
        sys.exit(str(error))
