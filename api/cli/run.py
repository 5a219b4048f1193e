"""`tilemu run`: a pyasc script, unedited, with a summary of its faults."""

import argparse
import os
import runpy
import sys

from tilemu.cli import gate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    gate.add_arguments(parser)
    parser.add_argument("--collect", action="store_true", help="run on after an error, and list them all")
    parser.add_argument("--budget", type=int, metavar="STEPS", help="stop a launch after this many steps")
    parser.add_argument("script", help="a Python file")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="its arguments")


def main(args: argparse.Namespace) -> int:
    from tilemu import compat
    from tilemu.emulator.faults import KernelError

    if not os.path.isfile(args.script):
        raise ValueError(f"there is no file {args.script}")
    compat.install()
    sys.argv = [args.script, *args.args]
    sys.path.insert(0, os.path.dirname(os.path.abspath(args.script)))
    status = 0
    with gate.watching(args, on_fault="collect" if args.collect else None, budget=args.budget) as summary:
        try:
            runpy.run_path(args.script, run_name="__main__")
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
