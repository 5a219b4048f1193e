"""What the two race checks find within one core. The machine decides whether a compiler would have cured it."""

from collections.abc import Callable
from typing import NamedTuple

from tilemu.emulator.memory.ub import Buffer
from tilemu.emulator.sites import Site


class Hazard(NamedTuple):
    """Two pipes touch the same bytes, one of them writing, and nothing orders them."""

    pipe: int
    earlier_pipe: int
    earlier_time: int
    earlier_site: Site
    buffer: Buffer | None  # None: the bytes are in GM
    describe: Callable[[], str]
