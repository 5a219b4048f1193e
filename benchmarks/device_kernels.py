"""The kernels that were timed on devices, rebuilt from the columns of device_timings.csv.

Each builder takes a row and the number of loop turns to run, and launches the kernel once.
"""

import json
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tilemu import asc
from tilemu.emulator.run import Run

Row = dict[str, str]
Builder = Callable[[Row, int], Run]

Event, Position, Pipe = asc.HardEvent, asc.TPosition, asc.PipeID
DTYPES = {"half": asc.float16, "float": asc.float32}


def launch(body: Callable[..., None], row: Row, *sizes: int) -> Run:
    """Run `body` on GlobalTensors of these lengths."""

    def rebuilt(*addresses: Any) -> None:
        tensors = [asc.GlobalTensor() for _ in addresses]
        for tensor, address in zip(tensors, addresses, strict=True):
            tensor.set_global_buffer(address)
        if row["l2"] == "bypass_inputs":
            for tensor in tensors[:2]:
                tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        body(int(asc.get_block_idx()), *tensors)

    arguments = [SimpleNamespace(shape=(size,), dtype=DTYPES[row["dtype"]].dtype) for size in sizes]
    run: Run = asc.jit(rebuilt)[int(row["cores"])](*arguments)
    return run


def shape_of(row: Row) -> list[int]:
    return [int(n) for n in row["shape"].split("x")]


def buffers_of(row: Row, length: int = 0) -> dict[str, list[Any]]:
    dtype, length = DTYPES[row["dtype"]], length or int(row["tile"])
    addresses = json.loads(row["ub_addr"])
    return {
        name: [asc.LocalTensor(dtype, Position.VECCALC, at, length) for at in addresses[name]] for name in addresses
    }


def share(total: int, parts: int, index: int) -> range:
    """The first parts take one more."""
    each, extra = divmod(total, parts)
    return range(index * each + min(index, extra), (index + 1) * each + min(index + 1, extra))


def stream(tiles: list[Any], sets: int, *stages: Callable[[int, Any], None]) -> None:
    """Load, compute and store each tile, in buffer sets that flags guard."""
    load, compute, store = stages
    for turn, tile in enumerate(tiles):
        which, reused, needed = turn % sets, turn >= sets, turn + sets < len(tiles)
        if reused:
            asc.wait_flag(Event.V_MTE2, which)
        load(which, tile)
        order(Event.MTE2_V, which)
        if reused:
            asc.wait_flag(Event.MTE3_V, which)
        compute(which, tile)
        if needed:
            asc.set_flag(Event.V_MTE2, which)
        order(Event.V_MTE3, which)
        store(which, tile)
        if needed:
            asc.set_flag(Event.MTE3_V, which)


def order(event: Any, which: int) -> None:
    asc.set_flag(event, which)
    asc.wait_flag(event, which)


def add_stream(row: Row, turns: int) -> Run:
    (rows, columns), tile = shape_of(row), int(row["tile"])

    def body(core: int, gx: Any, gy: Any, gz: Any) -> None:
        x, y, z = buffers_of(row).values()
        mine = share(rows, int(row["cores"]), core)
        starts = range(mine.start * columns, mine.stop * columns, tile)

        def load(which: int, part: range) -> None:
            asc.data_copy(x[which], gx[part.start], len(part))
            asc.data_copy(y[which], gy[part.start], len(part))

        def add(which: int, part: range) -> None:
            if row["ops"] == "Add":
                asc.add(z[which], x[which], y[which], len(part))
                return
            for i in range(len(part)):
                a, b = (asc.number(operand[which].get_value(i), asc.float32) for operand in (x, y))
                z[which].set_value(i, a + b)

        def store(which: int, part: range) -> None:
            asc.data_copy(gz[part.start], z[which], len(part))

        stream([range(at, min(at + tile, starts.stop)) for at in starts[:turns]], len(x), load, add, store)

    return launch(body, row, *[rows * columns] * 3)


