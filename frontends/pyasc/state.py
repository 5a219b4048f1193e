"""What pyasc's way of translating a kernel makes this front end remember while it runs."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import cast

from tilemu.emulator.memory.ub import Buffer
from tilemu.emulator.reporting import NoCore
from tilemu.emulator.runtime.allocators import Pipe
from tilemu.emulator.sites import Site
from tilemu.frontends.pyasc.global_tensor import GlobalAddress
from tilemu.frontends.pyasc.insert_sync import PyascPolicy


@dataclass
class LaunchState:
    policy: PyascPolicy
    workspace: GlobalAddress | None = None


@dataclass
class CoreState:
    launch: LaunchState
    pipe: Pipe | None = None
    tpipe: object = None  # the kernel's handle on `pipe`
    automatic: dict[tuple[Site, tuple[int, ...]], Buffer] = field(default_factory=dict)  # by site and `unrolled`
    unrolled: list[int] = field(default_factory=list)  # the indices of the unrolled loops that the core is in


state: ContextVar[CoreState] = ContextVar("tilemu.pyasc", default=cast(CoreState, NoCore()))  # noqa: B039
