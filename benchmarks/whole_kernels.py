"""Whole kernels as a user would write them, each with its inputs and its result in float64 NumPy.

`triton_twins.py` has the same algorithms on the same tiles, under the same names.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from tilemu import asc

F16, F32 = asc.float16, asc.float32
CORES = 40
LONGEST_ROW = 4096  # of the packed softmax
PIECE = 8192  # logits that cross-entropy reads at a time
TOP = 8
BAND = 16  # rows of attention scores in a tile
SCALE = 0.125


@asc.jit
def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def floats(pipe, count: int):
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, count * 4)
    return buffer.get(F32)


@asc.jit
def load(queue, source, count: int):
    tensor = queue.alloc_tensor(source.dtype)
    span = asc.DataCopyExtParams(1, count * source.dtype.sizeof(), 0, 0)
    asc.data_copy_pad(tensor, source, span, asc.DataCopyPadExtParams(source.dtype))
    queue.enque(tensor)
    return queue.deque(source.dtype)


@asc.jit
def store(queue, target, tensor, count: int):
    queue.enque(tensor)
    tensor = queue.deque(target.dtype)
    asc.data_copy_pad(target, tensor, asc.DataCopyExtParams(1, count * target.dtype.sizeof(), 0, 0))
    queue.free_tensor(tensor)


@asc.jit
def packed_kernel(x, starts, y, rows: int):
    x_gm, starts_gm, y_gm, pipe = in_gm(x), in_gm(starts), in_gm(y), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, LONGEST_ROW * 4)
    pipe.init_buffer(out_queue, 2, LONGEST_ROW * 4)
    scratch, result = floats(pipe, 256), floats(pipe, 8)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        start = starts_gm.get_value(row)
        count = starts_gm.get_value(row + 1) - start
        values, out = load(in_queue, x_gm[start:], count), out_queue.alloc_tensor(F32)
        asc.reduce_max(result, values, scratch, count)
        asc.adds(out, values, result.get_value(0) * -1.0, count)
        in_queue.free_tensor(values)
        asc.exp(out, out, count)
        asc.reduce_sum(result, out, scratch, count)
        asc.muls(out, out, 1.0 / result.get_value(0), count)
        store(out_queue, y_gm[start:], out, count)


def packed(x, starts):
    y = np.empty_like(x)
    packed_kernel[CORES](x, starts, y, starts.size - 1)
    return (y,)


def packed_inputs(rng, rows):
    lengths = rng.choice(LONGEST_ROW, rows, replace=False) + 1
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    return rng.standard_normal(starts[-1], np.float32), starts


def packed_in_numpy(x, starts):
    return (np.concatenate([special.softmax(row) for row in np.split(x.astype(float), starts[1:-1])]),)


@asc.jit
def cross_entropy_kernel(logits, labels, losses, rows: int, classes: int):
    logits_gm, labels_gm, losses_gm, pipe = in_gm(logits), in_gm(labels), in_gm(losses), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, PIECE * 2)
    pipe.init_buffer(out_queue, 2, 32)
    values, scratch, result = floats(pipe, PIECE), floats(pipe, 512), floats(pipe, 8)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        label = labels_gm.get_value(row)
        largest, total, picked = asc.number(-3.0e38, F32), asc.number(0.0, F32), asc.number(0.0, F32)
        for column in range(0, classes, PIECE):
            count = classes - column
            if count > PIECE:
                count = asc.number(PIECE, asc.int32)
            piece = load(in_queue, logits_gm[row * classes + column :], count)
            asc.cast(values, piece, asc.RoundMode.CAST_NONE, count)
            in_queue.free_tensor(piece)
            if label >= column and label < column + count:
                picked = values.get_value(label - column)
            asc.reduce_max(result, values, scratch, count)
            new_largest = result.get_value(0)
            if new_largest < largest:
                new_largest = largest
            result.set_value(0, largest - new_largest)
            asc.exp(result, result, 1)
            total = total * result.get_value(0)
            asc.adds(values, values, new_largest * -1.0, count)
            asc.exp(values, values, count)
            asc.reduce_sum(result, values, scratch, count)
            total = total + result.get_value(0)
            largest = new_largest
        loss = out_queue.alloc_tensor(F32)
        result.set_value(0, total)
        asc.ln(loss, result, 1)
        asc.adds(loss, loss, largest - picked, 1)
        store(out_queue, losses_gm[row:], loss, 1)


def cross_entropy(logits, labels):
    losses = np.empty(len(labels), np.float32)
    cross_entropy_kernel[CORES](logits, labels, losses, *logits.shape)
    return (losses,)


def cross_entropy_inputs(rng, rows, classes=50_257):
    return rng.standard_normal((rows, classes), np.float32).astype(np.float16), rng.integers(0, classes, rows, np.int32)


def cross_entropy_in_numpy(logits, labels):
    return (-special.log_softmax(logits.astype(float), axis=1)[np.arange(len(labels)), labels],)


@asc.jit
def top_k_kernel(scores, values, indices, rows: int, columns: int):
    """Takes the largest score and strikes it out, TOP times a row."""
    scores_gm, values_gm, indices_gm, pipe = in_gm(scores), in_gm(values), in_gm(indices), asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    value_queue, index_queue = asc.TQue(asc.TPosition.VECOUT, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, columns * 4)
    pipe.init_buffer(value_queue, 2, TOP * 4)
    pipe.init_buffer(index_queue, 2, TOP * 4)
    scratch, result = floats(pipe, 256), floats(pipe, 8)
    result_bits = result.reinterpret_cast(asc.int32)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        left = load(in_queue, scores_gm[row * columns :], columns)
        best, where = value_queue.alloc_tensor(F32), index_queue.alloc_tensor(asc.int32)
        for rank in range(TOP):
            asc.reduce_max(result, left, scratch, columns, cal_index=True)
            index = result_bits.get_value(1)
            best.set_value(rank, result.get_value(0))
            where.set_value(rank, index)
            left.set_value(index, -3.0e38)
        in_queue.free_tensor(left)
        store(value_queue, values_gm[row * TOP :], best, TOP)
        store(index_queue, indices_gm[row * TOP :], where, TOP)


def top_k(scores):
    values, indices = np.empty((len(scores), TOP), np.float32), np.empty((len(scores), TOP), np.int32)
    top_k_kernel[CORES](scores, values, indices, *scores.shape)
    return values, indices


def top_k_inputs(rng, rows):
    return (rng.standard_normal((rows, 1024), np.float32),)


def top_k_in_numpy(scores):
    indices = np.argsort(-scores, kind="stable")[:, :TOP]
    return np.take_along_axis(scores, indices, 1), indices


@asc.jit
def attention_kernel(scores, triangle, weights, bands: int, length: int):
    """A causal softmax. A band of rows is read only up to its diagonal, so its width grows down each head."""
    scores_gm, weights_gm, pipe = in_gm(scores), in_gm(weights), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    mask_queue = asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(in_queue, 2, BAND * length * 2)
    pipe.init_buffer(out_queue, 2, BAND * length * 2)
    pipe.init_buffer(mask_queue, 1, BAND * BAND * 4)
    values, total, largest = floats(pipe, BAND * length), floats(pipe, BAND * 8), floats(pipe, BAND * 8)
    mask = load(mask_queue, in_gm(triangle), BAND * BAND)
    for band in range(asc.get_block_idx(), bands, asc.get_block_num()):
        width = band * BAND % length + BAND
        blocks, gap = width // 16, (length - width) // 16
        tile = in_queue.alloc_tensor(F16)
        asc.data_copy(tile, scores_gm[band * BAND * length :], asc.DataCopyParams(BAND, blocks, gap, 0))
        in_queue.enque(tile)
        tile = in_queue.deque(F16)
        asc.cast(values, tile, asc.RoundMode.CAST_NONE, BAND * width)
        in_queue.free_tensor(tile)
        asc.muls(values, values, SCALE, BAND * width)
        diagonal = values[width - BAND :]
        asc.add(diagonal, diagonal, mask, BAND, BAND, asc.BinaryRepeatParams(1, 1, 1, 2 * blocks, 2 * blocks, 2))
        shapes = asc.adv.SoftMaxShapeInfo(BAND, width, BAND, width)
        asc.adv.softmax(values, total, largest, values, asc.adv.SoftmaxTiling(), shape_info=shapes)
        tile = out_queue.alloc_tensor(F16)
        asc.cast(tile, values, asc.RoundMode.CAST_RINT, BAND * width)
        out_queue.enque(tile)
        tile = out_queue.deque(F16)
        asc.data_copy(weights_gm[band * BAND * length :], tile, asc.DataCopyParams(BAND, blocks, 0, gap))
        out_queue.free_tensor(tile)
    mask_queue.free_tensor(mask)


def attention(scores):
    weights, length = np.zeros_like(scores), scores.shape[-1]
    triangle = np.triu(np.full((BAND, BAND), -np.inf, np.float32), 1)
    attention_kernel[CORES](scores, triangle, weights, scores.size // (BAND * length), length)
    return (weights,)


def attention_inputs(rng, rows, length=512):
    return (8 * rng.standard_normal((rows, length), np.float32).astype(np.float16),)


def attention_in_numpy(scores):
    rows, length = scores.shape
    visible = np.arange(length) <= np.arange(rows)[:, None] % length
    return (special.softmax(np.where(visible, scores.astype(float) * SCALE, -np.inf), axis=1),)


class Workload(NamedTuple):
    title: str
    run: Callable  # takes the inputs, and returns a tuple of outputs
    in_numpy: Callable
    inputs: Callable  # takes a random generator and a number of rows
    rows: int

    def check(self, inputs, outputs):
        for got, expected in zip(outputs, self.in_numpy(*inputs), strict=True):
            tolerance = {"rtol": 1e-3, "atol": 1e-7} if got.dtype == np.float16 else {"rtol": 1e-5}
            np.testing.assert_allclose(got, expected, **tolerance)


WORKLOADS = {
    "packed": Workload(
        "Softmax of 600 packed rows, each of another length up to 4,096", packed, packed_in_numpy, packed_inputs, 600
    ),
    "cross_entropy": Workload(
        "Cross-entropy of 120 x 50,257 float16 logits", cross_entropy, cross_entropy_in_numpy, cross_entropy_inputs, 120
    ),
    "top_k": Workload("Top 8 of 400 rows of 1,024 scores", top_k, top_k_in_numpy, top_k_inputs, 400),
    "attention": Workload(
        "Causal attention softmax, 12 heads of 512 x 512 float16", attention, attention_in_numpy, attention_inputs, 6144
    ),
}
