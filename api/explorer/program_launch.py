"""A whole Ascend C program as a launch function, whose parameters are macros."""

import os
import subprocess
from collections.abc import Collection
from typing import Any

from tilemu.emulator.chips import Chip
from tilemu.emulator.faults import Fault, KernelError
from tilemu.frontends.ascendc.build import Sources, preprocess
from tilemu.frontends.ascendc.compiler import CompileError
from tilemu.frontends.ascendc.host import build_main, run_main
from tilemu.frontends.ascendc.options import check_macro


class ProgramLaunch:
    def __init__(self, path: str, macros: Collection[str], chip: Chip) -> None:
        self.__name__, self._path = os.path.basename(path), os.path.abspath(path)
        try:
            files = preprocess(Sources.of([path], dict.fromkeys(macros), ()), chip).lines
        except CompileError:  # each point says why, with its own values
            return
        for name in macros:
            check_macro(name, "\n".join(line for lines in files.values() for line in lines))

    def __call__(self, **macros: Any) -> None:
        try:
            program = build_main(Sources.of([self._path], macros, ()))
        except CompileError as error:  # such as a static_assert on the tile
            raise ValueError(str(error)) from None
        host_faults: list[Fault] = []
        status = run_main(program, [self._path], True, host_faults.extend, stdout=subprocess.DEVNULL)
        if fault := next((fault for fault in host_faults if fault.severity == "error"), None):
            raise KernelError(fault)
        if status:
            raise ValueError(f"the program exited with status {status}")
