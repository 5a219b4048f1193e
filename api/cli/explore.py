"""`tilemu explore`: the tilings of an operator or of a script's kernel, ranked by predicted time."""

import ast
import itertools
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilemu.cli import loading, parsing
from tilemu.emulator.chips import DEFAULT_SOC
from tilemu.frontends.ascendc.options import CPP_SUFFIXES

if TYPE_CHECKING:
    from tilemu.explorer import Sweep

_KNOBS = {
    "tile": "elements in a tile, or rows for the softmaxes",
    "cores": "vector cores",
    "buffers": "buffers in each queue",
    "scratch": "bytes of scratch",
    "layout": "ND, NZ or ND,NZ",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "VALUES are such as 8, 1,2,4 or 16K,32K; 8..48:8 counts from 8 to 48 in steps of 8."
    add = parser.add_argument
    add(
        "target",
        help="an operator such as log_softmax, a project's folder, a program.asc, or script.py:launch_function",
    )
    add("shape", nargs="?", type=parsing.shape, help="of the operator's input, such as 4096x1000")
    add("--dtype", type=parsing.dtype, help="of the operator's input (default: half)")
    for name, meaning in _KNOBS.items():
        add(f"--{name}", type=_values, metavar="VALUES", help=meaning)
    add("--set", type=_axis, action="append", default=[], metavar="NAME=VALUES", help="any other parameter, or a macro")
    add("--soc", type=parsing.soc, default=DEFAULT_SOC, help="default: %(default)s")
    add("--l2", type=str.lower, choices=["cold", "warm"], default="cold", help="default: %(default)s")
    add("--compute", action="store_true", default=None, help="run the function's kernels with data")
    add("--jobs", type=int, default=1, metavar="N", help="processes to spread the sweep over")
    add("--top", type=int, default=10, metavar="N", help="legal rows to print (default: %(default)s); 0 prints all")
    add("--csv", nargs="?", const="-", metavar="FILE", help="write every row as CSV, to the terminal if no file")
    add("--json", nargs="?", const="-", metavar="FILE", help="the same as JSON")
    add("--plot", metavar="FILE", help="save the heat map and time against UB use, as .png, .svg or .pdf")
    add("--code", choices=["cpp", "pyasc"], default="cpp", help="language of the best row's tiling struct")
    add("--program", metavar="FILE", help="write the best softmax row as a whole program: FILE.asc or FILE.py")


def main(args: Namespace) -> int:
    import tilemu

    _check(args)
    space = {name: getattr(args, name) for name in _KNOBS if getattr(args, name) is not None} | dict(args.set)
    with (
        redirect_stdout(sys.stderr),
        loading.executor(args.jobs) as executor,
    ):  # what a script prints is no part of the table
        if ":" in args.target or args.target.endswith(".py"):
            launch, dtype = loading.script_function(args.target), args.dtype
        elif os.path.isdir(os.path.join(args.target, "op_host")):
            launch, dtype = tilemu.ascendc.operator(args.target), args.dtype or "half"
        elif args.target.lower().endswith(CPP_SUFFIXES):
            launch, dtype = args.target, args.dtype
        elif args.shape is None:
            raise ValueError(f"give a shape, as in: tilemu explore {args.target} 4096x1000")
        else:
            launch, dtype = args.target, args.dtype or "half"
        options = {"soc": args.soc, "l2": args.l2, "compute": args.compute, "executor": executor}
        try:
            sweep = tilemu.explore(launch, space, shape=args.shape, dtype=dtype, **options)
        except TypeError as error:
            raise ValueError("; ".join([str(error), *getattr(error, "__notes__", [])])) from error
    _show(sweep, args)
    return 130 if sweep.interrupted else 0 if sweep.legal else 1


def _check(args: Namespace) -> None:
    """Find what would fail only after a long sweep."""
    if args.top < 0:
        raise ValueError("--top must be at least 0")
    if args.csv == args.json == "-":
        raise ValueError("--csv and --json cannot both go to the terminal; give one a file")
    for path in filter(None, (args.csv, args.json, args.plot, args.program)):
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise ValueError(f"there is no folder {folder} for {path}")
    if args.program and not args.program.lower().endswith((".py", *CPP_SUFFIXES)):
        raise ValueError("--program takes a name that ends in .asc or .py")
    if args.program and not re.fullmatch("(log_?)?softmax", args.target, re.IGNORECASE):
        raise ValueError("--program is for softmax and log_softmax")
    if args.plot:
        try:
            import tilemu.plot.figure  # noqa: F401
        except ImportError as error:
            raise ValueError(str(error)) from None


def _show(sweep: "Sweep", args: Namespace) -> None:
    if args.program and sweep.legal:
        language = "pyasc" if args.program.lower().endswith(".py") else "cpp"
        Path(args.program).write_text(sweep.best.program(language))
    for path, export in ((args.csv, sweep.to_csv), (args.json, sweep.to_json)):
        if path == "-":
            print(export(), end="")
        elif path:
            export(path)
    if "-" not in (args.csv, args.json):
        print(sweep.table(args.top or None))
        if sweep.legal and sweep.best.tiling:
            print(f"\nThe struct for one tile of rank 1:\n{sweep.best.code(args.code)}")
    if args.plot and sweep.legal:
        sweep.plot().savefig(args.plot)


def _axis(text: str) -> tuple[str, Any]:
    name, equals, values = text.partition("=")
    if not (equals and name.strip()):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUES, such as tile=1024,2048")
    return name.strip(), _values(values)


def _values(text: str) -> Any:
    """One value as it is; several lazily, so that an absurd range is refused before it is built."""
    parts = [_part(part.strip()) for part in text.split(",") if part.strip()]
    if not parts:
        raise ArgumentTypeError("give at least one value")
    return itertools.chain(*parts) if re.search(r",|\.\.", text) else next(iter(parts[0]))


def _part(text: str) -> Iterable[Any]:
    if ends := re.fullmatch(r"(.+?)\.\.(.+?)(?::(.+))?", text):
        first, last, step = (parsing.byte_size(number or "1") for number in ends.groups())
        if step < 1 or last < first:
            raise ArgumentTypeError(f"{text!r} is not a rising range such as 8..48:8")
        return range(first, last + 1, step)
    with suppress(ValueError, SyntaxError):
        if isinstance(number := ast.literal_eval(text), int | float | None):
            return [number]
    with suppress(ArgumentTypeError):
        return [parsing.byte_size(text)]
    return [text]
