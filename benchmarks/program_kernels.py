"""Kernels that make the same calls as the programs of program_timings.csv. They run without data.

Each builder takes a row, and gives the length of the kernel's long loop and a function that launches the kernel with
that loop cut to some turns.
"""

import json
import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from device_kernels import Position, Row, share

from tilemu import asc
from tilemu.emulator.run import Run

HALF, FLOAT, BYTE = asc.float16, asc.float32, asc.uint8
TILE, WIDE_ROW, NARROW_ROW = 8192, 384, 32
WIDEN, NARROW = asc.RoundMode.CAST_NONE, asc.RoundMode.CAST_RINT

Port = tuple[Any, int]  # the dtype and the elements of one tile
Compute = Callable[..., None]


class Loop(NamedTuple):
    turns: int
    launch: Callable[[int], Run]


def elements(row: Row) -> int:
    return math.prod(json.loads(row["shapes"].split(";")[0]))


def stream(
    row: Row,
    ports: list[Port],
    items: int,
    compute: Compute,
    turns: int,
    *,
    plain: tuple[Port, ...] = (),
    even: bool = False,
    queues_result: bool = True,
    prepare: Compute = lambda *buffers: None,
) -> Run:
    """Take `items` tiles through two-buffer queues. The last port is the output; `plain` are the other buffers."""
    cores = int(row["cores"])
    each = -(-items // cores)
    spans = [share(items, cores, core) if even else range(items)[core * each :][:each] for core in range(cores)]

    def rebuilt(tiling: Any, *addresses: Any) -> None:
        fields, *tensors = [asc.GlobalTensor() for _ in range(1 + len(addresses))]
        for tensor, address in zip((fields, *tensors), (tiling, *addresses), strict=True):
            tensor.set_global_buffer(address)
        for field in range(4):
            fields.get_value(field)
        core, pipe = int(asc.get_block_idx()), asc.TPipe()
        *inputs, output = queues = [*(asc.TQue(Position.VECIN) for _ in ports[1:]), asc.TQue(Position.VECOUT)]
        for queue, (dtype, count) in zip(queues, ports, strict=True):
            pipe.init_buffer(queue, 2, count * dtype.sizeof())
        buffers = []
        for dtype, count in plain:
            pipe.init_buffer(buffer := asc.TBuf(Position.VECCALC), count * dtype.sizeof())
            buffers.append(buffer.get(dtype))
        copies = [asc.DataCopyExtParams(1, count * dtype.sizeof()) for dtype, count in ports]
        prepare(*buffers)
        for item in spans[core][:turns]:
            for queue, (dtype, count), source, copy in zip(inputs, ports, tensors, copies, strict=False):
                asc.data_copy_pad(tile := queue.alloc_tensor(dtype), source[item * count], copy)
                queue.enque(tile)
            tiles = [queue.deque(dtype) for queue, (dtype, _) in zip(inputs, ports, strict=False)]
            dtype, count = ports[-1]
            if queues_result:
                compute(result := output.alloc_tensor(dtype), *tiles, *buffers)
                output.enque(result)
                for queue, tile in zip(inputs, tiles, strict=True):
                    queue.free_tensor(tile)
                result = output.deque(dtype)
            else:  # a row is widened, worked on in float and narrowed; no flag orders its store
                asc.cast(buffers[0], tiles[0], WIDEN, count)
                inputs[0].free_tensor(tiles[0])
                compute(*buffers)
                asc.cast(result := output.alloc_tensor(dtype), buffers[1], NARROW, count)
            asc.data_copy_pad(tensors[-1][item * count], result, copies[-1])
            output.free_tensor(result)

    sizes = [(asc.uint32, 8), *((dtype, count * items) for dtype, count in ports)]
    run: Run = asc.jit(rebuilt)[cores](*(SimpleNamespace(shape=(size,), dtype=dtype.dtype) for dtype, size in sizes))
    return run


def tiles_of(row: Row, ports: list[Port], compute: Compute, **options: Any) -> Loop:
    items = elements(row) // ports[0][1]
    return Loop(-(-items // int(row["cores"])), partial(stream, row, ports, items, compute, **options))


def elementwise(inputs: int, dtype: Any, compute: Compute, temporaries: int = 0) -> Callable[[Row], Loop]:
    return lambda row: tiles_of(row, [(dtype, TILE)] * (inputs + 1), compute, plain=((HALF, TILE),) * temporaries)


def add_four(y: Any, a: Any, b: Any, c: Any, d: Any, total: Any) -> None:
    asc.add(total, a, b, TILE)
    asc.add(total, total, c, TILE)
    asc.add(y, total, d, TILE)


def one_minus(y: Any, x: Any, wide: Any, ones: Any, result: Any) -> None:
    asc.cast(wide, x, WIDEN, TILE)
    asc.duplicate(ones, 1.0, TILE)
    asc.sub(result, ones, wide, TILE)
    asc.cast(y, result, WIDEN, TILE)


def either(y: Any, a: Any, b: Any, wide_a: Any, wide_b: Any, result: Any) -> None:
    asc.cast(wide_a, a, WIDEN, TILE)
    asc.cast(wide_b, b, WIDEN, TILE)
    asc.max(result, wide_a, wide_b, TILE)
    asc.cast(y, result, WIDEN, TILE)


def divide_rows(row: Row) -> Loop:
    width = 256

    def compute(y: Any, x: Any, divisors: Any) -> None:
        for at in range(0, TILE, width):
            asc.duplicate(y[at], divisors.get_value(at // width), width)
            asc.div(y[at], x[at], y[at], width)

    return tiles_of(row, [(HALF, TILE), (HALF, TILE // width), (HALF, TILE)], compute)


def inner_loop(row: Row, ports: list[Port], turns: int, compute: Compute) -> Loop:
    """The long loop is the one inside each tile."""
    items = elements(row) // TILE
    return Loop(turns, lambda cut: stream(row, ports, items, partial(compute, cut), items))


def equal(row: Row) -> Loop:
    def compute(turns: int, y: Any, a: Any, b: Any) -> None:
        for at in range(0, 128 * turns, 128):
            asc.compare(y[at], a[at], b[at], asc.CMPMODE.EQ, 128)
            for byte in range(15, -1, -1):
                bits = y.get_value(at + byte)
                for bit in range(8):
                    y.set_value(at + 8 * byte + bit, bits)

    return inner_loop(row, [(HALF, TILE), (HALF, TILE), (BYTE, TILE)], TILE // 128, compute)


def where(row: Row) -> Loop:
    def compute(turns: int, y: Any, condition: Any, a: Any, b: Any) -> None:
        asc.cast(y, condition, WIDEN, TILE)
        for at in range(8 * turns):
            _, chosen, _ = (tensor.get_value(at) for tensor in (y, a, b))
            y.set_value(at, chosen)

    return inner_loop(row, [(BYTE, TILE), *[(HALF, TILE)] * 3], TILE // 8, compute)


def expand(row: Row) -> Loop:
    def compute(y: Any, x: Any) -> None:
        asc.duplicate(y, x.get_value(0), WIDE_ROW)

    return tiles_of(row, [(HALF, 1), (HALF, WIDE_ROW)], compute, even=True)


def reduce_sum(row: Row) -> Loop:
    compute = partial(asc.reduce_sum, count=WIDE_ROW)
    return tiles_of(row, [(HALF, WIDE_ROW), (HALF, 1)], compute, plain=((HALF, WIDE_ROW),), even=True)


def row_by_row(row: Row, compute: Compute, floats: int = 4, **options: Any) -> Loop:
    plain = ((FLOAT, NARROW_ROW),) * floats
    return tiles_of(row, [(HALF, NARROW_ROW)] * 2, compute, plain=plain, queues_result=False, **options)


def softmax_row(x: Any, y: Any, one: Any, work: Any) -> None:
    asc.reduce_max(one, x, work, NARROW_ROW)
    asc.adds(y, x, one.get_value(0) * -1.0, NARROW_ROW)
    asc.exp(y, y, NARROW_ROW)
    asc.reduce_sum(one, y, work, NARROW_ROW)
    asc.muls(y, y, 1.0 / one.get_value(0), NARROW_ROW)


def normalise_row(x: Any, y: Any, one: Any, work: Any, *weight_and_bias: Any) -> None:
    asc.reduce_sum(one, x, work, NARROW_ROW)
    asc.adds(y, x, one.get_value(0) * -0.5, NARROW_ROW)
    asc.mul(work, y, y, NARROW_ROW)
    asc.reduce_sum(one, work, x, NARROW_ROW)
    asc.duplicate(work, one.get_value(0) * 0.5 + 1.0, NARROW_ROW)
    asc.sqrt(work, work, NARROW_ROW)
    asc.duplicate(work, 1.0 / work.get_value(0), NARROW_ROW)
    asc.mul(y, y, work, NARROW_ROW)
    for call, operand in zip((asc.mul, asc.add), weight_and_bias, strict=False):
        call(y, y, operand, NARROW_ROW)


def layernorm(row: Row) -> Loop:
    def widen_weights(source: Any, *buffers: Any) -> None:
        for at in range(NARROW_ROW):
            for target in buffers[-2:]:
                target.set_value(at, source.get_value(at))

    def whole_tile(turns: int, y: Any, x: Any, wide_x: Any, wide_y: Any, one: Any, work: Any) -> None:
        asc.cast(wide_x, x, WIDEN, TILE)
        for at in range(0, NARROW_ROW * turns, NARROW_ROW):
            normalise_row(wide_x[at], wide_y[at], one, work)
        asc.cast(y, wide_y, NARROW, TILE)

    if "third version" in row["note"]:
        return row_by_row(row, normalise_row, floats=6, prepare=widen_weights)
    if "second version" in row["note"]:
        return row_by_row(row, normalise_row)
    items, plain = elements(row) // TILE, ((FLOAT, TILE),) * 2 + ((FLOAT, NARROW_ROW),) * 2
    launch = partial(stream, row, [(HALF, TILE)] * 2, items, turns=items, plain=plain)
    return Loop(TILE // NARROW_ROW, lambda cut: launch(partial(whole_tile, cut)))


PROGRAMS: dict[str, Callable[[Row], Loop]] = {
    "add of 4 inputs": elementwise(4, HALF, add_four, temporaries=1),
    "mul": elementwise(2, HALF, partial(asc.mul, count=TILE)),
    "relu": elementwise(1, HALF, partial(asc.relu, count=TILE)),
    "not": elementwise(1, BYTE, one_minus, temporaries=3),
    "or": elementwise(2, BYTE, either, temporaries=3),
    "div": divide_rows,
    "equal": equal,
    "where": where,
    "expand": expand,
    "reduce_sum": reduce_sum,
    "softmax": lambda row: row_by_row(row, softmax_row),
    "layernorm": layernorm,
}
