"""Every row of the tables that the vendor's own tiling functions produced."""

import csv
from dataclasses import asdict
from pathlib import Path

import pytest

from tilemu import tiling

DTYPES = {2: "half", 4: "float"}
SOCS = {2002: "Ascend310P", 2201: "Ascend910B1", 3510: "Ascend950"}


def table(name):
    with (Path(__file__).parents[2] / "data" / "tiling" / name).open() as file:
        rows = [{key: int(v) if v.isdigit() else v for key, v in row.items()} for row in csv.DictReader(file)]
    assert rows
    return rows


def check(row, function, *args, **kwargs):
    if row["outcome"] != "ok":
        with pytest.raises(tiling.TilingError, match=r"\. Give "):
            function(*args, **kwargs)
        return None
    result = function(*args, **kwargs)
    fields = asdict(result)
    assert fields == {name: row[name] for name in fields}, row
    return result


def test_host():
    for row in table("host.csv"):
        shape, dtype = (row["m"], row["k"]), DTYPES[row["type_size1"]]
        flags = {"soc": SOCS[row["arch"]]}
        if row["api"] == "softmax_grad":
            flags["front"] = row["is_front"]
        if row["api"] == "softmax_flash_v2":
            flags |= {
                "stat_dtype": DTYPES[row["type_size2"]],
                "update": row["is_update"],
                "basic_block": row["is_basic_block"],
                "output_brc": row["is_flash_output_brc"],
            }
        assert tiling.tmp_size(row["api"], shape, dtype, **flags) == (row["min_tmp"], row["max_tmp"]), row
        result = check(row, getattr(tiling, f"{row['api']}_tiling"), shape, dtype, row["tmp_bytes"], **flags)
        if result and row["is_basic_block_in_softmax"] != "":
            assert tiling.is_basic_block_in_softmax(result, dtype) == row["is_basic_block_in_softmax"], row


def test_kernel():
    for row in table("kernel.csv"):
        check(
            row,
            tiling.kernel_softmax_tiling,
            (row["m"], row["k"]),
            DTYPES[row["type_size1"]],
            4 * row["work_elems"],
            layout="NZ" if row["is_nz"] else "ND",
            ori_m=row["ori_m"],
            stat_dtype=DTYPES[row["type_size2"]],
            basic_block=row["is_basic_block"],
        )


def test_math_scratch():
    for row in table("math_tmp.csv"):
        dtype, soc = DTYPES[row["type_size"]], SOCS[row["arch"]]
        sizes = tiling.tmp_size(row["api"], (row["count"],), dtype, soc, reuse_source=row["is_reuse_source"])
        assert sizes == (row["min_tmp"], row["max_tmp"]), row
