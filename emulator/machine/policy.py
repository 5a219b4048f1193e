"""Which orders between pipes a compiler adds by itself. A front end gives each launch the policy of its compiler."""

from tilemu.emulator.checks.hazards import Hazard
from tilemu.emulator.machine.flags import event_name, first_flag
from tilemu.emulator.records import PIPES, S


class SyncPolicy:
    """The vendor's compiler. Its auto sync orders the vector pipe with itself, and the scalar pipe with the others."""

    def __init__(self, auto_sync: bool = True) -> None:
        self.auto_sync = auto_sync

    @property
    def orders_vector_calls(self) -> bool:
        return self.auto_sync

    def inserts_flag(self, hazard: Hazard) -> bool:
        return self.auto_sync and S in (hazard.pipe, hazard.earlier_pipe)

    def cure(self, hazard: Hazard) -> str:
        """What to write where the compiler inserts no flag."""
        if hazard.earlier_pipe == hazard.pipe:
            return f"Put `pipe_barrier(PIPE_{PIPES[hazard.pipe]})` between them."
        event = event_name(first_flag(hazard.earlier_pipe, hazard.pipe))
        return f"Put `set_flag({event})` and `wait_flag({event})` between them, or pass the tensor through a queue."
