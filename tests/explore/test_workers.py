import multiprocessing
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster
from explore.explored import count_up_kernel, double, double_kernel
from tqdm import tqdm

import tilemu
from tilemu import asc
from tilemu.explorer import workers


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        # The scheduler serves HTTP even without a dashboard, so that too gets a free port on loopback.
        addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as cluster, Client(cluster) as client:
            yield client.get_executor()
    elif request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        with ThreadPoolExecutor(3) as pool:
            yield pool


def test_an_executor_gives_the_same_table(executor):
    kernel = asc.jit(double_kernel.fn)  # not importable, like one from a notebook
    x, y = np.ones((2, 8192), np.float32)
    explore = partial(
        tilemu.explore,
        lambda tile, cores: kernel[cores](x, y, x.size // cores, tile, 2),
        {"tile": [512, 1000, 1024, 65536], "cores": [1, 2, 4]},
        soc="910B3",
    )
    spread = explore(executor=executor)
    assert spread.to_json() == explore().to_json()
    assert len(spread.legal) == 6


def test_an_operator_on_an_executor(executor):
    explore = partial(tilemu.explore, "softmax", {"tile": range(1, 300)}, shape=(16, 512), dtype="half")
    spread, here = explore(executor=executor), explore()
    assert spread.to_json() == here.to_json()
    assert spread.best.tiling == here.best.tiling


def test_points_that_need_data_do_not_see_each_other(executor):
    counter = np.array([300], np.int32)
    sweep = tilemu.explore(lambda n: count_up_kernel[1](counter), {"n": range(12)}, executor=executor)
    assert len({row.task_us for row in sweep.legal}) == 1
    assert counter[0] == 300


def test_more_batches_than_are_in_flight(executor, monkeypatch):
    monkeypatch.setattr(workers, "_IN_FLIGHT", 2)
    monkeypatch.setattr(workers, "_LONGEST_BATCH", 2)
    sweep = tilemu.explore(lambda n: double(8192), {"n": range(11)}, executor=executor)
    assert [row["n"] for row in sweep] == list(range(11))


def test_a_bug_on_a_worker_is_raised(executor):
    with pytest.raises(KeyError):
        tilemu.explore(lambda tile: {}[tile], {"tile": [1, 2]}, executor=executor)


@pytest.mark.parametrize("threads", [0, 1])
def test_an_interrupted_launch_keeps_the_rows_before_it(threads):
    def launch(n):
        if n >= 5:
            raise KeyboardInterrupt
        double(4096)

    with ThreadPoolExecutor(1) as pool:
        sweep = tilemu.explore(launch, {"n": range(600)}, executor=pool if threads else None)
    assert [row["n"] for row in sweep] == list(range(5))
    assert sweep.interrupted
    assert "595 untried" in str(sweep)


def test_ctrl_c_keeps_finished_rows_and_cancels_the_rest(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts by ignoring it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    returned, started = threading.Event(), []

    def launch(n):
        started.append(n)
        if n == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            returned.wait(30)
        double(1024)

    with ThreadPoolExecutor(1) as pool:
        sweep = tilemu.explore(launch, {"n": range(100)}, executor=pool)
        returned.set()
    assert [row["n"] for row in sweep] == list(range(20))
    assert started == list(range(21))


@pytest.mark.parametrize("progress", [True, False])
def test_progress_goes_to_stderr(progress, monkeypatch, capsys):
    monkeypatch.setattr(workers, "tqdm", lambda **options: tqdm(**options | {"delay": 0, "mininterval": 0}))
    tilemu.explore(double, {"tile": [1024, 2048, 4096]}, progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert ("2/3" in err) == progress
