"""A whole program: its main runs in the child, and the acl calls that touch the device are carried out here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import numpy as np

from tilemu.emulator.checks.outputs import describe_gaps
from tilemu.emulator.chips import find_chip
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.faults import SEVERITIES, Fault, Halt, KernelError, Severity
from tilemu.emulator.memory.coverage import Coverage
from tilemu.emulator.memory.footprints import Footprint
from tilemu.emulator.memory.gm import MAX_ARGUMENT_BYTES, Argument, Marked
from tilemu.emulator.reporting import FaultLog
from tilemu.emulator.run import Run
from tilemu.emulator.settings import current_settings
from tilemu.emulator.sites import Site
from tilemu.frontends.ascendc import crashes, wire
from tilemu.frontends.ascendc.build import Build, Sources, build, preprocess
from tilemu.frontends.ascendc.device import Allocation
from tilemu.frontends.ascendc.host_tiling import TilingCalls
from tilemu.frontends.ascendc.process import HOST, Ended
from tilemu.frontends.ascendc.session import Session, new_launch, raise_at
from tilemu.frontends.ascendc.spelling import spell

_INVALID = 100000  # ACL_ERROR_INVALID_PARAM
_KINDS = ["ACL_MEMCPY_" + route for route in ("HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")]


def build_main(sources: Sources, soc: str | None = None) -> Build:
    return build(preprocess(sources, find_chip(soc or current_settings().chip)), None)


def run_main(
    program: Build,
    argv: Sequence[str],
    auto_sync: bool,
    on_faults: Callable[[list[Fault]], object],
    stdout: int | None = None,
) -> int:
    """Run a program, and give its exit status. `on_faults` gets the host's own, at the end."""
    session = Session(program, argv, stdout)
    host = Host(session, auto_sync)
    try:
        host.serve()
    except Ended:
        return session.process.wait()
    except (KernelError, Halt):
        return 1
    finally:
        session.process.close()
        on_faults(list(host.log.faults.values()))


