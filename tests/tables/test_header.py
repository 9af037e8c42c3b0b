"""A row of data is never taken for the header."""

import pytest
from openpyxl import Workbook

from rulec import RulecError, RulecWarning
from tests.tables.support import read_columns

BODIES = {
    "numbers": ("age,status", "31,paid\n45,default\n52,paid\n28,default\n"),
    "text": ("housing,status", "own,paid\nrent,default\nown,paid\nrent,default\nown,paid\n"),
    "a rare class": ("age,status", "31,paid\n45,paid\n52,paid\n28,default\n"),
    "ids and a rare class": ("id,status", "c1,default\nc2,paid\nc3,paid\nc4,paid\n"),
}


@pytest.mark.parametrize(("header", "body"), BODIES.values(), ids=BODIES)
def test_a_target_that_matches_a_cell(saved, header, body):
    with pytest.raises(RulecError, match="has no column 'default'; its columns are"):
        read_columns(saved(f"{header}\n{body}"), "default")


@pytest.mark.parametrize("body", [BODIES["numbers"][1], BODIES["text"][1]])
@pytest.mark.parametrize("target", ["paid", "default", "status"])
def test_a_file_with_no_header_says_so(saved, body, target):
    with pytest.raises(RulecError, match=r"seems to have no header.*--no-header"):
        read_columns(saved(body), target)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("age,default\n31,paid\n45,default\n52,default\n", "default"),
        ("0,1,2\n0,1,0\n1,1,1\n", "2"),
        ("2019,2020,2021\n5,6,7\n8,9,10\n", "2021"),
        ("400,410.5,kind\n5,6,a\n8,9,a\n", "kind"),
        ("a,kind\n1,p\na,kind\n2,q\n", "kind"),
    ],
)
def test_names_that_resemble_data(saved, text, target):
    names = text.split("\n")[0].split(",")
    assert list(read_columns(saved(text), target, ignore=names[:1])) == names[1:]


def test_the_flags_settle_it(cli, saved, tmp_path):
    path = saved("\ufeff7;\n8;1,5\n")
    assert read_columns(path, header=False) == {"x0": [7, 8], "x1": [None, 1.5]}
    assert read_columns(saved("7,3\n8,1\n"), header=True) == {"7": [8], "3": [1]}
    book = Workbook()
    book.active.append([7, "a"])
    book.save(tmp_path / "book.xlsx")
    assert read_columns(tmp_path / "book.xlsx", header=False) == {"x0": [7], "x1": ["a"]}
    finished = cli("learn", saved(BODIES["numbers"][1] * 9), "--no-header", "--target", "x1", "--method", "tree")
    assert "feature x0 number" in finished.out
    assert "Read 36 rows" in finished.err


@pytest.mark.parametrize("text", ["x,y,\n1,a,\n2,b,see me\n", "x,,y,,\n1,7,a,8,9\n2,7,b,8,9\n"])
def test_columns_with_no_name_may_be_last_and_many(saved, text):
    with pytest.warns(RulecWarning, match="has no name, and is left out"):
        assert read_columns(saved(text), "y") == {"x": [1, 2], "y": ["a", "b"]}


def test_a_repeated_header_is_named(saved):
    with pytest.raises(RulecError, match="row 14: the header is repeated"):
        read_columns(saved(("x,y\n" + "".join(f"{x},a\n" for x in range(12))) * 2))