def gm_read(row: Row, turns: int) -> Run:
    (rows, columns), params, cores = shape_of(row), json.loads(row["params"]), int(row["cores"])
    height, width, passes = params["bursts"], params["burst_bytes"] // 2, params["passes"]
    copy = asc.DataCopyExtParams(height, params["burst_bytes"], params["row_pitch_bytes"] - params["burst_bytes"], 0)
    strip = columns // 4 if params["order"] == "quarter4" else columns

    def body(core: int, source: Any) -> None:
        (dst,), tops = buffers_of(row)["dst"], list(share(rows, cores, core)[::height])
        if params["order"] in ("same", "rotated"):
            first = core * height if params["order"] == "rotated" else 0
            tops = [(first + top) % rows for top in range(0, rows, height)]
        offsets = (
            top * columns + left
            for first_column in range(0, columns, strip)
            for top in tops * passes
            for left in range(first_column, first_column + strip, width)
        )
        for _, offset in zip(range(turns), offsets, strict=False):
            asc.data_copy_pad(dst, source[offset], copy)

    return launch(body, row, rows * columns)


def relayout(row: Row, turns: int) -> Run:
    (rows, columns), params = shape_of(row), json.loads(row["params"])
    height, pitch = params["repeats"], params["dst_blk_stride"]
    width, strip, grid = int(row["tile"]) // height, 16, (6, 8)
    walk = asc.CopyRepeatParams(pitch, params["src_blk_stride"], params["dst_rep_stride"], params["src_rep_stride"])

    def body(core: int, source: Any, target: Any) -> None:
        src, dst = buffers_of(row, pitch * width).values()
        tops = [top * height for top in share(-(-rows // height), grid[0], core // grid[1])]
        lefts = [left * width for left in share(columns // width, grid[1], core % grid[1])]
        tiles = [SimpleNamespace(top=top, left=left, rows=min(height, rows - top)) for top in tops for left in lefts]

        def load(which: int, tile: Any) -> None:
            bursts = asc.DataCopyParams(tile.rows, width // strip, (columns - width) // strip, 0)
            asc.data_copy(src[which], source[tile.top * columns + tile.left], bursts)

        def move(which: int, tile: Any) -> None:
            asc.copy(dst[which], src[which], width, tile.rows, walk)

        def store(which: int, tile: Any) -> None:
            bursts = asc.DataCopyParams(width // strip, tile.rows, pitch - tile.rows, rows - tile.rows)
            asc.data_copy(target[tile.left * rows + tile.top * strip], dst[which], bursts)

        stream(tiles[:turns], len(src), load, move, store)

    return launch(body, row, rows * columns, rows * columns)


def bank(row: Row, turns: int) -> Run:
    params = json.loads(row["params"])
    walk = asc.BinaryRepeatParams(src0_blk_stride=params["src0_blk_stride"], src0_rep_stride=params["src0_rep_stride"])

    def body(core: int) -> None:
        (src0,), (src1,), (dst,) = buffers_of(row).values()
        for _ in range(turns):
            asc.add(dst, src0, src1, 64, params["repeats"], walk)

    return launch(body, row)


def vector_loop(row: Row, turns: int) -> Run:
    count, call = int(row["tile"]), getattr(asc, row["ops"].lower())

    def body(core: int, source: Any, target: Any) -> None:
        *inputs, z = (tensor for (tensor,) in buffers_of(row).values())
        for index, tensor in enumerate(inputs):
            asc.data_copy(tensor, source[index * count], count)
        for _ in range(turns):
            call(z, *inputs, count)
        asc.data_copy(target, z, count)

    return launch(body, row, 2 * count, count)


def copy_loop(row: Row, turns: int) -> Run:
    tile = int(row["tile"])

    def body(core: int, source: Any, target: Any) -> None:
        (buffer,) = buffers_of(row)["buf"]
        for turn in range(turns):
            asc.data_copy(buffer, source[turn * tile], tile)
            asc.pipe_barrier(Pipe.PIPE_MTE2)
            asc.data_copy(target[turn * tile], buffer, tile)
            asc.pipe_barrier(Pipe.PIPE_MTE3)

    return launch(body, row, *shape_of(row) * 2)


def scalar_chain(row: Row, turns: int) -> Run:
    def body(core: int, target: Any) -> None:
        value, result = asc.number(1, asc.float32), asc.LocalTensor(asc.float32, Position.VECOUT, 0, 8)
        for _ in range(turns):
            value = value * 0.5 + 0.25
        result.set_value(0, value)
        order(Event.S_MTE3, 0)
        asc.data_copy(target, result, 8)

    return launch(body, row, 8)


def empty(row: Row, turns: int) -> Run:
    return launch(lambda core: None, row)


def queued(row: Row, turns: int) -> Run:
    """Two inputs and an output, through TPipe queues."""
    total, tile, dtype = math.prod(shape_of(row)), int(row["tile"]), DTYPES[row["dtype"]]
    per_core = -(-total // (int(row["cores"]) * 512)) * 512
    compute: Callable[..., None] = asc.add if row["ops"] == "Add" else acos_grad

    def body(core: int, *tensors: Any) -> None:
        pipe, end = asc.TPipe(), min(total, (core + 1) * per_core)
        *inputs, output = queues = [asc.TQue(at) for at in (Position.VECIN, Position.VECIN, Position.VECOUT)]
        for queue in queues:
            pipe.init_buffer(queue, int(row["buffers"]), tile * dtype.sizeof())
        temporaries = [tensor for (tensor,) in list(buffers_of(row).values())[len(queues) :]]
        for start in range(core * per_core, end, tile)[:turns]:
            count = min(tile, end - start)
            for queue, source in zip(inputs, tensors, strict=False):
                loaded = queue.alloc_tensor(dtype)
                asc.data_copy(loaded, source[start], count)
                queue.enque(loaded)
            operands, z = [queue.deque(dtype) for queue in inputs], output.alloc_tensor(dtype)
            compute(z, *operands, *temporaries, count)
            output.enque(z)
            for queue, operand in zip(inputs, operands, strict=True):
                queue.free_tensor(operand)
            z = output.deque(dtype)
            asc.data_copy(tensors[-1][start], z, count)
            output.free_tensor(z)

    return launch(body, row, total, total, total)


def acos_grad(z: Any, y: Any, dy: Any, a: Any, b: Any, count: int) -> None:
    for call, *operands in (
        (asc.mul, a, y, y),
        (asc.muls, a, a, -1.0),
        (asc.adds, b, a, 1.0),
        (asc.sqrt, b, b),
        (asc.muls, a, dy, -1.0),
        (asc.div, z, a, b),
    ):
        call(*operands, count)
        asc.pipe_barrier(Pipe.PIPE_V)


def reduce(row: Row, turns: int) -> Run:
    """Each step sums the results of the one before, and a barrier follows it."""

    def body(core: int) -> None:
        tensors = [asc.LocalTensor(asc.float32, Position.VECCALC, 1024 * at, 256) for at in range(4)]
        for _ in range(turns):
            count = int(row["tile"])
            for name, src, dst in zip(row["ops"].split(";"), tensors, tensors[1:], strict=False):
                lanes, repeats = min(count, 64), -(-count // 64)
                if name == "WholeReduceSum":
                    asc.whole_reduce_sum(dst, src, lanes, repeats, 1, 1, 8)
                else:
                    asc.block_reduce_sum(dst, src, repeats, lanes, 1, 1, 8)
                asc.pipe_barrier(Pipe.PIPE_V)
                count = repeats if name == "WholeReduceSum" else -(-count // 8)

    return launch(body, row)


def single_pipe(row: Row, turns: int) -> Run:
    return (copy_loop if row["ops"] == "DataCopy" else scalar_chain)(row, turns)


BUILDERS: dict[str, Builder] = {
    "add_stream": add_stream,
    "gm_read": gm_read,
    "relayout": relayout,
    "bank": bank,
    "vector_loop": vector_loop,
    "single_pipe": single_pipe,
    "launch": empty,
    "short_kernel": queued,
    "reduce": reduce,
}
