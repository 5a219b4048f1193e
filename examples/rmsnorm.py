"""RMSNorm over float16 rows, computed in float32. A row is a multiple of 16 long."""

import numpy as np

from tilemu import asc


@asc.jit
def rmsnorm_kernel(x, gamma, y, rows: int, columns: int, epsilon: float):
    x_gm, gamma_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    gamma_gm.set_global_buffer(gamma)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    work = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, columns * 2)
    pipe.init_buffer(out_queue, 2, columns * 2)
    pipe.init_buffer(work, 3 * columns * 4 + 32)
    weights = work.get(asc.float32)
    values, squares, mean = weights[columns:], weights[2 * columns :], weights[3 * columns :]

    half = in_queue.alloc_tensor(asc.float16)
    asc.data_copy(half, gamma_gm, columns)
    in_queue.enque(half)
    half = in_queue.deque(asc.float16)
    asc.cast(weights, half, asc.RoundMode.CAST_NONE, columns)
    in_queue.free_tensor(half)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        half = in_queue.alloc_tensor(asc.float16)
        asc.data_copy(half, x_gm[row * columns :], columns)
        in_queue.enque(half)
        half = in_queue.deque(asc.float16)
        asc.cast(values, half, asc.RoundMode.CAST_NONE, columns)
        in_queue.free_tensor(half)

        asc.mul(squares, values, values, columns)
        asc.reduce_sum(mean, squares, squares, columns)
        # 1.0 / columns would be an integer division: the runtime operand decides the type.
        asc.muls(mean, mean, 1.0 / asc.number(columns, asc.float32), 1)
        asc.adds(mean, mean, epsilon, 1)
        asc.sqrt(mean, mean, 1)  # rsqrt has only 8 good bits
        asc.muls(values, values, 1.0 / mean.get_value(0), columns)
        asc.mul(values, values, weights, columns)

        out = out_queue.alloc_tensor(asc.float16)
        asc.cast(out, values, asc.RoundMode.CAST_RINT, columns)
        out_queue.enque(out)
        out = out_queue.deque(asc.float16)
        asc.data_copy(y_gm[row * columns :], out, columns)
        out_queue.free_tensor(out)


def rmsnorm(x, gamma, epsilon=1e-6, cores=8):
    y = np.empty_like(x)
    rmsnorm_kernel[cores](x, gamma, y, x.shape[0], x.shape[1], epsilon)
    return y


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, gamma = rng.standard_normal((100, 4096)).astype(np.float16), rng.standard_normal(4096).astype(np.float16)
    wide = x.astype(np.float64)
    expected = wide / np.sqrt((wide**2).mean(axis=1, keepdims=True) + 1e-6) * gamma
    np.testing.assert_allclose(rmsnorm(x, gamma), expected, rtol=1e-3, atol=1e-7)
    print("rmsnorm: right and clean")
