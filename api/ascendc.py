"""Ascend C in C++: compile kernels with `load`, and launch them from Python."""

import sys

from tilemu.frontends.ascendc import cells
from tilemu.frontends.ascendc.compiler import CompileError
from tilemu.frontends.ascendc.program import Kernel, Program, load

__all__ = ["CompileError", "Kernel", "Program", "load"]

# In a notebook, importing this module is enough for %%ascendc.
if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    cells.register(_shell)
