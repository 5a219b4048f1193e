"""The kernels of `whole_kernels.py` for the Triton interpreter: the same algorithms on the same tiles."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton
import triton.language as tl
from whole_kernels import BAND, LONGEST_ROW, PIECE, SCALE, TOP


def launch(kernel, programs, *arguments):
    kernel[(programs,)](*(torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments))


@triton.jit
def packed_kernel(x, starts, y, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    offsets = tl.load(starts + row) + tl.arange(0, BLOCK)
    inside = offsets < tl.load(starts + row + 1)
    values = tl.load(x + offsets, inside, -float("inf"))
    exp = tl.exp(values - tl.max(values, 0))
    tl.store(y + offsets, exp / tl.sum(exp, 0), inside)


def packed(x, starts):
    y = np.empty_like(x)
    launch(packed_kernel, starts.size - 1, x, starts, y, LONGEST_ROW)
    return (y,)


@triton.jit
def cross_entropy_kernel(logits, labels, losses, CLASSES: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits += row * CLASSES
    largest, total = -3.0e38, 0.0
    for column in range(0, CLASSES, BLOCK):
        offsets = column + tl.arange(0, BLOCK)
        values = tl.load(logits + offsets, offsets < CLASSES, -float("inf")).to(tl.float32)
        new_largest = tl.maximum(largest, tl.max(values, 0))
        total = total * tl.exp(largest - new_largest) + tl.sum(tl.exp(values - new_largest), 0)
        largest = new_largest
    picked = tl.load(logits + tl.load(labels + row)).to(tl.float32)
    tl.store(losses + row, tl.log(total) + largest - picked)


def cross_entropy(logits, labels):
    losses = np.empty(len(labels), np.float32)
    launch(cross_entropy_kernel, len(labels), logits, labels, losses, logits.shape[1], PIECE)
    return (losses,)


@triton.jit
def top_k_kernel(scores, values, indices, COLUMNS: tl.constexpr, K: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, COLUMNS)
    left = tl.load(scores + row * COLUMNS + columns)
    values += row * K
    indices += row * K
    for rank in range(K):
        best, index = tl.max(left, 0, return_indices=True)
        tl.store(values + rank, best)
        tl.store(indices + rank, index)
        left = tl.where(columns == index, -3.0e38, left)


def top_k(scores):
    values, indices = np.empty((len(scores), TOP), np.float32), np.empty((len(scores), TOP), np.int32)
    launch(top_k_kernel, len(scores), scores, values, indices, scores.shape[1], TOP)
    return values, indices


@triton.jit
def attention_kernel(scores, weights, scale, ROWS: tl.constexpr, LENGTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, LENGTH)[None, :]
    offsets, visible = rows * LENGTH + columns, columns <= rows % LENGTH
    values = tl.load(scores + offsets, visible, -float("inf")).to(tl.float32) * scale
    exp = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(weights + offsets, (exp / tl.sum(exp, 1, keep_dims=True)).to(tl.float16), visible)


def attention(scores):
    weights = np.zeros_like(scores)
    launch(attention_kernel, len(scores) // BAND, scores, weights, SCALE, BAND, scores.shape[1])
    return (weights,)
