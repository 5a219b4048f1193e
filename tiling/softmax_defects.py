"""Calls that the vendor's softmax library is known to miscompute, as read from asc-devkit 82b89a1."""

from collections.abc import Iterator

from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.record import SoftMaxTiling
from tilemu.tiling.sizes import TilingError
from tilemu.tiling.softmax_call import SoftmaxCall

_LONGEST_ROW = 512 + 64 * 256 - 1  # the first 512 apart, then 64 a repeat


def find(call: SoftmaxCall, tiling: SoftMaxTiling, tmp_bytes: int) -> Iterator[tuple[str, str]]:
    """What the real library would do wrong, and how to avoid it. `tiling` is the one that tilemu walks."""
    if call.nz and call.api == "softmax" and call.trusts_tiling and call.ori_m < call.m and call.k > FRACTAL:
        yield (
            f"takes the tiling's {call.ori_m} rows for the height of an NZ column block, which is {call.m}",
            "Make the tiling for the padded shape, or pass SoftmaxTiling().",
        )
    if not call.chip.softmax_in_chunks:
        yield from _all_rows_at_once(call, tmp_bytes)
        return
    if call.trusts_tiling and (used := call.chunk_scratch(tiling.split_m)) > tmp_bytes:
        yield (
            f"trusts the tiling's {tiling.split_m} rows a chunk, and writes {used} bytes of scratch "
            f"where there are {tmp_bytes}",
            "Make the tiling for this scratch and layout, or pass SoftmaxTiling().",
        )
    if call.nz:
        yield from _nz(call, tmp_bytes)
    elif call.takes_basic_path:
        yield from _basic_block(call, tiling)
    elif drops_columns(call):
        yield (
            f"leaves columns out of max and sum in rows longer than {_LONGEST_ROW}",
            "Split the row, and walk its pieces with softmax_flash_v2.",
        )


def in_padding(call: SoftmaxCall) -> Iterator[tuple[str, str]]:
    """The one defect that depends on the data: padding with zeros does no harm."""
    if call.api == "softmax_grad" and call.nz and call.chip.softmax_in_chunks and call.ori_k < call.k:
        yield (
            f"adds the NZ padding after column {call.ori_k} to its sums",
            "Fill the padding of grad and src with zeros.",
        )


def drops_columns(call: SoftmaxCall) -> bool:
    """The same repeat count also drops rows from a chunk of over 255, but no such chunk fits the UB."""
    reduces_in_nd = not call.nz and call.api not in ("simple_softmax", "softmax_grad")
    return reduces_in_nd and call.chip.softmax_repeat_limit and call.ori_k > _LONGEST_ROW


def _all_rows_at_once(call: SoftmaxCall, tmp_bytes: int) -> Iterator[tuple[str, str]]:
    if call.nz and call.api in ("softmax", "log_softmax") and call.ori_m > call.m // 8 * 8:
        yield f"writes NZ sum and max for only {call.m // 8 * 8} of {call.ori_m} rows", "Pad the rows to 16."
    if not call.trusts_tiling:
        try:
            call.library_tiling(tmp_bytes)
        except TilingError:
            yield (
                f"works out a tiling that it does not need, and asserts because {tmp_bytes} bytes hold no chunk",
                "Pass a tiling made for this shape, or more scratch.",
            )


def _nz(call: SoftmaxCall, tmp_bytes: int) -> Iterator[tuple[str, str]]:
    if call.k - call.ori_k >= FRACTAL and call.api not in ("simple_softmax", "softmax_grad"):
        yield (
            f"masks only within the last NZ column block, so some of the {call.k - call.ori_k} padding "
            "columns enter max and sum",
            f"Pad the row only to the next multiple of {FRACTAL}.",
        )
    if call.api != "log_softmax":
        return
    if not call.half:
        yield "computes no softmax for float in NZ: it takes log10 of what dst held", "Use ND, or half data."
        return
    try:
        real = call.library_tiling(tmp_bytes)
    except TilingError as error:
        yield "tiles NZ by its ND rule, which finds no chunk here", f"By that rule, {error}"
    else:
        if real.tail_m:
            yield (
                f"walks chunks of {real.split_m} rows, and gets the tail of {real.tail_m} wrong",
                "Use ND, or choose the rows and the scratch so that there is no tail.",
            )


def _basic_block(call: SoftmaxCall, tiling: SoftMaxTiling) -> Iterator[tuple[str, str]]:
    cure = "Turn the basic-block flag off."
    if call.ori_k < call.k and call.api != "simple_softmax":
        yield f"reduces all {call.k} columns of a basic block, not the original {call.ori_k}", cure
    if tiling.range_m * tiling.split_m < call.ori_m and call.api != "softmax_grad" and not call.narrow:
        yield f"skips the tail of {tiling.tail_m} rows after its basic blocks of {tiling.split_m}", cure
