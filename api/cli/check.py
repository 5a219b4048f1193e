"""`tilemu check`: an operator project, or a script's function, on many shapes against a reference."""

import ast
import inspect
import os
import pkgutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from typing import Any

from tilemu.cli import gate, loading, parsing
from tilemu.frontends.ascendc.options import add_build_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "A FUNCTION is module:name, such as numpy:exp, or script.py:name."
    add = parser.add_argument
    add("target", help="a folder with op_host/ and op_kernel/, or script.py:function for one that launches kernels")
    add("--reference", metavar="FUNCTION", help="gives the right outputs; without it only faults count")
    add("--shape", type=_entry, action="append", help="such as 33x1000, or 33x8:8 for two inputs; may be repeated")
    add("--dtype", type=parsing.dtype, action="append", help="may be repeated (default: all that a project declares)")
    add("--attr", type=_attribute, action="append", default=[], metavar="NAME=VALUE", help="an attribute")
    add("--generate", metavar="FUNCTION", help="makes the inputs, from (rng, shape, dtype)")
    add("--rtol", type=float, help="the relative tolerance (default: by dtype)")
    add("--atol", type=float, help="the absolute tolerance (default: by dtype and size of the results)")
    add("--seed", type=int, default=0, help="of the values (default: %(default)s)")
    add("--op", metavar="NAME", help="which operator, in a project with several")
    add("--jobs", type=int, default=1, metavar="N", help="processes to spread the cases over")
    gate.add_arguments(parser)
    add_build_options(parser.add_argument_group("for a project"))


def main(args: Namespace) -> int:
    import tilemu

    attributes = dict(args.attr)
    with gate.watching(args, show=False) as summary:
        # What a script prints is no part of the report.
        with redirect_stdout(sys.stderr), loading.executor(args.jobs) as executor:
            reference = args.reference and _with_attributes(_function(args.reference), attributes)
            generate = args.generate and _function(args.generate)
            options = {"generate": generate, "rtol": args.rtol, "atol": args.atol, "executor": executor}
            subject = _subject(args)
            try:
                result = tilemu.check(
                    subject, reference, args.shape, args.dtype, args.seed, attributes=attributes, **options
                )
            except Exception as error:  # not the subject's, which are failures
                raise ValueError("; ".join([str(error), *getattr(error, "__notes__", [])])) from error
        findings = [*result.failures, *result.warnings]
        mismatches = [finding.mismatch.as_fault() for finding in findings if finding.mismatch]
        summary.add(result.launches, [*(fault for finding in findings for fault in finding.faults), *mismatches])
        summary.completed = not result.interrupted
    print(result)
    return 130 if result.interrupted else int(not result.passed)


def _subject(args: Namespace) -> Any:
    if not os.path.isdir(args.target) and (":" in args.target or args.target.endswith(".py")):
        return loading.script_function(args.target)
    from tilemu import ascendc

    auto_sync = None if args.auto_sync else False
    try:
        return ascendc.operator(
            args.target, args.op, defines=dict(args.defines), include=args.include, auto_sync=auto_sync
        )
    except ascendc.CompileError as error:
        raise SystemExit(str(error)) from None


def _function(target: str) -> Any:
    if target.rpartition(":")[0].endswith(".py") or target.endswith(".py"):
        return loading.script_function(target)
    sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot find {target} ({error}); name one such as numpy:exp or script.py:name") from None


def _with_attributes(reference: Callable[..., Any], attributes: dict[str, Any]) -> Callable[..., Any]:
    """A reference gets those of the attributes that it has a parameter for."""
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(reference).parameters
        if known := {name: value for name, value in attributes.items() if name in parameters}:
            return partial(reference, **known)
    return reference


def _entry(text: str) -> Any:
    shapes = tuple(() if part.strip() == "()" else parsing.shape(part) for part in text.split(":"))
    return shapes if len(shapes) > 1 else shapes[0]


def _attribute(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as base=2.0 or axes=[0,1]")
    with suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value.capitalize() if value.lower() in ("true", "false") else value)
    return name, value
