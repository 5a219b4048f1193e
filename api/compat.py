"""Lets code written for pyasc run unedited: `import asc` gives tilemu, and torch's "npu" device lies on the CPU."""

import importlib
import re
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tilemu.frontends.pyasc.unsupported import Unsupported

_MODULES = re.compile(
    r"asc(\.adv|\.experimental(\.asctile.*)?|\.runtime(\.config|\.jit)?|\.lib(\.host|\.runtime(\.interface|\.support)?)?"
    r"|\.language(\.(adv|basic|core|fwk)(\.[a-z_]+)?)?)?|asctile.*|torch_npu(\.npu|\.contrib(\.transfer_to_npu)?)?"
)
_HOST_MODULES = {
    "asc": "tilemu.asc",
    "asc.adv": "tilemu.asc.adv",
    "asc.language.adv": "tilemu.asc.adv",
    "asc.runtime.config": "tilemu.asc.config",
    "asc.lib.runtime": "tilemu.frontends.pyasc.device",
}
_OUT_OF_SCOPE = {
    "asc.lib.host": "it computes tilings for the cube core",
    "asctile": "it is a separate language",
    "asc.experimental.asctile": "it is a separate language",
}


class _Finder(MetaPathFinder, Loader):
    """pyasc spreads its names over many modules. Each of them is a window on one of tilemu's."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if _MODULES.fullmatch(name):
            return ModuleSpec(name, self, is_package=True)
        if name == "torch" and "torch" not in sys.modules:
            return self._torch_spec(path)
        return None

    def _torch_spec(self, path: Sequence[str] | None) -> ModuleSpec | None:
        """torch as usual, then patched; this way a script that never imports it does not wait for it."""
        others = (finder.find_spec("torch", path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                _patch_torch()

            spec.loader.exec_module = load_and_patch  # type: ignore[method-assign]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name.startswith("torch_npu"):
            npu = importlib.import_module("torch").npu
            vars(module).update({key: value for key, value in vars(npu).items() if key[0] != "_"}, npu=npu)
            return
        for prefix, reason in _OUT_OF_SCOPE.items():
            if name.startswith(prefix):
                vars(module).update(__getattr__=Unsupported(name, reason).__getattr__)
                return
        prefix = max((prefix for prefix in _HOST_MODULES if f"{name}.".startswith(f"{prefix}.")), key=len)
        home = importlib.import_module(_HOST_MODULES[prefix])
        public = {key: value for key, value in vars(home).items() if not key.startswith("_")}

        def find_lazily(attribute: str) -> Any:
            if not hasattr(home, attribute) and name.count(".") < 2 and _MODULES.fullmatch(f"{name}.{attribute}"):
                return importlib.import_module(f"{name}.{attribute}")
            return getattr(home, attribute)

        vars(module).update({key: value for key, value in public.items() if not isinstance(value, ModuleType)})
        vars(module).update(__getattr__=find_lazily)


def _patch_torch() -> None:
    importlib.import_module("tilemu.frontends.pyasc.torch_npu").install()


def install() -> None:
    """Do this once, before the user's code is imported; it lasts for the process."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        if "torch" in sys.modules:
            _patch_torch()
