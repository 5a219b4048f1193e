"""The flags of one core: which are set, and which ids its TPipe has handed out."""

from functools import partial

from tilemu.emulator.machine.clocks import Clock, Clocks
from tilemu.emulator.machine.flags import SETS, WAITS, event_name, id_of
from tilemu.emulator.machine.sequencer import Sequencer
from tilemu.emulator.records import S
from tilemu.emulator.sites import Site
from tilemu.emulator.trace import place


class FlagRegister:
    def __init__(self, core: Sequencer, clocks: Clocks) -> None:
        self._core, self._clocks = core, clocks
        self.has_pipe = False  # whether the kernel has made a TPipe, which hands out the ids
        self.taken: set[int] = set()  # by a queue or by the kernel
        self.lost: dict[int, Site] = {}  # the taken ones that the reset of a pool never gave back
        self._set: dict[int, tuple[Clock, Site]] = {}
        self._early_waits: dict[int, tuple[Site, int]] = {}  # each with its time

    def set(self, flag: int) -> None:
        core, record = self._core, SETS[flag]
        if flag in self._set:
            core.report(
                "sync",
                f"sets {event_name(flag)} id {record.id}, which is still set from {self._set[flag][1]}",
                "Wait for a flag before setting it again, or take a free id from `alloc_event_id`.",
            )
        done = self._clocks.pipes[record.source][:4]  # clocks.done, spelt out for speed
        done[record.source] = core.step()
        self._set[flag] = done, core.site
        core.records.append(core.site.placed.get(record) or place(record, core.site))
        if core.deferred and flag in core.deferred:
            self._end_early_wait(flag)

    def wait(self, flag: int) -> None:
        core, record = self._core, WAITS[flag]
        if posted := self._set.pop(flag, None):
            self._clocks.wait(record.target, posted[0], core.time)
            core.records.append(core.site.placed.get(record) or place(record, core.site))
        elif record.target in (S, record.source) or flag in core.deferred or self._are_unpaired():
            core.step()
            self._report_endless_wait(flag, core.site)
        else:  # only its pipe is held, and the scalar unit may yet issue the set
            self._early_waits[flag] = core.site, core.step()
            core.defer(flag, partial(self._report_endless_wait, flag, core.site))

    def _are_unpaired(self) -> bool:
        """Whether sets and waits are already known not to pair up."""
        return any(fault.kind == "sync" and fault.severity == "error" for fault in self._core.log.faults.values())

    def _report_endless_wait(self, flag: int, site: Site) -> None:
        self._core.report(
            "sync",
            f"waits for {event_name(flag)} id {id_of(flag)}, which is not set, so the chip would hang",
            "Call `set_flag` with the same event and id before each wait.",
            site=site,
        )

    def _end_early_wait(self, flag: int) -> None:
        """A set has come after its wait. That works, unless the set in turn waits for the pipe that is held."""
        site, time = self._early_waits.pop(flag)
        if self._set[flag][0][SETS[flag].target] >= time:
            self._core.report_deferred()
            return
        del self._core.deferred[flag]
        self.wait(flag)
        summary = f"waits for {event_name(flag)} id {id_of(flag)} before {self._core.site} sets it"
        cure = "Set it first: the chip hangs if the waiting pipe's queue fills up in between."
        self._core.report("sync", summary, cure, site=site, severity="warning")

    def lowest_free(self, first: int) -> int:
        """The lowest flag of an event that the TPipe has not handed out."""
        flag = first
        while flag in self.taken:
            flag += 1
        if flag - first < self._core.chip.event_ids:
            return flag
        summary = f"needs one more {event_name(first)} id, but all {self._core.chip.event_ids} are taken"
        lost = [each for each in range(first, flag) if each in self.lost]
        if not lost:
            self._core.halt(
                "sync", summary, "Each queued or freed buffer holds one id: use fewer buffers, or release ids."
            )
        summary += f": the real library's reset of a pool, as at {self.lost[lost[0]]}, never gives its ids back"
        self._core.report("vendor-defect", summary, "Call `free_all_event` on the pool's queues before each reset.")
        for each in lost:
            self.taken.discard(each)
            del self.lost[each]
        return lost[0]

    def pair(self, first: int) -> None:
        """Set and wait for an event's lowest free flag, as the library does within a call."""
        flag = self.lowest_free(first) if first in self.taken else first
        self.set(flag)
        self.wait(flag)

    def report_missing_pipe(self, call: str) -> None:
        summary = f"calls `{call}`, which takes its event ids from a TPipe, but the kernel has none"
        self._core.report("sync", summary, "Make a TPipe first.", severity="warning", about="pipe")

    def check_exit(self) -> None:
        for flag, (_, site) in self._set.items():
            summary = f"ends with {event_name(flag)} id {id_of(flag)} still set, which disturbs the next kernel"
            self._core.report("sync", summary, "Wait for every flag that is set.", site=site, severity="warning")
