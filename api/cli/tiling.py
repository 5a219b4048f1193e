"""`tilemu tiling`: the tiling and scratch sizes of one softmax call."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from tilemu.cli import parsing
from tilemu.emulator.chips import BLOCK, DEFAULT_SOC, find_chip, round_up

if TYPE_CHECKING:
    from tilemu.tiling import SoftMaxTiling
    from tilemu.tiling.softmax_call import SoftmaxCall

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
    add("--tmp", type=parsing.byte_size, help="scratch, such as 32KiB (default: what fits, up to a quarter of the UB)")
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
    from tilemu.tiling import softmax_advice

    flags, call = _flags(args), _call(args)
    padded, chip = (call.m, call.k), call.chip
    least, most = tiling.tmp_size(args.api, padded, args.dtype, chip, **flags)
    tmp = _default_scratch(call, least, most) if args.tmp is None else args.tmp
    try:
        struct = _struct(call, tmp, args.kernel or call.nz, flags)
    except tiling.TilingError:
        if problem := softmax_advice.overlong_row(call):  # then more scratch, the usual cure, is none
            raise tiling.TilingError(f"{problem.summary}. {problem.cure}") from None
        raise
    struct = struct.for_log_softmax() if args.api == "log_softmax" else struct
    result = struct.with_notes(*softmax_advice.notes(replace(call, given=struct), tmp))
    if args.code:
        print(result.to_cpp() if args.code == "cpp" else result.to_pyasc())
    elif args.json:
        asked = {name: getattr(args, name) for name in ("api", "soc", "dtype", "layout", "shape")}
        sizes = {"padded_shape": padded, "tmp_bytes": tmp, "min_tmp": least, "max_tmp": most}
        notes = [_padding(call), *result.notes]
        answer = {"tiling": asdict(result), "explanation": result.explain().splitlines(), "notes": notes}
        print(json.dumps(asked | flags | sizes | answer, indent=2))
    else:
        print(f"{args.api} of {call.ori_m} x {call.ori_k} {args.dtype} in {args.layout} on {chip.name}")
        print(f"Scratch: {tmp} bytes (the vendor's minimum is {least}, its maximum {most}).")
        print(_padding(call), "", result, "", result.explain(), sep="\n")
    return 0


def _flags(args: Namespace) -> dict[str, Any]:
    for api, names in _FLAGS.items():
        for name in names:
            if api != args.api and getattr(args, name):
                raise ValueError(f"--{name.replace('_', '-')} belongs to {api}, not to {args.api}")
    return {name: getattr(args, name) for name in _FLAGS[args.api]}


def _call(args: Namespace) -> "SoftmaxCall":
    """The call that a kernel would make on the padded shape, so far without a struct."""
    from tilemu.emulator.dtypes import as_dtype
    from tilemu.tiling import FRACTAL, SoftMaxTiling
    from tilemu.tiling.sizes import element_bytes
    from tilemu.tiling.softmax_call import SoftmaxCall

    m, k, nz = math.prod(args.shape[:-1]), args.shape[-1], args.layout == "NZ"
    per_block = BLOCK // element_bytes(args.dtype)
    return SoftmaxCall(
        api=args.api,
        chip=find_chip(args.soc),
        m=round_up(m, FRACTAL) if nz else m,
        k=round_up(k, FRACTAL if nz else per_block),
        ori_m=m,
        ori_k=k,
        dtype=as_dtype(args.dtype),
        stat_dtype=as_dtype(args.stat_dtype or args.dtype),
        given=SoftMaxTiling(),
        nz=nz,
        basic_block=args.basic_block,
        update=args.update,
        narrow=args.output_brc and not nz,
        front=args.front,
    )


def _default_scratch(call: "SoftmaxCall", least: int, most: int) -> int:
    from tilemu.tiling.softmax_advice import free_ub

    least, useful = max(least, call.least_scratch()), min(most, call.chip.ub_bytes // 4)
    return max(least, min(useful, free) if (free := free_ub(call)) >= least else useful)


def _struct(call: "SoftmaxCall", tmp: int, by_kernel: bool, flags: dict[str, Any]) -> "SoftMaxTiling":
    from tilemu import tiling

    if not by_kernel:
        host: SoftMaxTiling = getattr(tiling, f"{call.api}_tiling")((call.m, call.k), call.dtype, tmp, **flags)
        return host
    try:
        return call.library_tiling(tmp)
    except tiling.TilingError:
        return call.own_tiling(tmp)  # if only the library's mix-up of rules fails, a note says so


def _padding(call: "SoftmaxCall") -> str:
    if (call.m, call.k) == (call.ori_m, call.ori_k):
        return "No padding was needed."
    reason = "NZ is made of 16 x 16 fractals" if call.nz else "a row fills 32-byte blocks"
    return f"Padded {call.ori_m} x {call.ori_k} to {call.m} x {call.k}: {reason}."
