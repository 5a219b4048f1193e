"""`tilemu tiling`: the tiling and scratch sizes of one softmax call."""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tilemu.cli import parsing
from tilemu.emulator.chips import BLOCK, DEFAULT_SOC, find_chip

if TYPE_CHECKING:
    from tilemu.tiling import SoftMaxTiling

# The flags that each API's host tiling takes.
_FLAGS = {
    "softmax": (),
    "log_softmax": (),
    "softmax_grad": ("front",),
    "softmax_flash_v2": ("stat_dtype", "update", "basic_block", "output_brc"),
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("api", type=_api, choices=_FLAGS, help="the API to tile")
    add("shape", type=parsing.shape, help="such as 128x1000; the last axis is the row, padded as needed")
    add("--dtype", type=parsing.dtype, default="half", help="half (default) or float")
    add("--layout", type=parsing.layout, default="ND", help="ND (default) or NZ")
    add("--tmp", type=parsing.byte_size, help="scratch, such as 32KiB (default: up to a quarter of the UB)")
    add("--soc", type=parsing.soc, default=DEFAULT_SOC, help="default: %(default)s")
    add("--kernel", action="store_true", help="use the kernel's rule, not the host's; NZ always does")
    add("--front", action="store_true", help="softmax_grad: the row sums only")
    add("--stat-dtype", type=parsing.dtype, help="softmax_flash_v2: the type of sum and max")
    add("--update", action="store_true", help="softmax_flash_v2: merge with an earlier sum and max")
    add("--basic-block", action="store_true", help="softmax_flash_v2: tile for the basic-block routine")
    add("--output-brc", action="store_true", help="softmax_flash_v2: sum and max are [m, 1]")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--code", choices=["cpp", "pyasc"], help="print only an initialiser for a kernel")


def _api(text: str) -> str:
    from tilemu.tiling.sizes import api_name  # loads NumPy, which --help should not wait for

    return api_name(text, _FLAGS)


def main(args: Namespace) -> int:
    from tilemu import tiling
    from tilemu.tiling.sizes import element_bytes

    flags, chip, itemsize = _flags(args), find_chip(args.soc), element_bytes(args.dtype)
    m, k = math.prod(args.shape[:-1]), args.shape[-1]
    grid = (tiling.FRACTAL, tiling.FRACTAL) if args.layout == "NZ" else (1, BLOCK // itemsize)
    padded = tiling.round_up(m, grid[0]), tiling.round_up(k, grid[1])
    least, most = tiling.tmp_size(args.api, padded, args.dtype, chip, **flags)
    tmp = max(least, min(most, chip.ub_bytes // 4)) if args.tmp is None else args.tmp
    result = _tiling(args, padded, m, tmp, flags)
    notes = list(_notes(args, (m, k), padded, math.prod(padded) * itemsize, tmp, least))
    if args.code == "cpp":
        print(result.to_cpp(type_name="LogSoftMaxTiling" if args.api == "log_softmax" else "SoftMaxTiling"))
    elif args.code == "pyasc":
        print(result.to_pyasc())
    elif args.json:
        call = {name: getattr(args, name) for name in ("api", "soc", "dtype", "layout", "shape")}
        sizes = {"padded_shape": padded, "tmp_bytes": tmp, "min_tmp": least, "max_tmp": most}
        answer = {"tiling": asdict(result), "explanation": result.explain().splitlines(), "notes": notes}
        print(json.dumps(call | flags | sizes | answer, indent=2))
    else:
        print(f"{args.api} of {m} x {k} {args.dtype} in {args.layout} on {chip.name}")
        print(f"Scratch: {tmp} bytes (the vendor's minimum is {least}, its maximum {most}).")
        print(*notes, "", result, "", result.explain(), sep="\n")
    return 0


def _flags(args: Namespace) -> dict[str, Any]:
    for api, names in _FLAGS.items():
        for name in names:
            if api != args.api and getattr(args, name):
                raise ValueError(f"--{name.replace('_', '-')} belongs to {api}, not to {args.api}")
    return {name: getattr(args, name) for name in _FLAGS[args.api]}


def _tiling(args: Namespace, shape: tuple[int, int], rows: int, tmp: int, flags: dict[str, Any]) -> "SoftMaxTiling":
    from tilemu import tiling

    if args.layout == "ND" and not args.kernel:
        host: SoftMaxTiling = getattr(tiling, f"{args.api}_tiling")(shape, args.dtype, tmp, **flags)
        return host
    if args.api == "softmax_grad":
        return tiling.kernel_softmax_grad_tiling(shape, args.dtype, tmp, args.layout, **flags)
    if args.api == "softmax_flash_v2":
        return tiling.kernel_softmax_flash_v2_tiling(shape, args.dtype, tmp, args.layout, **flags)
    return tiling.kernel_softmax_tiling(shape, args.dtype, tmp, args.layout, ori_m=rows)


def _notes(
    args: Namespace, given: tuple[int, int], padded: tuple[int, int], src_bytes: int, tmp: int, least: int
) -> Iterator[str]:
    chip = find_chip(args.soc)
    if padded == given:
        yield "No padding was needed."
    else:
        reason = "NZ is made of 16 x 16 fractals" if args.layout == "NZ" else "a row fills 32-byte blocks"
        yield f"Padded {given[0]} x {given[1]} to {padded[0]} x {padded[1]}: {reason}."
    if not chip.softmax_in_chunks and tmp < least:
        yield f"{chip.name} takes all rows at once, whatever the tiling: give at least {least} bytes."
    if src_bytes + tmp > chip.ub_bytes:
        yield (
            f"src and scratch take {src_bytes + tmp} bytes and the UB has {chip.ub_bytes}: "
            "a kernel must pass fewer rows to each call."
        )
