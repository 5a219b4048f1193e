"""pyasc's insert_sync pass, which puts its own flags in place of the hand-written ones."""

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.machine.policy import SyncPolicy
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.records import S, V


class PyascPolicy(SyncPolicy):
    def __init__(self, auto_sync: bool, insert_sync: bool | None) -> None:
        super().__init__(auto_sync)
        self.insert_sync = insert_sync  # None: off, until the kernel makes an automatic tensor
        self.queue_pipes: dict[Buffer, frozenset[int]] = {}  # the two pipes that a buffer's queue orders

    @property
    def orders_vector_calls(self) -> bool:
        return bool(self.auto_sync or self.insert_sync)

    def inserts_flag(self, hazard: Hazard) -> bool:
        buffer, pipes = hazard.buffer, frozenset((hazard.pipe, hazard.earlier_pipe))
        if super().inserts_flag(hazard):
            return True
        if not self.insert_sync or buffer is None:
            return False
        if pipes == {S, V}:
            return True
        if buffer.use is Use.HOISTED and V in pipes:
            self.queue_pipes.setdefault(buffer, pipes)  # pyasc makes it an input or an output queue, never both
        # The tensor's own queue also keeps one load or store from overtaking the one before.
        return pipes <= self.queue_pipes.get(buffer, frozenset())

    def cure(self, hazard: Hazard) -> str:
        if not self.insert_sync or hazard.buffer is None:
            return super().cure(hazard)
        return (
            "insert_sync removes hand-written flags, and orders a LocalTensorAuto only as an input or as an "
            f"output. Use one for each, or set insert_sync=False. {super().cure(hazard)}"
        )
