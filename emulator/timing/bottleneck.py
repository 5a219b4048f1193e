"""What limits a launch, and what to try."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tilemu.emulator.timing.estimate import Estimate

_SATURATED = 0.8  # of the memory system's time
_BUSY = 0.7  # of a pipe's
_CONFLICTED = 0.25  # of the vector pipe's time

_PIPES = {
    "V": ("vector", "use more cores, or fewer and longer instructions"),
    "S": ("scalar", "replace scalar loops and short calls with long vector calls"),
    "MTE2": ("MTE2", "use more cores, or longer loads that start on 512 bytes"),
    "MTE3": ("MTE3", "use more cores, or longer stores that start on 512 bytes"),
}


class Bottleneck(NamedTuple):
    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def find_bottleneck(estimate: Estimate, busy_us: dict[str, float], span_us: float, in_gm: bool) -> Bottleneck:
    """`busy_us` and `span_us` are those of the slowest core, without its set-up."""
    waves = max(1, estimate.cores / estimate.chip.cores)
    fixed = 1 - max(span_us, estimate.core_us * waves - estimate.setup_us) / estimate.task_us
    if fixed > 0.5:
        return Bottleneck("launch", f"Launch and set-up take {fixed:.0%} of the time; fewer cores start sooner.")
    if estimate.memory_use > _SATURATED:
        name, cure = ("GM", "move fewer bytes, or keep more in L2") if in_gm else ("L2", "keep more in the UB")
        reason = f"The cores use {estimate.memory_use:.0%} of the bandwidth that they share; {cure}."
        return Bottleneck(f"{name} bandwidth", reason)
    pipe = max(busy_us, key=busy_us.__getitem__)
    name, cure = _PIPES[pipe]
    share = busy_us[pipe] / span_us
    if share < _BUSY:
        reason = f"The busiest pipe, {name}, works {share:.0%} of the time; use two buffers, or fewer waits."
        return Bottleneck("synchronisation", reason)
    if pipe == "V" and (lost := sum(c.us for c in estimate.bank_conflicts) / busy_us[pipe]) > _CONFLICTED:
        reason = f"They take {lost:.0%} of the vector time, most at {estimate.bank_conflicts[0].line}; move an operand."
        return Bottleneck("bank conflicts", reason)
    return Bottleneck(name, f"The {name} pipe works {share:.0%} of the time after set-up; {cure}.")
