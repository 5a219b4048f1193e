"""The parameter structs that pyasc builds otherwise than the API does. Each gives the API's as `plain`."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

from tilemu.emulator.runtime import params
from tilemu.emulator.runtime.enums import DataFormat
from tilemu.emulator.runtime.tensors import LocalTensor
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.scalars import int32


class DataCopyPadExtParams(NamedTuple):
    """How `data_copy_pad` pads each burst. The paddings count elements."""

    dtype: DataType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0

    @property
    def plain(self) -> params.DataCopyPadExtParams:
        return tuple.__new__(params.DataCopyPadExtParams, self[1:])


@dataclass(init=False, unsafe_hash=True)
class ShapeInfo:
    """A tensor's shape in elements: as it lies in memory, and without its padding."""

    plain: params.ShapeInfo

    def __init__(
        self,
        shape: Iterable[SupportsIndex] = (),
        original_shape: Iterable[SupportsIndex] | None = None,
        data_format: DataFormat | None = None,
    ) -> None:
        dims = tuple(map(operator.index, shape))
        original_dims = dims if original_shape is None else tuple(map(operator.index, original_shape))
        self.plain = params.ShapeInfo(dims, original_dims, data_format or DataFormat.ND)

    def shape(self, dim: SupportsIndex) -> int:
        """The length of an axis, with its padding."""
        return int32(self.plain.dims[dim])

    def original_shape(self, dim: SupportsIndex) -> int:
        """The length of an axis, without its padding."""
        return int32(self.plain.original_dims[dim])


STANDS_FOR: dict[type, type] = {DataCopyPadExtParams: params.DataCopyPadExtParams, ShapeInfo: params.ShapeInfo}


def get_shape_size(shape_info: ShapeInfo) -> int:
    """The number of elements, with padding."""
    return int32(math.prod(shape_info.plain.dims) if shape_info.plain.dims else 0)


def MrgSortSrcList(
    dtype: DataType,
    src1: LocalTensor,
    src2: LocalTensor,
    src3: LocalTensor | None = None,
    src4: LocalTensor | None = None,
) -> list[LocalTensor]:
    """The sorted lists that `mrg_sort` merges."""
    return [src for src in (src1, src2, src3, src4) if src is not None]
