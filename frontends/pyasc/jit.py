"""@asc.jit: kernels, their launch, and calls between them."""

from __future__ import annotations

import builtins
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from tilemu.emulator.faults import KernelError
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.scheduler import execute
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.run import Run
from tilemu.emulator.runtime.enums import KernelType
from tilemu.frontends.pyasc import control
from tilemu.frontends.pyasc.allocators import LocalTensorAuto
from tilemu.frontends.pyasc.arguments import HOST_NUMBERS, Arguments
from tilemu.frontends.pyasc.frames import SiteFinder, finder, user_frames, warn_unportable
from tilemu.frontends.pyasc.insert_sync import PyascPolicy
from tilemu.frontends.pyasc.portability.expressions import closure_of
from tilemu.frontends.pyasc.portability.launches import findings
from tilemu.frontends.pyasc.scalars import as_runtime
from tilemu.frontends.pyasc.state import CoreState, LaunchState, state
from tilemu.frontends.pyasc.watchdog import watching_for_idle_loops
from tilemu.kernels.callers import caller_site

P = ParamSpec("P")
R = TypeVar("R")

# kernel_type, insert_sync and auto_sync change what a kernel does; the rest only steer pyasc's compiler.
OPTIONS = frozenset(
    "kernel_type insert_sync auto_sync auto_sync_log verify_sync debug opt_level always_compile run_passes strip_loc "
    "print_ir_before_all bisheng_options matmul_cube_only capture_exceptions ir_multithreading".split()
)


class Kernel(Generic[P, R]):
    """`kernel[cores](...)` launches it, and gives a Run. Another kernel calls it like a function."""

    def __init__(self, fn: Any, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn, self.options = fn, options
        self.signature = inspect.signature(fn)
        if unknown := options.keys() - OPTIONS:
            raise TypeError(f"asc.jit has no option {min(unknown)!r}; it has {', '.join(sorted(OPTIONS))}")
        if clash := self.signature.parameters.keys() & (OPTIONS | {"core_num", "stream"}):
            raise TypeError(f"{fn.__name__} has a parameter {min(clash)!r}, which is the name of a launch option")
        parameters = self.signature.parameters
        self.constants = {name for name, parameter in parameters.items() if "ConstExpr" in str(parameter.annotation)}
        self.is_constant = [name in self.constants for name in parameters]
        self.body = _with_kernel_builtins(fn)

    def __reduce__(self) -> Any:
        module, name = self.fn.__module__, self.fn.__qualname__
        importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is self
        return name if importable else (Kernel, (self.fn, self.options))

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<kernel {self.fn.__name__}; launch it as {self.fn.__name__}[cores](...)>"

    def __getitem__(self, config: Any) -> Callable[..., Run]:
        cores = config[0] if isinstance(config, tuple) and config else config  # the stream makes no difference
        if isinstance(cores, bool) or not hasattr(cores, "__index__"):
            raise TypeError(f"the number of cores must be an integer, not {cores!r}")
        return functools.partial(self._launch, operator.index(cores))

    def _launch(self, blocks: int, /, *args: Any, **kwargs: Any) -> Run:
        options = self.options | {name: kwargs.pop(name) for name in OPTIONS & kwargs.keys()}
        kernel_type = options.get("kernel_type") or KernelType.AIV_ONLY
        if kernel_type.name in ("AIC_ONLY", "MIX_AIC_HARD_SYNC", "MIX_AIC_1_0"):
            out_of_scope(f"kernels of type {kernel_type.name}")
        insert_sync = options.get("insert_sync")
        if insert_sync is None and self._uses_automatic_tensors(set()):
            insert_sync = True
        policy, site = PyascPolicy(options.get("auto_sync") in (None, True), insert_sync), caller_site()
        per_block = 2 if kernel_type == KernelType.MIX_AIC_1_2 else 1
        vector_only = options.get("kernel_type") == KernelType.AIV_ONLY
        launch = Launch(self.fn.__name__, blocks, site, per_block=per_block, vector_only=vector_only, policy=policy)
        arguments = Arguments(launch, self.signature, self.constants, args, kwargs)
        shared, sites = LaunchState(policy), SiteFinder(site)
        unportable = findings(self, arguments.bound.arguments)

        def run_core(core: Core) -> None:
            state.set(own := CoreState(shared))
            finder.set(sites)
            bound = arguments.for_one_core()
            while unportable:  # the first core reports them
                warn_unportable(*unportable.pop(0))
            self._call(*bound.args, **bound.kwargs)
            if own.pipe:
                own.pipe.destroy(site)

        try:
            with watching_for_idle_loops(launch.settings.budget):
                run = execute(launch, run_core)
        except KernelError as error:
            error.__traceback__ = user_frames(error.__traceback__)
            raise
        arguments.keep_writes()
        return run

    def _uses_automatic_tensors(self, seen: set[object]) -> bool:
        """Whether this kernel, or one that it can call, names LocalTensorAuto."""
        seen.add(self)
        names = self.fn.__code__.co_names
        found = [self.fn.__globals__.get(name) for name in names]
        found += closure_of(self.fn).values()
        found += [vars(module).get(name) for module in found if isinstance(module, ModuleType) for name in names]
        return any(
            value is LocalTensorAuto
            or (isinstance(value, Kernel) and value not in seen and value._uses_automatic_tensors(seen))
            for value in found
        )

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a function on the current core. Numbers become runtime values, unless they are ConstExpr."""
        state.get().launch  # noqa: B018 - raises outside a kernel
        if kwargs or len(args) != len(self.is_constant):
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
            kwargs = {name: v if name in self.constants else as_runtime(v) for name, v in bound.kwargs.items()}
        values = [
            as_runtime(value) if isinstance(value, HOST_NUMBERS) and not constant else value
            for value, constant in itertools.zip_longest(args, self.is_constant[: len(args)])
        ]
        return self.body(*values, **kwargs)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    else:
        __call__ = _call


def _with_kernel_builtins(fn: Any) -> FunctionType:
    """A function takes its builtins from its globals when it is made, so the swap need only last a moment."""
    scope = fn.__globals__
    usual = scope.get("__builtins__", builtins)
    scope["__builtins__"] = vars(builtins) | {"range": control.range}
    try:
        body = FunctionType(fn.__code__, scope, fn.__name__, fn.__defaults__, fn.__closure__)
    finally:
        scope["__builtins__"] = usual
    body.__kwdefaults__ = fn.__kwdefaults__
    return body


@overload
def jit(fn: Callable[P, R], **options: Any) -> Kernel[P, R]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make a function a kernel, or a function that kernels call: `@jit` or `@jit(auto_sync=False)`."""
    return functools.partial(Kernel, options=options) if fn is None else Kernel(fn, options)
