from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from timing.timed import K, cycles, local, run

from tilemu import asc

BANK = 65536


def add(dst, src0, src1, repeats=16, call=asc.add, **strides):
    def body(core, x, y):
        z = local(dst)
        a = local(src0)
        b = local(src1)
        call(z, a, b, 64, repeats, asc.BinaryRepeatParams(**strides))

    return run(body).estimate()


@pytest.mark.parametrize(
    ("addresses", "strides", "per_repeat", "kinds"),
    [
        ((2 * BANK, 0, BANK + 256), {}, 1, []),
        ((2 * BANK, 0, BANK), {}, 2, ["read-read"]),
        ((2 * BANK, 0, 8192 + 32), {}, 2, ["read-read"]),
        ((2 * BANK, 0, 0), {}, 1, []),
        ((0, 0, BANK + 256), {}, 1, []),
        ((8192, 0, BANK + 256), {}, 1, []),
        ((8192 + 256, 0, BANK + 256), {}, 1, []),
        ((8192 + 32, 0, BANK + 256), {}, 1 + K.read_write_conflict, ["read-write"]),
        ((2 * BANK, 0, BANK + 256), {"src0_blk_stride": 0}, 1, []),
        ((2 * BANK, 0, BANK + 256), {"src0_blk_stride": 16}, 8, ["read-read"]),
        ((2 * BANK, 0, BANK + 256), {"dst_blk_stride": 8, "dst_rep_stride": 64}, 4, ["write-write"]),
        ((2 * BANK, 0, BANK + 256), {"dst_blk_stride": 144, "dst_rep_stride": 1}, 8, ["write-write"]),
        ((2 * BANK, 0, BANK + 256), {"dst_blk_stride": 145, "dst_rep_stride": 1}, 1, []),
    ],
)
def test_layouts(addresses, strides, per_repeat, kinds):
    estimate = add(*addresses, **strides)
    assert cycles(estimate.pipe_us["V"]) == pytest.approx(22 + 16 * per_repeat)
    assert [conflict.kind for conflict in estimate.bank_conflicts] == kinds
    assert cycles(sum(conflict.us for conflict in estimate.bank_conflicts)) == pytest.approx(16 * (per_repeat - 1))


@given(st.tuples(*[st.integers(0, 33)] * 9))
def test_any_walk_costs_what_counting_block_by_block_gives(numbers):
    firsts, block_strides, repeat_strides = numbers[:3], numbers[3:6], numbers[6:]
    firsts = [firsts[0] + 1024, firsts[1], firsts[2] + 2048]
    expected = 22
    for repeat in range(5):
        dst, *sources = (
            [first + repeat * step + i * stride for i in range(8)]
            for first, stride, step in zip(firsts, block_strides, repeat_strides, strict=True)
        )
        sides = set(dst), set(sources[0] + sources[1])
        expected += max(max(Counter(block % 16 for block in side).values()) for side in sides)
        written, *read = ([(block // 2048, block % 16) for block in blocks] for blocks in (dst, *sources))
        expected += K.read_write_conflict * any(banks != written and set(banks) & set(written) for banks in read)
    strides = dict(zip(asc.BinaryRepeatParams._fields, block_strides + repeat_strides, strict=True))
    assert cycles(add(*(32 * first for first in firsts), 5, **strides).pipe_us["V"]) == pytest.approx(expected)


def test_a_slow_instruction_hides_a_conflict():
    estimate = add(2 * BANK, 0, BANK, call=asc.div)
    assert cycles(estimate.pipe_us["V"]) == pytest.approx(29 + 16 * 2)
    assert not estimate.bank_conflicts


def test_a_conflict_names_its_line_and_buffers():
    def body(core, x, y):
        left = local(0)
        right = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, BANK, 8192)
        for _ in range(50):
            asc.mul(left, left, right, 8192)

    estimate = run(body).estimate()
    (conflict,) = estimate.bank_conflicts
    assert conflict.line.source == "asc.mul(left, left, right, 8192)"
    assert [buffer.start for buffer in conflict.buffers] == [0, BANK]
    assert cycles(conflict.us) == pytest.approx(50 * 128)
    assert "right" in str(conflict)
    assert estimate.bottleneck.name == "bank conflicts"
    assert str(conflict.line) in estimate.bottleneck.reason
