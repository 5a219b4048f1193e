"""Ascend C in C++: `load` compiles kernels to launch from Python, and `operator` a whole project to call."""

import sys

from tilemu.frontends.ascendc import cells
from tilemu.frontends.ascendc.compiler import CompileError
from tilemu.frontends.ascendc.program import Kernel, Program, load
from tilemu.frontends.ascendc.projects.host import Tiling
from tilemu.frontends.ascendc.projects.operators import Operator, operator

__all__ = ["CompileError", "Kernel", "Operator", "Program", "Tiling", "load", "operator"]

# In a notebook, importing this module is enough for %%ascendc.
if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    cells.register(_shell)
