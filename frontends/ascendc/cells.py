"""The notebook magic `%%ascendc`."""

import argparse
import os
import shlex
from typing import Any

from tilemu.frontends.ascendc import cache
from tilemu.frontends.ascendc.options import add_build_options
from tilemu.frontends.ascendc.program import load


def register(shell: Any) -> None:
    def ascendc(line: str, cell: str) -> None:
        """%%ascendc name [-D NAME=VALUE] [-I DIR] [--no-auto-sync] loads the cell as the program `name`."""
        parser = argparse.ArgumentParser(prog="%%ascendc", exit_on_error=False)
        parser.add_argument("name", nargs="?", default="")
        add_build_options(parser)
        args, unknown = parser.parse_known_args(shlex.split(line))
        if unknown or not args.name.isidentifier():
            raise ValueError("write %%ascendc name [-D NAME=VALUE] [-I DIR] [--no-auto-sync]")
        file, text = f"{args.name}.asc", f"\n{cell}".encode()  # the magic is the cell's first line
        folder = cache.folder(cache.digest(file, text), [file], lambda draft: (draft / file).write_bytes(text))
        include = [*args.include, os.getcwd()]
        shell.user_ns[args.name] = load(
            folder / file, defines=dict(args.defines), include=include, auto_sync=args.auto_sync
        )

    shell.register_magic_function(ascendc, "cell")
