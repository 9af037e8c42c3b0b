import pytest

import rulec
from tests.report.support import Page


@pytest.fixture
def report(tmp_path):
    def write(program, *data, **options):
        program = rulec.parse(program) if isinstance(program, str) else program
        rulec.write_report(program, tmp_path / "report.html", *data, **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write
