"""A running program with its device memory, and the launches in it."""

import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from tilemu.emulator.faults import NeedsData
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.scheduler import execute
from tilemu.emulator.run import Run
from tilemu.emulator.sites import Site
from tilemu.frontends.ascendc import crashes, wire
from tilemu.frontends.ascendc.build import Build
from tilemu.frontends.ascendc.core_calls import CoreCalls, patience
from tilemu.frontends.ascendc.device import Device
from tilemu.frontends.ascendc.launch_memory import CppPolicy, LaunchMemory
from tilemu.frontends.ascendc.process import HOST, Batch, Ended, Process, Reader
from tilemu.frontends.ascendc.sites import SiteTable
from tilemu.frontends.ascendc.spelling import spell

_NUMBER = struct.Struct("<I").unpack_from
_LAUNCH = struct.Struct("<qq")
_LOOKAHEAD = 16  # cores; each wait for the program costs about as much as a short core
_STEPS_OF_AN_IDLE_BATCH = 500  # it takes as long as that many steps, so a loop of questions meets the budget in time


class Session:
    def __init__(self, build: Build, argv: Sequence[str] | None = None, stdout: int | None = None) -> None:
        """With `argv` the program's main runs; without, it waits for launches from Python."""
        table = SiteTable(build.debug["lines"])

        def define(line: str) -> Reader:
            text, types, addresses = line.split("|")
            name, layout, handle = wire.decoder(text, types)
            site = table.site(name, [int(address, 16) for address in addresses.split()])
            return Reader(site, layout.size, layout.unpack_from, handle)

        self.build, self.process = build, Process(build.program, define, argv, stdout)
        try:
            _, *self._addresses = self._hello()
            self.process.command(HOST, wire.answer(argv is None))
        except BaseException:
            self.process.close()
            raise

    def _hello(self) -> tuple[int, ...]:
        try:
            calls, _, _ = self.process.receive()
        except Ended:
            raise RuntimeError(f"{self.build.program} did not start; its status was {self.process.wait()}") from None
        return self.process.readers[0].unpack(calls, 0)

    def new_device(self) -> Device:
        return Device(self.build.program, *self._addresses)

    def run(self, memory: LaunchMemory) -> Run:
        """Carry out the launch that the program has just begun."""
        launch, process = memory.launch, self.process
        process.send(_LAUNCH.pack(launch.blocks, patience(launch.settings.budget)))
        batches = _Batches(process, launch.run.cores)
        try:
            run = execute(launch, lambda core: self._run_core(core, memory, batches))
        finally:
            sys.stdout.flush()
        with suppress(Ended):
            batches.catch_up()
        process.command(HOST)
        return run

    def _run_core(self, core: Core, memory: LaunchMemory, batches: "_Batches") -> None:
        receiver, process, readers = CoreCalls(core, memory), self.process, self.process.readers
        idle = 0
        try:
            calls, receiver.attachment, is_last = batches.first(core.index)
            while True:
                at, end, result, before = 0, len(calls), None, core.time
                while at < end:
                    core.site, size, unpack, handle = readers[_NUMBER(calls, at)[0]]
                    result = handle(receiver, core.site, *unpack(calls, at))
                    at += size
                if is_last:
                    return
                idle = idle + 1 if core.time == before else 0
                if idle * _STEPS_OF_AN_IDLE_BATCH > max(core.launch.settings.budget, 1_000_000):
                    core.halt(*crashes.describe("endless loop", f"{core.launch.settings.budget:,} steps"))
                calls, receiver.attachment, is_last = batches.next(core.index, result)
        except Ended:
            core.halt(*crashes.describe("exit", str(process.wait())))
        except (ValueError, TypeError, NotImplementedError) as error:
            raise_at(core.site, error)


class _Batches:
    """Asks the program for each core's calls. Cores that need only one batch are asked for several at a time."""

    def __init__(self, process: Process, cores: int) -> None:
        self._process, self._cores = process, cores
        self._asked = self._received = 0  # the first batches of so many cores
        self._early: dict[int, Batch] = {}
        self._are_short = False

    def first(self, index: int) -> Batch:
        wanted = min(index + (_LOOKAHEAD if self._are_short else 1), self._cores)
        if self._asked <= index + _LOOKAHEAD // 2 and self._asked < wanted:
            self._process.start_cores(range(self._asked, wanted))
            self._asked = wanted
        self._receive_until(index + 1)
        batch = self._early.pop(index)
        self._are_short = batch[2]
        return batch

    def next(self, index: int, result: Any) -> Batch:
        if self._received < self._asked:
            self.catch_up()
        self._process.command(index, b"" if result is None else wire.answer(result))
        return self._process.receive()

    def catch_up(self) -> None:
        self._receive_until(self._asked)

    def _receive_until(self, cores: int) -> None:
        while self._received < cores:
            self._early[self._received] = self._process.receive()
            self._received += 1


def new_launch(name: str, blocks: int, site: Site, device: Device, auto_sync: bool) -> LaunchMemory:
    policy = CppPolicy(auto_sync)
    return LaunchMemory(Launch(name, blocks, site, policy=policy, spell=spell), policy, device)


def raise_at(site: Site, error: Any) -> NoReturn:
    """Python's traceback does not show the C++ line, so the message does."""
    if not isinstance(error, NeedsData) and site.line.lineno and not hasattr(error, "site"):
        error.site = site
        callers = "".join(f"\n  called from {line}" for line in site.callers[:8])
        error.args = (f"{site}: {error}\n    {site.line.source}{callers}",)
    raise error
