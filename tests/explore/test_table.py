import csv
import io
import json
import xml.etree.ElementTree as ET

import pytest
from explore.explored import double

import tilemu

AWKWARD = ["<script>&</script>", "=1+1", "+a", "-a", "@a", " =a", "\t=a", 'a,"b"\nc', "\x1b[31m", "$^$"]


@pytest.fixture(scope="module")
def sweep():
    tiles = [512, 1024, 2048, 4096, 8192, 32768, 65536, 3000]
    return tilemu.explore(double, {"tile": tiles, "cores": [1, 2], "buffers": [1, 2]})


@pytest.fixture(scope="module")
def awkward():
    def launch(**point):
        if point["=<b>"] == "=1+1":
            raise ValueError("<i>no</i>")
        double(8192)

    launch.__name__ = "<img src=x>"
    return tilemu.explore(launch, {"=<b>": AWKWARD, "rank": [-1], "scale": [float("nan")], "pair": [(1, 2)]})


def test_the_exports_hold_every_row(sweep, tmp_path):
    records = [row.to_dict() for row in sweep]
    assert (
        list(records[0]) == "rank tile cores buffers task_us ub_bytes padding_waste bottleneck fault warnings".split()
    )
    assert sweep.to_json(tmp_path / "a.json") == (tmp_path / "a.json").read_text()
    assert json.loads(sweep.to_json()) == records
    assert sweep.to_csv(tmp_path / "a.csv") == (tmp_path / "a.csv").read_text()
    as_text = [{key: "" if value is None else str(value) for key, value in record.items()} for record in records]
    assert list(csv.DictReader(io.StringIO(sweep.to_csv()))) == as_text
    frame = sweep.to_pandas()
    assert frame.shape == (32, 10)
    assert frame["task_us"].min() == sweep.best.task_us
    assert frame["rank"].isna().sum() == frame["fault"].notna().sum() == 12


def test_the_display_has_the_fastest_rows_and_some_faults(sweep):
    caption, _, *rows, footer = str(sweep).splitlines()
    assert caption == "double on Ascend910B1, cold L2: 20 legal of 32 tilings"
    assert [row.split()[0] for row in rows] == [*map(str, range(1, 11)), "-", "-", "-"]
    assert f"{sweep.best.task_us:.2f}" in rows[0]
    assert "ub-overflow" in rows[-1]
    assert footer == "... and 19 more"
    assert len(sweep.table(None).splitlines()) == 34
    assert sweep._repr_html_().count("<tr>") == 14


def test_selections_keep_their_ranks(sweep):
    single = sweep.where(buffers=1, cores=1)
    assert len(single) == 8
    assert single.best is next(row for row in sweep if (row["buffers"], row["cores"]) == (1, 1))
    assert [row.rank for row in sweep[2:4]] == [3, 4]
    assert list(sweep[:0].to_pandas().columns) == sweep.columns
    with pytest.raises(ValueError, match="no parameter 'tiles'"):
        sweep.where(tiles=1)


def test_html_holds_users_text_as_text(awkward):
    page = ET.fromstring(f"<div>{awkward._repr_html_()}</div>")
    assert {node.tag for node in page.iter()} == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    for text in ("<img src=x>", "=<b>", "<script>&</script>", "<i>no</i>"):
        assert text in "".join(page.itertext())


def test_csv_holds_no_formula(awkward):
    rows = list(csv.reader(io.StringIO(awkward.to_csv())))
    assert len(rows) == 1 + len(AWKWARD)
    assert {cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))} == {"-1"}
    assert rows[0][:3] == ["rank", "'=<b>", "point.rank"]


def test_json_is_strict_and_exact(awkward):
    records = json.loads(awkward.to_json(), parse_constant=pytest.fail)
    assert sorted(record["=<b>"] for record in records) == sorted(AWKWARD)
    assert (records[0]["rank"], records[0]["point.rank"], records[0]["pair"]) == (1, -1, [1, 2])


def test_the_terminal_gets_no_control_characters(awkward):
    lines = str(awkward).split("\n")
    assert len(lines) == 2 + len(AWKWARD)
    assert all(line.isprintable() for line in lines)
