"""The kernels of fault_cases.asc in Python. Each is faulty or clean, and a comment gives the report's line."""

from tilemu import asc

F32, UB = asc.float32, asc.TPosition.VECCALC


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def barrier():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def misaligned(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 16)
    asc.data_copy(tile[1 if faulty else 8 :], gm(x)[1:], 8)  # expect misaligned


def ub_overflow(x, y, faulty):
    pipe, size = asc.TPipe(), (40 if faulty else 30) * 1024
    first = asc.TQue(asc.TPosition.VECIN, 2)
    second = asc.TQue(asc.TPosition.VECIN, 2)
    third = asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(first, 2, size)
    pipe.init_buffer(second, 2, size)
    pipe.init_buffer(third, 2, size)  # expect ub-overflow


def library_scratch(x, y, faulty):
    high = asc.LocalTensor(F32, UB, 188416, 64)
    low = asc.LocalTensor(F32, UB, 0, 64)
    choice = asc.LocalTensor(asc.uint16, UB, 256, 16)
    asc.duplicate(high, 1.0, 64)
    asc.duplicate(low, 1.0, 64)
    asc.duplicate(choice, 1, 16)
    if faulty:
        asc.select(low, choice, low, low, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)  # expect overlap


def repeat_count(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 300 * 64)
    asc.duplicate(tile, 1.0, 300 * 64)
    asc.add(tile, tile, tile, 64, 300 if faulty else 255, asc.BinaryRepeatParams())  # expect range


def past_the_argument(x, y, faulty):
    row = asc.LocalTensor(F32, UB, 0, 64)
    asc.data_copy(row, gm(x)[248:], 64 if faulty else 8)  # expect out-of-bounds


def truncated_copy(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 32)
    asc.data_copy(tile, gm(x), 20 if faulty else 24)  # expect truncated-copy


def counter_mode(x, y, faulty):
    asc.set_mask_count()  # expect state
    if not faulty:
        asc.set_mask_norm()


def small_scratch(x, y, faulty):
    src, dst = asc.LocalTensor(F32, UB, 0, 8192), asc.LocalTensor(F32, UB, 32768, 8192)
    total, top = asc.LocalTensor(F32, UB, 65536, 64), asc.LocalTensor(F32, UB, 66560, 64)
    scratch = asc.LocalTensor(asc.uint8, UB, 131072, 256 if faulty else 8192)
    asc.duplicate(src, 1.0, 8192)
    tiling, shapes = asc.adv.SoftmaxTiling(), asc.adv.SoftMaxShapeInfo(8, 1024, 8, 1024)
    asc.adv.softmax(dst, total, top, src, tiling, scratch, shape_info=shapes)  # expect tmp-too-small


def half_arithmetic(x, y, faulty):
    tile = asc.LocalTensor(asc.float16, UB, 0, 16)
    asc.duplicate(tile, 1, 16)
    a, b = tile.get_value(0), tile.get_value(1)
    tile.set_value(2, a + b if faulty else asc.number(a, F32) + asc.number(b, F32))  # expect dtype


def copy_length(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 64)
    asc.data_copy(tile, gm(x), asc.DataCopyParams(1, 65536 + 8 if faulty else 8))  # expect range


def atomics_left_on(x, y, faulty):
    asc.set_atomic_add(F32)  # expect state
    if not faulty:
        asc.set_atomic_none()


def bfloat16_exp(x, y, faulty):
    narrow, wide = asc.LocalTensor(asc.bfloat16, UB, 0, 16), asc.LocalTensor(F32, UB, 32, 16)
    asc.duplicate(narrow, 1, 16)
    if faulty:
        asc.exp(narrow, narrow, 16)  # expect dtype
    else:
        asc.cast(wide, narrow, asc.RoundMode.CAST_NONE, 16)
        asc.exp(wide, wide, 16)


def tanh_in_place(x, y, faulty):
    src, dst = asc.LocalTensor(F32, UB, 0, 64), asc.LocalTensor(F32, UB, 256, 64)
    scratch = asc.LocalTensor(asc.uint8, UB, 4096, 1024)
    asc.duplicate(src, 1.0, 64)
    asc.adv.tanh(src if faulty else dst, src, 64, scratch)  # expect overlap


def undefined_tail(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 104)
    asc.data_copy(tile, gm(x), 96)
    barrier()
    asc.data_copy(gm(y), tile, 104 if faulty else 96)  # expect uninitialized


def missing_flag(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 64)
    asc.data_copy(tile, gm(x), 64)
    if not faulty:
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.abs(tile, tile, 64)  # expect race


def wait_without_set(x, y, faulty):
    if not faulty:
        asc.set_flag(asc.HardEvent.V_MTE3, 1)
    asc.wait_flag(asc.HardEvent.V_MTE3, 1)  # expect sync


def use_after_free(x, y, faulty):
    results = asc.TQue(asc.TPosition.VECOUT, 1)
    asc.TPipe().init_buffer(results, 1, 256)
    tile = results.alloc_tensor(F32)
    if faulty:
        results.free_tensor(tile)
    asc.duplicate(tile[8:], 1.0, 8)  # expect lifetime
    if not faulty:
        results.free_tensor(tile)


def shared_output(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 8)
    asc.duplicate(tile, asc.get_block_idx(), 8)
    barrier()
    asc.data_copy(gm(y)[0 if faulty else 8 * asc.get_block_idx() :], tile, 8)  # expect core-race


def dropped_tail(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 128)
    asc.duplicate(tile, 1.0, 128)
    barrier()
    asc.data_copy(gm(y)[128 * asc.get_block_idx() :], tile, 120 if faulty else 128)  # expect unwritten


def stale_lanes(x, y, faulty):
    through = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    asc.TPipe().init_buffer(through, 1, 256)
    for turn in range(2):
        tile = through.alloc_tensor(F32)
        asc.data_copy(tile, gm(x), 32 if faulty and turn else 64)
        through.enque(tile)
        tile = through.deque(F32)
        asc.data_copy(gm(y)[64 * turn :], tile, 64)  # expect stale
        through.free_tensor(tile)


def zero_padding_in_a_max(x, y, faulty):
    tile, top = asc.LocalTensor(F32, UB, 0, 8), asc.LocalTensor(F32, UB, 32, 8)
    padding = asc.DataCopyPadExtParams(F32, True, 0, 3, 0.0 if faulty else -1e30)
    asc.data_copy_pad(tile, gm(x), asc.DataCopyExtParams(1, 20), padding)
    barrier()
    asc.whole_reduce_max(top, tile, 8, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
    barrier()
    asc.data_copy_pad(gm(y), top, asc.DataCopyExtParams(1, 4))  # expect padding


def overflow(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 8)
    asc.duplicate(tile, 100.0 if faulty else 10.0, 8)
    asc.exp(tile, tile, 8)
    barrier()
    asc.data_copy(gm(y), tile, 8)  # expect non-finite


def cached_store(x, y, faulty):
    tile = asc.LocalTensor(F32, UB, 0, 8)
    gm(y).set_value(0, 1.0)
    if not faulty:
        asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, asc.DcciDst.CACHELINE_OUT, gm(y))
    asc.data_copy(tile, gm(y), 8)  # expect scalar-cache
