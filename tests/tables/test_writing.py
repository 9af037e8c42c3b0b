from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook

from rulec import RulecError
from rulec.tables.files import stream_declared
from rulec.tables.reading import Reading
from rulec.tables.writing import Repeated, write_table


def test_parquet_has_the_types_and_order_of_its_batches(tmp_path):
    def batch(codes, note):
        codes = np.array(codes, np.intp)
        by_rule = {'a "label"': ["1", "b"], "flag": [True, False], "points": [2**60 + 1, None], "share": [0.1, 1.0]}
        columns = {name: Repeated(np.array(values, object), codes) for name, values in by_rule.items()}
        return columns | {"note": np.array([note] * len(codes), object)}

    write_table([batch([], None), batch([1], None), batch([0], "")], path := tmp_path / "out[1].parquet")
    assert [list(row.values()) for row in pq.read_table(path).to_pylist()] == [
        ["b", False, None, 1.0, None],
        ["1", True, 2**60 + 1, 0.1, ""],
    ]
    assert pq.read_schema(path).names[0] == 'a "label"'


def test_a_copied_column_keeps_its_type_and_digits(tmp_path):
    table = pa.table(
        {"id": [2**60 + 1, None], "day": [date(2024, 1, 31), None], "fee": [Decimal("1.10"), None], "zip": ["01", None]}
    )
    pq.write_table(table, source := tmp_path / "in.parquet")
    for name in ("out.parquet", "out.csv"):
        batches = stream_declared(source, [], Reading(), copy=table.column_names)
        write_table((batch.copied for batch in batches), tmp_path / name)
    assert pq.read_table(tmp_path / "out.parquet").equals(table)
    assert (tmp_path / "out.csv").read_text() == f"id,day,fee,zip\n{2**60 + 1},2024-01-31,1.10,01\n,,,\n"


def test_a_sheet_keeps_every_digit(tmp_path):
    write_table([{"id": np.array([10**15 + 1]), "x": np.array([0.1 + 0.2])}], path := tmp_path / "out.xlsx")
    assert [cell.value for cell in load_workbook(path).active[2]] == ["1000000000000001", 0.30000000000000004]


def test_a_sheet_has_no_more_columns_than_excel_opens(tmp_path):
    with pytest.raises(RulecError, match="16,384 columns"):
        write_table([dict.fromkeys(map(str, range(16_385)), np.ones(1))], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
