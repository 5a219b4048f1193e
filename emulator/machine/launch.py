"""What the cores of one launch share."""

from collections.abc import Callable, Hashable
from typing import Any

from tilemu.emulator.checks.gm_races import GmRaces
from tilemu.emulator.checks.scalar_cache import ScalarCaches
from tilemu.emulator.machine.meetings import Meetings
from tilemu.emulator.machine.policy import SyncPolicy
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.records import Instruction
from tilemu.emulator.reporting import FaultLog
from tilemu.emulator.run import Run
from tilemu.emulator.settings import current_settings
from tilemu.emulator.sites import Site

MAX_CORES = 65_535  # the launch's block count is a 16-bit field


class Launch:
    """A front end makes one, adds the arguments, and hands it to `scheduler.execute`."""

    def __init__(
        self,
        name: str,
        blocks: int,
        site: Site,
        *,
        per_block: int = 1,
        vector_only: bool = False,
        policy: SyncPolicy | None = None,
        spell: Callable[[str], str] = str,
    ) -> None:
        """`spell` turns a phrase of a message, such as "set_flag(MTE2_V)", into the kernel's language."""
        if not 1 <= blocks <= MAX_CORES:
            raise ValueError(f"a kernel runs on 1 to {MAX_CORES:,} cores, not {blocks:,}")
        self.site, self.blocks, self.per_block = site, blocks, per_block
        self.vector_only = vector_only  # whether the author has declared its kernel type as AIV_ONLY
        self.policy = policy or SyncPolicy()
        self.settings = current_settings()
        self.chip = self.settings.chip
        self.run = Run(
            kernel=name, chip=self.chip, cores=blocks * per_block, auto_sync=self.policy.auto_sync, spell=spell
        )
        self.log = FaultLog(self.settings, spell)
        self.arguments: dict[Argument, GmRaces] = {}
        self.scalar_caches: dict[Argument, ScalarCaches] = {}
        self.meetings = Meetings()
        self.shared_steps = 0  # that the traces keep once for several cores
        self.outlines: dict[Hashable, Instruction] = {}  # what the traces keep of instructions that data addresses

    def argument(self, name: str, value: Any) -> Argument:
        argument = Argument(name, value, self.settings.compute, self.settings.before_write)
        argument.stores = self.settings.stores
        self.arguments[argument] = GmRaces(argument)
        self.scalar_caches[argument] = ScalarCaches(self.arguments[argument], self.policy.auto_sync)
        self.run.written[name] = argument.written, argument.dtype.itemsize
        return argument
