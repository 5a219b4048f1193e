import numpy as np
import pytest
from timing.timed import MIB, K, local, run, stream, streamed

from tilemu import asc

TILE = 32768  # elements


def reads(mib, passes=1, cores=48, soc="910B1", bypass=False, tiles=(TILE,)):
    """Each core reads its share, pass after pass."""

    def body(core, x, y):
        if bypass:
            x.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        a, each = local(0, TILE), mib * MIB // 4 // cores
        for tile in tiles * passes:
            for start in range(core * each, (core + 1) * each, tile):
                asc.data_copy(a, x[start], tile)

    return run(body, cores, soc)


def gbps(estimate, mib):
    return mib * MIB / (estimate.core_us - estimate.setup_us) / 1e3


def test_bandwidth_grows_with_cores_up_to_the_shared_limit():
    rates = [gbps(reads(96, cores=cores).estimate(), 96) for cores in (1, 2, 4, 8, 16, 32, 48)]
    assert rates[:2] == pytest.approx([K.miss_gbps, 2 * K.miss_gbps], rel=0.02)
    assert np.all(np.diff(rates) > 0)
    assert 0.95 * K.gm_gbps < rates[-1] < K.gm_gbps


def test_the_bottleneck_is_the_pipe_then_the_shared_memory():
    assert reads(96, cores=2).estimate().bottleneck.name == "MTE2"
    assert reads(96).estimate().bottleneck.name == "GM bandwidth"
    assert reads(96).estimate("warm").bottleneck.name == "L2 bandwidth"


def test_the_small_chip_has_half_the_bandwidth():
    assert gbps(reads(80, cores=40, soc="910B4").estimate(), 80) == pytest.approx(K.gm_gbps / 2, rel=0.03)


@pytest.mark.parametrize(
    ("mib", "options", "l2", "hit_rate"),
    [
        (48, {}, "cold", 0),
        (48, {}, "warm", 1),
        (384, {}, "warm", 0.5),
        (48, {"passes": 4}, "cold", 0.75),
        (144, {"passes": 2}, "cold", 0.5),
        (144, {"passes": 2, "soc": "910B4", "cores": 36}, "cold", 0),
        (288, {"passes": 2}, "cold", 0),
        (48, {"passes": 2, "bypass": True}, "warm", 0),
        (48, {"tiles": (TILE, TILE // 2)}, "cold", 0.5),
        (288, {"tiles": (TILE, TILE // 2)}, "cold", 0),
    ],
)
def test_l2_keeps_what_fits(mib, options, l2, hit_rate):
    assert reads(mib, **options).estimate(l2).l2_hit_rate == pytest.approx(hit_rate, abs=0.1)


def test_what_was_stored_is_a_hit():
    def body(core, x, y):
        asc.data_copy(y, local(0), 4096)
        asc.data_copy(local(0), y, 4096)

    assert run(body).estimate().l2_hit_rate == 1


def test_stores_are_free_until_l2_overflows():
    def us_per_mib(mib, **options):
        return streamed(mib * MIB // 4, 12288, 48, **options).core_us / mib

    read = MIB / K.gm_gbps / 1e3
    assert us_per_mib(72) == pytest.approx(read, rel=0.1)
    assert us_per_mib(288) == pytest.approx(read * (1 + K.write_back), rel=0.05)
    assert 1.2 * read < us_per_mib(288, in_place=True) < us_per_mib(288)


def strided_reads(burst, pitch, first=0, cores=1, together=False, bypass=False):
    """64 rows at a time, left to right."""

    def body(core, x, y):
        if bypass:
            x.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        a = local(0, TILE)
        for band in range(4):
            top = ((0 if together else core) * 4 + band) * 64
            for left in range(0, 4096, burst):
                start = (first + top * pitch + left) // 4
                asc.data_copy_pad(a, x[start], asc.DataCopyExtParams(64, burst, pitch - burst))

    return run(body, cores).estimate()


@pytest.mark.parametrize("cores", [1, 48])
def test_short_or_unaligned_bursts_are_slower(cores):
    def us(*args):
        return strided_reads(*args, cores=cores).pipe_us["MTE2"]

    assert us(128, 4096) > us(256, 4096) > us(512, 4096) == pytest.approx(us(2048, 4096))
    assert us(2048, 4100) > 1.02 * us(2048, 4096)
    assert us(512, 4096, 32) > us(2048, 4096, 32) > us(2048, 4096, 512)


def test_bursts_off_the_512_byte_grid_can_drop_a_core_to_70_percent():
    aligned, shifted = (strided_reads(512, 4096, first).pipe_us["MTE2"] for first in (0, 32))
    assert aligned / shifted == pytest.approx(0.7, abs=0.02)


def test_l2_joins_short_bursts_and_cores_that_read_together_take_turns():
    cached, bypassing, together = (
        strided_reads(128, 4096, cores=48, **options).core_us
        for options in ({}, {"bypass": True}, {"bypass": True, "together": True})
    )
    assert bypassing > 1.25 * cached
    assert together > 1.5 * bypassing


def test_the_spelling_of_a_copy_makes_no_difference():
    def us(call, *how):
        return run(lambda core, x, y: call(local(0), x, *how)).estimate().task_us

    assert us(asc.data_copy, 4096) == us(asc.data_copy_pad, asc.DataCopyExtParams(1, 16384))
    assert us(asc.data_copy, 4096) == us(asc.data_copy, asc.DataCopyParams(128, 4))


def test_atomic_stores_are_slower():
    def body(core, x, y, atomic):
        if atomic:
            asc.set_atomic_add(asc.float32)
        for i in range(20):
            asc.data_copy(y[i * 16384], local(0), 16384)

    plain, atomic = (run(lambda *args, atomic=atomic: body(*args, atomic)).estimate() for atomic in (False, True))
    assert atomic.pipe_us["MTE3"] == pytest.approx(K.atomic * plain.pipe_us["MTE3"], rel=0.02)
    assert plain.bottleneck.name == "MTE3"


def test_contention_hides_behind_vector_work():
    alone = streamed(MIB // 8, 4096, calls=20).core_us
    assert streamed(48 * MIB // 8, 4096, 48, calls=20).core_us == pytest.approx(alone, rel=0.01)


def test_compute_cannot_start_before_the_shared_loads_are_done():
    estimate = streamed(48 * 16384, 16384, 48, buffers=1, calls=10)
    loads = 48 * 65536 / K.gm_gbps / 1e3
    assert estimate.core_us > estimate.setup_us + loads + estimate.pipe_us["V"]


@pytest.mark.parametrize("buffers", [1, 2])
def test_longer_tiles_and_a_warm_l2_never_cost_time_in_a_long_stream(buffers):
    runs = [run(stream(4 * MIB, tile, 16, buffers), 16) for tile in (1024, 2048, 4096, 8192)]
    cold, warm = ([launch.estimate(l2).task_us for launch in runs] for l2 in ("cold", "warm"))
    assert cold == sorted(cold, reverse=True)
    assert np.all(np.less(warm, cold))
