"""Files as people save them mean the same numbers as a clean one, or say why not."""

import io

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from gaussianize import DataWarning, InputError, load_table
from gaussianize.io.tables.options import ReadOptions
from gaussianize.io.tables.read import read_table

pytestmark = pytest.mark.filterwarnings("ignore::gaussianize.DataWarning")
CLEAN = "town,prix é,size\nAa,1234.5,7\nBb,-20.25,\nCc,0.5,1200000\n"
EXPECTED = {"prix é": [1234.5, -20.25, 0.5], "size": [7, np.nan, 1_200_000]}
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'town,prix é,size\nAa,"1234,5",7\nBb,"-20,25",\nCc,"0,5",1200000\n',
    "thousands": 'town,prix é,size\nAa,"1,234.50",7\nBb,-20.25,\nCc,0.5,"1,200,000"\n',
    "german": "town;prix é;size\nAa;1.234,50 €;7\nBb;-20,25 €;k.A.\nCc;0,50 €;1.200.000\n",
    "french": "town;prix é;size\nAa;1\u202f234,5;7\nBb;\u221220,25;\nCc;0,5;1\xa0200\xa0000\n",
    "accounting": 'town,prix é,size\nAa,"$1,234.50",7\nBb,($20.25),-\nCc,$0.50,1.2E+06\n',
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "totals": CLEAN + "Total,1214.75,1200007\n",
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    **{
        word: CLEAN.replace(",\n", f",{word}\n") for word in ("NA", "n/a", "#N/A", "NULL", "?", ".")
    },
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.fixture
def numbers_in(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(path, ReadOptions(**options))
        return table.numbers(table.numeric_names).to_dict("list")

    return read


@pytest.mark.parametrize("form", SAVED)
def test_text_files(numbers_in, form):
    np.testing.assert_equal(numbers_in(SAVED[form]), EXPECTED)


def test_parquet(numbers_in):
    np.testing.assert_equal(numbers_in(pd.read_csv(io.StringIO(CLEAN)).to_parquet()), EXPECTED)


def test_a_workbook_with_a_title_numbers_as_text_and_a_second_sheet(numbers_in):
    workbook, saved = Workbook(), io.BytesIO()
    rows = [
        ["Sales"],
        [],
        ["town", *EXPECTED],
        ["Aa", 1234.5, 7],
        ["Bb", "-20.25", "n/a"],
        ["Cc", 0.5, 1.2e6],
    ]
    for row in rows:
        workbook.active.append(row)
    other = workbook.create_sheet("other")
    for row in [["x"], [3]]:
        other.append(row)
    workbook.save(saved)
    with pytest.warns(DataWarning, match="`sheet` picks from: Sheet, other"):
        np.testing.assert_equal(numbers_in(saved.getvalue()), EXPECTED)
    assert numbers_in(saved.getvalue(), sheet="other") == {"x": [3]}


@pytest.mark.parametrize(
    ("content", "message", "options", "settled"),
    [
        (
            "a;b\nx;1.234\ny;2.500\n",
            r"'b' has '1.234' in row 2.*`decimal`",
            {"decimal": ","},
            [1234, 2500],
        ),
        (
            "a\tb\nx\t1,234\ny\t2,500\n",
            r"'b' has '1,234' in row 2.*`decimal`",
            {"decimal": ","},
            [1.234, 2.5],
        ),
        (
            "b\n1\n2\nlost\n4\n",
            r"'b'.*'lost' in row 4.*`missing`",
            {"missing": "lost"},
            [1, 2, np.nan, 4],
        ),
        (
            "a,b\nkg,cm\n1,2\n3,4\n5,6\n",
            r"'a'.*'kg' in row 2.*`skip_rows` 2",
            {"skip_rows": "2"},
            [2, 4, 6],
        ),
        ("1,2\n3,4\n", "row 1 looks like data.*`header_row` 0", {"header_row": 0}, [2, 4]),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 fields", {"skip_rows": "3"}, [2, 7]),
        ("b\n1\ninf\n3\n", "'inf' in row 3", {"missing": "inf"}, [1, np.nan, 3]),
    ],
)
def test_an_ambiguity_names_the_place_and_the_option_that_settles_it(
    numbers_in, content, message, options, settled
):
    with pytest.raises(InputError, match=message):
        numbers_in(content)
    np.testing.assert_equal(list(numbers_in(content, **options).values())[-1], settled)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows of data"),
        ("a;b\nx;1.5\ny;2,5\n", "mixes decimal marks"),
        ("a,b\nx,12%\ny,0.12\n", "mixes units"),
        ("a,b\nx,$5\ny,€5\n", "mixes units"),
        ('a,b,c\n0,1,"2\n3,4,5\n', "stray quotation mark"),
        (b"PK\x03\x04 cut short", "as a workbook"),
        (b"PAR1\x15 cut short", "as Parquet"),
    ],
)
def test_what_cannot_be_read_is_refused(numbers_in, content, message):
    with pytest.raises(InputError, match=message):
        numbers_in(content)


@pytest.mark.parametrize("lines", [True, False])
def test_json_is_refused_with_a_way_to_convert_it(numbers_in, lines):
    content = pd.DataFrame({"x": [1, 2], "y": ["a, b", "c"]}).to_json(orient="records", lines=lines)
    with pytest.raises(InputError, match=r"FILE, lines=True\)" if lines else r"JSON, .*\(FILE\)"):
        numbers_in(content)


def test_every_digit_is_read(numbers_in):
    values = np.random.default_rng(0).lognormal(0, 30, 500).tolist()
    assert numbers_in("x\n" + "\n".join(map(repr, values))) == {"x": values}


@pytest.mark.parametrize("above", ["", "# Notes\n", "# Notes, of May\n#\n\n"])
@pytest.mark.parametrize("first", ["note", "#note"])
def test_comments_above_a_table_of_words(tmp_path, above, first):
    (path := tmp_path / "t.csv").write_text(f'{above}{first},town\n"cold, wet",Aa\n#dry,Bb\n')
    assert read_table(path).cells.to_dict("list") == {
        first: ["cold, wet", "#dry"],
        "town": ["Aa", "Bb"],
    }


def test_utf_8_with_a_stray_control_character_is_utf_8(tmp_path):
    texts = ["see you at the station after work, and bring the tickets, it\x92s late"] * 2
    pd.DataFrame({"message": texts, "size": 1}).to_csv(tmp_path / "sms.csv", index=False)
    assert load_table(tmp_path / "sms.csv")["message"].tolist() == texts
