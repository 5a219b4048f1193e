import textwrap

import pytest

from tilemu import ascendc

PREAMBLE = """\
#include "kernel_operator.h"
using namespace AscendC;
template <class T> __aicore__ GlobalTensor<T> Gm(__gm__ T* p) { GlobalTensor<T> t; t.SetGlobalBuffer(p); return t; }
"""


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Saves a source under a folder of its own, after three lines of preamble."""

    def save(text, name="k.asc"):
        path = tmp_path_factory.mktemp("sources") / name
        path.write_text(PREAMBLE + textwrap.dedent(text).lstrip("\n"))
        return path

    return save


@pytest.fixture(scope="session")
def compiled(write):
    return lambda text, **options: ascendc.load(write(text), **options)
