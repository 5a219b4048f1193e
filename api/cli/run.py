"""`tilemu run`: an Ascend C program or a pyasc script, unedited, with a summary of its faults."""

import argparse
import os
import runpy
import sys

from tilemu.cli import gate, profile
from tilemu.frontends.ascendc.options import CPP_SUFFIXES, add_build_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] add.asc [more sources] [options] [-- ARGS]"
    parser.usage += "\n       %(prog)s [options] script.py [ARGS]"
    _add_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the sources or the script, and the arguments")


def _add_options(parser: argparse.ArgumentParser) -> None:
    gate.add_arguments(parser)
    profile.add_arguments(parser)
    parser.add_argument("--collect", action="store_true", help="run on after an error, and list them all")
    parser.add_argument("--budget", type=int, metavar="STEPS", help="stop a launch after this many steps")
    add_build_options(parser.add_argument_group("for Ascend C"))


def main(args: argparse.Namespace) -> int:
    if not args.command:
        raise ValueError("give an Ascend C source or a Python script")
    if args.command[0].lower().endswith(CPP_SUFFIXES):
        return _run_program(args)
    if args.defines or args.include or not args.auto_sync:
        raise ValueError(f"-D, -I and --no-auto-sync are for Ascend C, whose sources end in {', '.join(CPP_SUFFIXES)}")
    args.script, *args.args = args.command
    args.args = args.args[args.args[:1] == ["--"] :]
    return _run_script(args)


def _run_program(args: argparse.Namespace) -> int:
    from tilemu.frontends.ascendc.build import Sources
    from tilemu.frontends.ascendc.compiler import CompileError
    from tilemu.frontends.ascendc.host import build_main, run_main

    end = [*args.command, "--"].index("--")
    parser = argparse.ArgumentParser(add_help=False)
    parser.error = args.fail  # type: ignore[method-assign]
    _add_options(parser)
    parser.add_argument("files", nargs="+")
    parser.parse_intermixed_args(args.command[:end], args)
    for file in args.files:
        if not file.lower().endswith(CPP_SUFFIXES):
            raise ValueError(f"{file} is no C++ source; the program's own arguments go after --")
    sources = Sources.of(args.files, dict(args.defines), args.include)
    try:
        program = build_main(sources, args.soc)
    except CompileError as error:
        print(error, file=sys.stderr)
        return 1
    with gate.watching(args, on_fault="collect" if args.collect else None, budget=args.budget) as summary:
        try:
            argv = [args.files[0], *args.command[end + 1 :]]
            status = run_main(program, argv, args.auto_sync, lambda faults: summary.add(0, faults))
        except (ValueError, TypeError, NotImplementedError) as error:  # they name the program's line
            print(error, file=sys.stderr)
            status = 1
        summary.completed = status == 0
    return 1 if summary.errors else status


def _run_script(args: argparse.Namespace) -> int:
    from tilemu import compat
    from tilemu.cli import children
    from tilemu.emulator.faults import KernelError

    if not os.path.isfile(args.script):
        raise ValueError(f"there is no file {args.script}")
    compat.install()
    sys.argv = [args.script, *args.args]
    sys.path.insert(0, os.path.dirname(os.path.abspath(args.script)))
    status, options = 0, {"on_fault": "collect" if args.collect else None, "budget": args.budget}
    gated = {"soc": args.soc, "ignore": args.ignore, "strict": args.strict}
    with gate.watching(args, **options) as summary, children.followed(summary, **options, **gated):
        try:
            runpy.run_path(os.path.abspath(args.script), run_name="__main__")
        except KernelError:
            status = 1
        except SystemExit as exit:
            status = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
            if not isinstance(exit.code, int | None):
                print(exit.code, file=sys.stderr)
        except Exception:  # the script's own failure, which deserves its traceback
            sys.excepthook(*sys.exc_info())
            status = 1
        summary.completed = status == 0
    return status or int(summary.errors > 0)
