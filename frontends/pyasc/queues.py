"""TQue, TQueBind and TBuf."""

import operator
from typing import Any, SupportsIndex

from tilemu.emulator.runtime.enums import TPosition
from tilemu.emulator.runtime.queues import PlainBuffer, Queue, route_of
from tilemu.emulator.runtime.tensors import Lease
from tilemu.frontends.pyasc.datatypes import DataType
from tilemu.frontends.pyasc.frames import here
from tilemu.frontends.pyasc.local_tensor import LocalTensor
from tilemu.frontends.pyasc.params import ShapeInfo
from tilemu.frontends.pyasc.scalars import int32
from tilemu.frontends.pyasc.unsupported import Unsupported


def _tensor(lease: Lease, dtype: Any) -> Any:
    """A tensor of the given type, or for the in-place calls, the given tensor pointed at the buffer."""
    if not isinstance(dtype, LocalTensor):
        return LocalTensor.whole(lease, DataType(dtype).dtype)
    dtype.view, dtype.lease = LocalTensor.whole(lease, dtype.view.dtype).view, lease
    return None


class TQueBind:
    """Buffers that pass data from one position to another. Up to `depth` tensors wait in it at a time."""

    init_buf_handle = init_start_buf_handle = Unsupported("custom buffer pools", "they need raw buffer handles")

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        self._queue = Queue(here(), (src, dst), operator.index(depth))

    def alloc_tensor(self, dtype: Any = None, *, tensor: LocalTensor | None = None) -> LocalTensor:
        """Take an idle buffer, once its last consumer is done. Given a tensor, point that one at it."""
        if type(dtype) is DataType and tensor is None:
            return LocalTensor.whole(self._queue.alloc(here()), dtype.dtype)
        return _tensor(self._queue.alloc(here()), tensor or dtype)  # type: ignore[no-any-return]

    def enque(
        self, tensor: LocalTensor, src_user_pos: TPosition | None = None, dst_user_pos: TPosition | None = None
    ) -> None:
        """Hand a tensor on to the consuming pipe."""
        route = None if src_user_pos is None or dst_user_pos is None else (src_user_pos, dst_user_pos)
        self._queue.enque(here(), tensor.lease, route)

    def deque(
        self,
        dtype: Any = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> LocalTensor:
        """Take the oldest tensor, once its producer is done. Given a tensor, wait for that one's producer."""
        if type(dtype) is DataType and src_user_pos is None and tensor is None:
            return LocalTensor.whole(self._queue.deque(here()), dtype.dtype)
        given = tensor or dtype
        route = None if src_user_pos is None or dst_user_pos is None else (src_user_pos, dst_user_pos)
        lease = given.lease if isinstance(given, LocalTensor) and given.lease.site else None  # if it has a buffer
        return _tensor(self._queue.deque(here(), route, lease), given)  # type: ignore[no-any-return]

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give a tensor's buffer back."""
        self._queue.free(here(), tensor.lease)

    def free_all_event(self) -> None:
        """Wait for the flags of all freed buffers, which releases their event ids."""
        self._queue.free_all_events(here())

    def get_tensor_count_in_que(self) -> int:
        """How many tensors wait for `deque`."""
        return int32(len(self._queue.queued))

    def has_tensor_in_que(self) -> bool:
        """Whether `deque` would find a tensor."""
        return bool(self._queue.queued)

    def vacant_in_que(self) -> bool:
        """Whether `enque` would find room."""
        return self._queue.has_room

    def has_idle_buffer(self) -> bool:
        """Whether `alloc_tensor` would find a buffer."""
        return self._queue.has_idle_buffer


class TQue(TQueBind):
    """A queue of inputs (VECIN), of outputs (VECOUT), or of data that only passes through (VECCALC)."""

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        self._queue = Queue(here(), route_of(pos), operator.index(depth))


class TBuf:
    """One buffer that synchronises nothing."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._plain = PlainBuffer(here(), pos)

    def get_with_offset(self, size: SupportsIndex | None, buf_offset: SupportsIndex, dtype: DataType) -> LocalTensor:
        """`size` elements, or all, from byte `buf_offset`."""
        count = None if size is None else operator.index(size)
        return LocalTensor.of(*self._plain.get(here(), DataType(dtype).dtype, count, operator.index(buf_offset)))

    def get(self, dtype: DataType, len: SupportsIndex | None = None, shape: Any = None) -> LocalTensor:
        """The first `len` elements, or all."""
        tensor = LocalTensor.of(*self._plain.get(here(), DataType(dtype).dtype, operator.index(len) if len else None))
        if shape is not None:
            tensor.set_shape_info(ShapeInfo(shape))
        return tensor

    alloc_tensor = deque = get

    def enque(self, tensor: LocalTensor) -> None:
        """Does nothing, as on the chip."""

    free_tensor = enque
