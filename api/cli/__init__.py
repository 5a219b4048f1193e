"""The `tilemu` command. Each subcommand is a module with `add_arguments(parser)` and `main(args)`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tilemu import __version__

_COMMANDS = {
    "demo": "run the operators on a 4096 x 1024 input, and catch a faulty kernel",
    "run": "run an Ascend C program or a pyasc script on the emulator and list its faults",
    "check": "run an operator on many shapes, against a reference",
    "tiling": "print the SoftMax tiling of a shape",
    "explore": "rank tilings by predicted time",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {' '.join(message.split())}\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tilemu", description="An emulator of the vector core and tile memory of Ascend NPUs.")
    parser.add_argument("--version", action="version", version=f"tilemu {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        module, command = (
            import_module(f"tilemu.cli.{name}"),
            commands.add_parser(name, help=purpose, description=purpose),
        )
        module.add_arguments(command)
        command.set_defaults(handler=module.main, fail=command.error)
    args = parser.parse_args(argv)
    try:
        return int(args.handler(args))
    except BrokenPipeError:  # as in `tilemu explore ... | head`
        sys.stdout = None
        return 141
    except (ValueError, OSError) as error:
        return int(args.fail(str(error)))
    except KeyboardInterrupt:
        return 130
