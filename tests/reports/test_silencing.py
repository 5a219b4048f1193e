import warnings

import numpy as np
import pytest
from harness import barrier, launch, local, verdict

import tilemu
from tilemu import asc
from tilemu.emulator.silencing import kinds_ignored_at
from tilemu.emulator.sites import Line


def store(y, count):
    ones = local(asc.float32, 0, 16)
    asc.duplicate(ones, 1.0, 16)
    barrier()
    asc.data_copy(y, ones, count)


def test_an_ignored_error_lets_the_kernel_run_on():
    def kernel(short, y):
        store(short, 16)
        barrier()
        store(y, 12)

    short, y = np.zeros(8, "f4"), np.zeros(16, "f4")
    with tilemu.capture(ignore=["Out_Of_Bounds"]), pytest.warns(tilemu.KernelWarning, match="truncated-copy"):
        assert verdict(launch(kernel, short, y, on_fault="raise")) == {"truncated-copy?"}
    assert y.sum() == 8
    with tilemu.capture(ignore="out-of-bounds"), tilemu.capture(ignore="truncated-copy, state"):
        assert not launch(kernel, short, y).faults


def test_strict_makes_a_warning_an_error():
    y = np.zeros(16, "f4")
    with tilemu.capture(strict=True):
        with pytest.raises(tilemu.KernelError, match="truncated-copy"):
            launch(store, y, 12, on_fault="raise")
        assert not y.any()
        assert verdict(launch(store, y, 12)) == {"truncated-copy"}
        with tilemu.capture(ignore=["truncated-copy"]):
            assert not launch(store, y, 12).faults


def test_a_fault_that_ends_the_launch_cannot_be_ignored():
    def spin():
        while True:
            barrier()

    with tilemu.capture(ignore="sync", budget=100):
        assert verdict(launch(spin)) == {"sync"}


def test_an_unknown_kind_lists_the_kinds():
    with pytest.raises(ValueError, match=r"'paddin'.*out-of-bounds.*padding"), tilemu.capture(ignore=["paddin"]):
        pass


def test_a_comment_silences_its_kind_on_its_line():
    def kernel(y):
        store(y, 12)  # tilemu: ignore[truncated-copy]
        barrier()
        store(y, 12)  # tilemu: ignore[race]

    with tilemu.capture(strict=True):
        (fault,) = launch(kernel, np.zeros(16, "f4")).faults
    assert Line(*fault.stack[0]).source.endswith("ignore[race]")


@pytest.mark.parametrize(("text", "kinds"), [
    ("Add(a, b, c, n);  // tilemu: ignore[race]", {"race"}),
    ("Add(a, b, c, n); /* TILEMU:ignore[ Race , non_finite ] */\r", {"race", "non-finite"}),
    ("add(a, n // 2)  # noqa: E501  # tilemu: ignore[stale] it's meant", {"stale"}),
    ("add(\n    a, ')',\n)  # tilemu: ignore[race]", {"race"}),
    ("add(a)\nadd(b)  # tilemu: ignore[race]", set()),
    ('printf("# tilemu: ignore[race]")', set()),
])  # fmt: skip
def test_comments_in_either_language(tmp_path, text, kinds):
    (path := tmp_path / "kernel.asc").write_text(text + "\n")
    assert kinds_ignored_at(Line(str(path), 1)) == kinds


@pytest.mark.parametrize("comment", ["tilemu: ignore[rice]", "tilemu: ignore"])
def test_a_comment_with_no_known_kind_is_an_error(tmp_path, comment):
    (path := tmp_path / "kernel.asc").write_text(f"Add(a); // {comment}\n")
    with pytest.raises(ValueError, match=r"kernel\.asc:1, .*the kinds are .*race"):
        kinds_ignored_at(Line(str(path), 1))


def test_a_warning_shows_its_source_line_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        launch(store, np.zeros(16, "f4"), 12)
    (warning,) = caught
    text = warnings.formatwarning(warning.message, warning.category, warning.filename, warning.lineno)
    assert text.count("asc.data_copy(y, ones, count)") == 1
