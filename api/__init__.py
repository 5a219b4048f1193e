"""An emulator of the vector core and tile memory of Ascend NPUs."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name loads its module on first use, so a tiling query never pays for the emulator or JAX.
_HOMES = {
    "tiling": "tiling",
    "asc": "asc",
    "ascendc": "ascendc",
    "TilingError": "tiling",
    "capture": "emulator.settings",
    **dict.fromkeys(["output", "workspace"], "emulator.memory.gm"),
    "Run": "emulator.run",
    **dict.fromkeys(["Fault", "KernelError", "KernelWarning"], "emulator.faults"),
    "check": "checker",
    "dispatch": "kernels.dispatch",
    "each_tile": "kernels.tile_views",
    "explore": "explorer",
    "plot": "plot",
    **dict.fromkeys(["asinh", "atan", "exp", "log", "log_softmax", "softmax"], "kernels.operators"),
    "tiled": "kernels.user.tiled",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tilemu' has no attribute {name!r}")
    module = import_module(f"tilemu.{_HOMES[name]}")
    globals()[name] = module if name == _HOMES[name] else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: object) -> None:
    """`%load_ext tilemu` makes `import asc` and `%%ascendc` work in a notebook."""
    import_module("tilemu.compat").install()
    import_module("tilemu.frontends.ascendc.cells").register(shell)
