import json

import pytest

from tilemu.emulator.chips import find_chip
from tilemu.frontends.ascendc.projects.layout import Layout

KERNEL = "__global__ void add_custom(GM_ADDR x) {}"
A2, A5 = find_chip("910B3"), find_chip("950")


def project(root, files):
    for name, text in ({"op_host/add.cpp": "", "op_kernel/add.cpp": KERNEL} | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return Layout(root)


def test_a_chip_gets_its_own_sources(tmp_path):
    names = ["arch22/tiling.cpp", "arch35/tiling.cpp", "tiling_arch35.cpp", "op_api/add.cpp", "aclnn_add.cpp"]
    layout = project(tmp_path, {f"op_host/{name}": "" for name in names})

    def sources(chip):
        return [file.relative_to(tmp_path / "op_host").as_posix() for file in layout.sources("op_host", chip)[0]]

    assert sources(A2) == ["add.cpp", "arch22/tiling.cpp"]
    assert sources(A5) == ["add.cpp", "arch35/tiling.cpp", "tiling_arch35.cpp"]


def test_the_kernel_is_the_one_that_the_build_or_the_definition_names(tmp_path):
    cmake = "add_kernel_sources(KERNEL_SRC new.cpp COMPUTE_UNITS ascend950)"
    layout = project(tmp_path, {"op_kernel/new.cpp": KERNEL, "op_kernel/old.cpp": KERNEL, "CMakeLists.txt": cmake})
    found = [layout.kernel("AddCustom", stem, chip).file.stem for stem, chip in [(None, A2), ("old", A2), (None, A5)]]
    assert found == ["add", "old", "new"]


@pytest.mark.parametrize(
    ("cmake", "auto_sync"),
    [
        ("add_ops_compile_options(ALL OPTIONS --cce-auto-sync=off)", False),
        ('npu_op_kernel_options(kernels Add COMPUTE_UNIT Ascend910B OPTIONS "--cce-auto-sync=off")', False),
        ("add_kernel_sources(\n KERNEL_SRC add.cpp\n COMPUTE_UNITS ascend910b\n AUTO_SYNC false)", False),
        ("add_kernel_sources(KERNEL_SRC add.cpp COMPUTE_UNITS ascend950 AUTO_SYNC false)", True),
        ("add_ops_compile_options(Other OPTIONS --cce-auto-sync=off)", True),
        ("# add_ops_compile_options(ALL OPTIONS --cce-auto-sync=off)", True),
    ],
)
def test_auto_sync_in_cmake(tmp_path, cmake, auto_sync):
    assert project(tmp_path, {"op_kernel/CMakeLists.txt": cmake}).kernel("Add", None, A2).auto_sync == auto_sync


@pytest.mark.parametrize("setting", [False, {"ascend910b": False, "ascend950": True}])
def test_auto_sync_in_a_librarys_settings(tmp_path, setting):
    entries = [{"name": "Add", "compute_units": ["ascend910b"], "auto_sync": setting}]
    layout = project(
        tmp_path / "math/add", {"../../scripts/kernel/binary_config/ascendc_config.json": json.dumps(entries)}
    )
    found = [layout.kernel(name, None, chip).auto_sync for name, chip in [("Add", A2), ("Add", A5), ("Sub", A2)]]
    assert found == [False, True, True]


def test_a_macro_that_would_change_nothing_is_refused(tmp_path):
    layout = project(tmp_path, {"op_host/add.h": "#define A 1\nconstexpr int B = 2;\n#ifndef C\n#define C 3\n#endif"})
    layout.check_macro("C", [])
    for name, message in [("A", "set A themselves"), ("B", "set B themselves"), ("D", "no macro in its sources")]:
        with pytest.raises(ValueError, match=message):
            layout.check_macro(name, [])


def test_a_kernel_can_include_from_its_neighbour(tmp_path):
    project(tmp_path / "math/base", {"op_kernel/shared.h": "int shared;"})
    layout = project(tmp_path / "math/add", {"op_kernel/add.h": '#include "../base/shared.h"'})
    assert (layout.neighbours()[0] / "../base/shared.h").read_text() == "int shared;"
