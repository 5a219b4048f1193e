"""An operator's definition, put together from what its OpDef and its registrations say as the host starts."""

import copy
import json
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from tilemu.frontends.ascendc.graph import ND

_OPTIONAL, _DYNAMIC = 1, 3  # ops::Option
_FOLLOWS_TYPE, _FOLLOWS_SHAPE = (0, 1), (0, 3)  # ops::FollowType
_ATTRIBUTE_KINDS = ("Bool", "Float", "Int", "String", "ListBool", "ListFloat", "ListInt")

Properties = dict[str, list[str]]  # the arguments of each call on a part


@dataclass(frozen=True)
class Parameter:
    """An input or an output."""

    name: str
    properties: Properties

    def _numbers(self, *names: str) -> list[int]:
        return next((list(json.loads(self.properties[name][0])) for name in names if name in self.properties), [])

    @property
    def is_optional(self) -> bool:
        return self._option == _OPTIONAL

    @property
    def is_list(self) -> bool:
        return self._option == _DYNAMIC

    @property
    def _option(self) -> int:
        return int(self.properties.get("ParamType", ["2"])[0])

    @property
    def dtypes(self) -> list[int]:
        return self._numbers("DataType", "DataTypeList")

    @property
    def goes_with_any(self) -> bool:
        """Whether each of its dtypes goes with each of the others', and not only with those at the same position."""
        return "DataTypeList" in self.properties

    @property
    def formats(self) -> list[int]:
        return self._numbers("Format", "FormatList") or [ND]

    @property
    def initial_value(self) -> float | None:
        return float(self.properties["InitValue"][0]) if "InitValue" in self.properties else None

    @property
    def is_sized_by_kernel(self) -> bool:
        return "OutputShapeDependOnCompute" in self.properties

    def follows(self, *, in_shape: bool) -> str | None:
        """The input whose shape, or else whose dtype, it has."""
        name, what = self.properties.get("Follow", (None, -1))
        return name if int(what) in (_FOLLOWS_SHAPE if in_shape else _FOLLOWS_TYPE) else None


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str  # as the definition has it, such as ListInt
    default: Any  # None: it must be given

    @classmethod
    def of(cls, name: str, properties: Properties) -> "Attribute":
        kind = next((kind for kind in _ATTRIBUTE_KINDS if kind in properties), "Int")
        if not (given := properties.get(kind)):
            is_optional = properties.get("AttrType") == [str(_OPTIONAL)]
            return cls(name, kind, ([] if "List" in kind else "" if kind == "String" else 0) if is_optional else None)
        if kind == "String":
            return cls(name, kind, given[0])
        value = json.loads(given[0].replace("inf", "Infinity").replace("-nan", "nan").replace("nan", "NaN"))
        return cls(name, kind, {"Bool": bool, "Float": float}.get(kind, copy.copy)(value))


@dataclass(frozen=True)
class Row:
    """One combination that an operator takes: the dtype and the format of each input, and then of each output."""

    dtypes: tuple[int, ...]
    formats: tuple[int, ...]


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: list[Parameter]
    outputs: list[Parameter]
    attributes: list[Attribute]
    properties: Properties  # its functions, and the settings of the chip's config

    @property
    def keywords(self) -> list[str]:
        """The names that a call can give."""
        return [parameter.name for parameter in self.inputs] + [attribute.name for attribute in self.attributes]

    def function(self, name: str, index: int = 0) -> int:
        """Its address in the host, or 0."""
        return int(self.properties[name][index]) if name in self.properties else 0

    def setting(self, name: str) -> str | None:
        return self.properties[name][0] if name in self.properties else None

    def needs_values(self, index: int) -> bool:
        """Whether the host reads this input's data."""
        lists = [self.setting(f"{step}InputsDataDependency") or "[]" for step in ("", "Tiling")]
        marks = {"ValueDepend", "Scalar"} & self.inputs[index].properties.keys()
        return bool(marks) or any(index in json.loads(text) for text in lists)

    def rows(self) -> list[Row]:
        parameters = [*self.inputs, *self.outputs]
        positions = {parameter.name: at for at, parameter in reversed(list(enumerate(self.inputs)))}
        leaders = [positions.get(p.follows(in_shape=False) or "", at) for at, p in enumerate(parameters)]
        if untyped := [parameters[at].name for at in leaders if not parameters[at].dtypes]:
            raise ValueError(f"the definition of {self.name} gives no DataType for {untyped[0]}")
        count = max((len(parameter.dtypes) for parameter in parameters if not parameter.goes_with_any), default=1)
        rows = []
        for index in range(max(count, 1)):
            formats = tuple(_at(parameters[at].formats, index) for at in leaders)
            choices = [p.dtypes if p.goes_with_any else [_at(p.dtypes or [0], index)] for p in parameters]
            rows += [Row(tuple(dtypes[at] for at in leaders), formats) for dtypes in product(*choices)]
        return list(dict.fromkeys(rows))


def _at(values: list[int], index: int) -> int:
    return values[min(index, len(values) - 1)]


@dataclass
class Registry:
    """All that a host has registered. definition.h says what a path is."""

    parts: dict[str, Properties] = field(default_factory=dict)
    configs: dict[tuple[str, str], dict[str, Properties]] = field(default_factory=dict)  # by operator and SoC
    tiling_structs: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [path for path, properties in self.parts.items() if "OpDef" in properties]

    def declare(self, path: str) -> None:
        self.parts.setdefault(path, {})

    def define(self, path: str, name: str, *values: str) -> None:
        self.parts[path][name] = list(values)

    def add_config(self, operator: str, soc: str, config: str) -> None:
        """A config is copied, since definitions change one and add it again."""
        self.configs[operator, soc.lower()] = copy.deepcopy(self._below(config))

    def tiling_struct(self, operator: str, struct: str) -> None:
        self.tiling_structs[operator] = struct.split("::")[-1]

    def _below(self, top: str) -> dict[str, Properties]:
        return {path.partition("/")[2]: part for path, part in self.parts.items() if path.partition("/")[0] == top}

    def definition(self, name: str, soc: str) -> Definition:
        config = self.configs.get((name, soc), {})
        own = self._below(name)
        parts = {path: own.get(path, {}) | config.get(path, {}) for path in own | config}

        def listed(kind: str) -> list[tuple[str, Properties]]:
            return [(path.partition("/")[2], part) for path, part in parts.items() if path.startswith(f"{kind}/")]

        inputs, outputs = ([Parameter(*part) for part in listed(kind)] for kind in ("input", "output"))
        return Definition(name, inputs, outputs, [Attribute.of(*part) for part in listed("attribute")], parts[""])