class Host(TilingCalls):
    """A method for each call that acl.h and bridge.h name. What it returns is the answer."""

    attachment: memoryview

    def __init__(self, session: Session, auto_sync: bool) -> None:
        self._session, self._auto_sync = session, auto_sync
        settings = current_settings()
        self.target, self.log, self.device = settings.chip, FaultLog(settings, spell), session.new_device()
        self._site: Site
        self._elapsed_us: float | None = None  # launches are timed from the program's first event on

    def serve(self) -> NoReturn:
        """Until the program ends, which raises Ended."""
        process = self._session.process
        while True:
            calls, self.attachment, _ = process.receive()
            at, result = 0, None
            while at < len(calls):
                site, size, unpack, handle = process.readers[int.from_bytes(calls[at : at + 4], "little")]
                self._site = site
                try:
                    result = handle(self, site, *unpack(calls, at))
                except (ValueError, TypeError) as error:
                    raise_at(site, error)
                at += size
            if not isinstance(result, Run):
                process.command(HOST, b"" if result is None else wire.answer(result))

    def __getattr__(self, name: str) -> NoReturn:
        """The calls of a core."""
        self._halt(*crashes.describe("outside a kernel", ""))

    def _report(self, kind: str, summary: str, cure: str, severity: Severity | None = None) -> int:
        self.log.add(kind, severity or SEVERITIES[kind], HOST, self._site, f"the host {summary}", cure, None)
        return _INVALID

    def _halt(self, kind: str, summary: str, cure: str) -> NoReturn:
        self._report(kind, summary, cure)
        raise Halt

    def crash(self, site: Site) -> None:
        reason, _, detail = str(self.attachment, errors="replace").partition("\n")
        if reason == "no main":
            raise ValueError("these sources have no main; add the file that has it, or use tilemu.ascendc.load")
        self._halt(*crashes.describe(reason, detail))

    def launch(self, site: Site, blocks: int, pointers: bytes) -> Run:
        name = str(self.attachment, errors="replace")
        bare = name.partition("<")[0].split("::")[-1].strip()
        kernel = next((k for k in self._session.build.kernels if k.name.split("::")[-1] == bare), None)
        memory = new_launch(name, blocks, site, self.device, self._auto_sync)
        for parameter, address in zip(
            kernel.parameters if kernel else (), memoryview(pointers).cast("Q"), strict=False
        ):
            if (allocation := self.device.nearest(address)) and allocation.address == address:
                memory.names.setdefault(allocation, parameter)
            elif address and not allocation:
                summary = f"passes its own memory as {parameter}, which a kernel cannot reach"
                self._report("out-of-bounds", summary, "Copy it to memory from aclrtMalloc.", "warning")
        self._session.process.command(HOST)
        run = self._session.run(memory)
        if self._elapsed_us is not None:
            with suppress(ValueError):  # the chip has no timing model
                self._elapsed_us += run.estimate().task_us
        return run

    def elapsed(self, site: Site) -> int:
        self._elapsed_us = self._elapsed_us or 0.0
        return round(self._elapsed_us * 1000)

    def malloc(self, site: Site, size: int, slack: int) -> int:
        if size > MAX_ARGUMENT_BYTES:
            return 0
        try:
            value = Marked(np.zeros(size, np.uint8), slack=bool(slack), written=Coverage(size))
        except MemoryError:
            return 0
        allocation = Allocation(name=site.name or f"the memory of {site}", size=size, value=value, used_as=BYTE)
        return allocation.address if self.device.place(allocation) else 0

    def free(self, site: Site, address: int) -> int:
        allocation = self.device.nearest(address)
        if allocation is None or allocation.address != address or allocation.freed_at:
            again = allocation and allocation.freed_at
            what = (
                f"{allocation.name} again, after {again}" if allocation and again else "what aclrtMalloc has not given"
            )
            return self._report("lifetime", f"frees {what}", "Call aclrtFree once for each aclrtMalloc.", "warning")
        self.device.free(allocation, site)
        return 0

    def check_copy(self, site: Site, to: int, capacity: int, source: int, size: int, kind: int) -> int:
        if size > capacity:
            summary = f"copies {size:,} bytes to a destination of {capacity:,}, so aclrtMemcpy copies nothing"
            return self._report("out-of-bounds", summary, "Give the destination's size as the second argument.")
        if size and not (to and source):
            return self._report("out-of-bounds", "copies with a null pointer", "Allocate the memory first.")
        route = 2 * bool(self.device.nearest(source)) + bool(self.device.nearest(to))
        if kind < len(_KINDS) and kind != route:
            self._report("range", f"gives {_KINDS[kind]} for another kind of copy", f"Use {_KINDS[route]}.", "warning")
        return self._check(to, size, "writes") or self._check(source, size, "reads")

    def _check(self, address: int, size: int, verb: str) -> int:
        if not (allocation := self.device.nearest(address)):
            return 0
        name, start = allocation.name, address - allocation.address
        if allocation.freed_at:
            return self._report("lifetime", f"{verb} {name} after {allocation.freed_at} freed it", "Free it later.")
        if start < 0 or start + size > allocation.size:
            in_slack = 0 <= start <= Argument(name, allocation.value, False, None).slack_end - size
            summary = f"{verb} bytes {start:,} to {start + size:,} of {name}, which has {allocation.size:,}"
            self._report("out-of-bounds", summary, "Allocate more, or copy less.", "warning" if in_slack else "error")
            return 0 if in_slack else _INVALID
        return 0

    def _bytes(self, address: int, size: int, writes: bool) -> Array:
        allocation = self.device.nearest(address)
        assert allocation
        start, marked = address - allocation.address, allocation.value
        end = min(start + size, allocation.size)
        if start < end and writes:
            marked.written.add_range(start, end)
        elif start < end and marked.written.missing(Footprint((end - start,), 1), start) is not None:
            gaps = np.clip(marked.written.gaps(), start, end)
            argument = Argument(allocation.name, allocation.typed(), False, None)
            summary = f"copies back what nothing has written, {describe_gaps(argument, gaps[gaps[:, 0] < gaps[:, 1]])}"
            self._report("unwritten", summary, "Let the kernel write all of it, or copy only that part.", "warning")
        return np.asarray(marked.array[start:end])

    def copy_memory(self, site: Site, to: int, source: int, size: int) -> memoryview | None:
        if not self.device.nearest(to):
            return self._bytes(source, size, False).data
        data = np.frombuffer(self.attachment, np.uint8)
        if origin := self.device.nearest(source):  # what was never written stays so only in the original
            data = origin.value.array[source - origin.address :]
        target = self._bytes(to, size, True)
        target[: len(data)] = data[: len(target)]
        return None

    def memset(self, site: Site, to: int, capacity: int, byte: int, size: int) -> int:
        error = self.check_copy(site, to, capacity, 1, size, 1)
        if not error:
            self._bytes(to, size, True)[:] = byte % 256
        return error
