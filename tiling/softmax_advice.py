"""What to tell someone who is about to paste a tiling into a call of the vendor's softmax library."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tilemu.emulator.chips import BLOCK, round_up
from tilemu.tiling import softmax_defects
from tilemu.tiling.costs import LANES
from tilemu.tiling.layout import FRACTAL
from tilemu.tiling.record import SoftMaxTiling, counted
from tilemu.tiling.sizes import TilingError
from tilemu.tiling.softmax_call import SoftmaxCall

# How to get each API's result from the pieces of a row.
JOINING_PIECES = {
    "softmax": "Walk them with softmax_flash_v2 for the row's max and sum, then again with simple_softmax.",
    "log_softmax": "Walk them with softmax_flash_v2 for the row's max and sum, then again for x - max - ln(sum).",
    "softmax_flash_v2": "Set is_update from the second piece on.",
    "softmax_grad": "Add up softmax_grad_front of each for the row's sum s, then walk them again for (grad - s) * src.",
}


class Problem(NamedTuple):
    """A fault that a kernel would get for the call."""

    kind: str
    summary: str
    cure: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.summary}. {self.cure}"


def notes(call: SoftmaxCall, tmp_bytes: int, buffers: int = 1) -> list[str]:
    """All there is to say about the call, if src and dst have `buffers` buffers each."""
    problems = (*_memory_problems(call, tmp_bytes, buffers), *defects(call, tmp_bytes))
    return [*_rule_followed(call, tmp_bytes), *_refusal(call), *map(str, problems)]


def defects(call: SoftmaxCall, tmp_bytes: int) -> list[Problem]:
    """The call's `vendor-defect` warnings. As in a kernel, there are none if the scratch is too small to run it."""
    if tmp_bytes < call.least_scratch():
        return []
    found = [*softmax_defects.find(call, call.walked_tiling(tmp_bytes), tmp_bytes), *softmax_defects.in_padding(call)]
    return [Problem("vendor-defect", f"on {call.chip.name} the real library {what}", cure) for what, cure in found]


def free_ub(call: SoftmaxCall, buffers: int = 1) -> int:
    """The bytes that the call's tensors leave for scratch; negative if they do not fit."""
    matrix = call.m * call.k * call.dtype.itemsize
    per_row = round_up(call.m * (call.stat_dtype.itemsize if call.narrow else BLOCK))
    if call.api == "softmax_grad":
        tensors = buffers * (2 * matrix + (per_row if call.front else matrix))
    else:
        tensors = buffers * 2 * matrix + (3 if call.update else 2) * per_row
    return call.chip.ub_bytes - tensors


def overlong_row(call: SoftmaxCall, buffers: int = 1) -> Problem | None:
    """The problem, if not even the fewest rows that a call can have fit the UB."""
    smallest = _resized(call, FRACTAL if call.nz else 1, call.k)
    if (missing := _missing_bytes(smallest, buffers)) <= 0:
        return None
    if call.api in ("softmax", "log_softmax"):
        smallest = replace(smallest, api="softmax_flash_v2", update=True)

    def is_too_long(k: int) -> bool:
        piece = _resized(smallest, smallest.m, k)
        return _missing_bytes(piece, buffers) > 0 or softmax_defects.drops_columns(piece)

    in_nd = " In ND a whole row fits." * (call.nz and not overlong_row(replace(call, nz=False), buffers))
    longest = _largest(LANES, call.k, is_too_long)
    return Problem(
        "ub-overflow",
        f"even {counted(smallest.m, 'row')} of {call.ori_k}, with dst and the least scratch, would take "
        f"{call.chip.ub_bytes + missing} bytes, and the UB has {call.chip.ub_bytes}",
        f"Split the row into pieces of at most {longest}. {JOINING_PIECES[call.api]}{in_nd}",
    )


def _rule_followed(call: SoftmaxCall, tmp_bytes: int) -> Iterator[str]:
    if not call.chip.softmax_in_chunks:
        yield f"{call.chip.name} takes all rows at once, whatever the struct's chunks."
    elif not call.trusts_tiling:
        try:
            walked = call.library_tiling(tmp_bytes)
        except TilingError:
            return  # a problem says why
        rule = "ND rule for basic blocks, even in NZ" if call.api == "log_softmax" and call.nz else "own rule"
        yield f"The library does not use the struct. With {tmp_bytes} bytes it follows its {rule}: {walked.summary}."


def _refusal(call: SoftmaxCall) -> Iterator[str]:
    try:
        call.check_options()
    except ValueError as error:
        yield f"The call cannot run: {error}"


def _memory_problems(call: SoftmaxCall, tmp_bytes: int, buffers: int) -> Iterator[Problem]:
    free, ub_bytes = free_ub(call, buffers), call.chip.ub_bytes
    scratch, least = tmp_bytes, call.least_scratch()
    if scratch < least and call.falls_back_on_free_ub:
        scratch += least
    elif scratch < least:
        yield Problem("tmp-too-small", f"the scratch has {tmp_bytes} bytes", f"Give at least {least} bytes.")
        scratch = least
    if scratch <= free:
        return
    if too_long := overlong_row(call, buffers):
        yield too_long
        return
    if (missing := _missing_bytes(call, buffers)) <= 0:
        cure = f"Give from {free + missing} to {free} bytes of scratch."
    else:
        rows = _largest(FRACTAL if call.nz else 1, call.m, lambda m: _missing_bytes(_resized(call, m), buffers) > 0)
        cure = (
            f"Pass fewer rows to each call: {rows} fit, with {free_ub(_resized(call, rows), buffers)} bytes of scratch."
        )
    tensors = "grad, src, dst" if call.api == "softmax_grad" else "src, dst, the row statistics"
    needed = ub_bytes - free + scratch
    yield Problem("ub-overflow", f"{tensors} and scratch take {needed} bytes, and the UB has {ub_bytes}", cure)


def _resized(call: SoftmaxCall, m: int, k: int | None = None) -> SoftmaxCall:
    return replace(call, m=m, ori_m=m, k=k or call.k, ori_k=k or call.ori_k, given=SoftMaxTiling())


def _missing_bytes(call: SoftmaxCall, buffers: int) -> int:
    """How far the call is from fitting, with the least scratch that both the host's and the kernel's rule accept."""
    return max(call.least_scratch(), call.documented_scratch()) - free_ub(call, buffers)


def _largest(unit: int, most: int, is_too_large: Callable[[int], bool]) -> int:
    return unit * bisect_left(range(unit, most + 1, unit), True, key=is_too_large)
