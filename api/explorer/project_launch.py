"""An operator project as a launch function, whose parameters are its shape, dtype, attributes and macros."""

from typing import Any

import numpy as np

from tilemu.emulator.dtypes import as_dtype
from tilemu.frontends.ascendc.projects.operators import Operator
from tilemu.tiling.sizes import dimensions


class ProjectLaunch:
    def __init__(self, operator: Operator, axes: dict[str, Any], shape: Any, dtype: object) -> None:
        self.__name__, self._fixed = operator.__name__, {"shape": shape, "dtype": dtype}
        if missing := [name for name, value in self._fixed.items() if value is None and name not in axes]:
            raise TypeError(f"exploring {self.__name__} needs {missing[0]}=, or values for {missing[0]!r} in the space")
        keywords = [*self._fixed, *operator.definition.keywords]
        self._macros = [name for name in axes if name not in keywords]
        operator.check_macros(self._macros)
        self._builds: dict[tuple[Any, ...], Operator] = {(): operator}

    def __call__(self, **point: Any) -> None:
        values = tuple(point.pop(name) for name in self._macros)
        if values not in self._builds:
            self._builds[values] = self._builds[()].with_defines(**dict(zip(self._macros, values, strict=True)))
        operator = self._builds[values]
        shape, dtype = (point.pop(name, value) for name, value in self._fixed.items())
        inputs = [parameter for parameter in operator.definition.inputs if not parameter.is_optional]
        names = [parameter.name for parameter in inputs if parameter.name not in point]
        is_one_shape = not (isinstance(shape, list | tuple) and shape and isinstance(shape[0], list | tuple))
        shapes = [shape] * len(names) if is_one_shape else shape
        dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(names)
        if not len(names) == len(shapes) == len(dtypes):
            raise TypeError(f"give one shape and dtype for all inputs of {operator!r}, or a list of one for each")
        # Ones are in the domain of most functions, and a broadcast view takes no memory until a point needs data.
        arrays = (np.broadcast_to(np.ones((), as_dtype(t)), dimensions(s)) for s, t in zip(shapes, dtypes, strict=True))
        point.update(zip(names, arrays, strict=True))
        operator(**point)
