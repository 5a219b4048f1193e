"""The call table: the basic API, by topic. Tensors, queues and allocators are classes in `runtime/`."""

from types import ModuleType

from tilemu.emulator.decoders import casts, copies, filling, gathers, reductions, selection, sorting, transposes, vector
from tilemu.emulator.runtime import cross_core, printing, registers, sync, system
from tilemu.emulator.runtime.calls import Call


def calls_in(*modules: ModuleType) -> dict[str, Call]:
    """The calls that the modules define, under names of their own or as rows of a tuple `CALLS`."""
    values = (value for module in modules for value in (*getattr(module, "CALLS", ()), *vars(module).values()))
    return {value.name: value for value in values if isinstance(value, Call)}


TOPICS = {
    "Copies": calls_in(copies, filling),
    "Lane by lane": calls_in(vector),
    "Conversion": calls_in(casts),
    "Compare and select": calls_in(selection),
    "Reductions": calls_in(reductions),
    "Gather, transpose and sort": calls_in(gathers, transposes, sorting),
    "Registers": calls_in(registers),
    "Synchronisation": calls_in(sync, cross_core),
    "System and debugging": calls_in(system, printing),
}
CALLS = {name: call for calls in TOPICS.values() for name, call in calls.items()}
