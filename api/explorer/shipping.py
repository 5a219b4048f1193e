"""Sending a launch function to another process, also a lambda or one from a notebook, which pickle refuses."""

import io
import linecache
import marshal
import sys
from types import CodeType
from typing import Any

import cloudpickle

from tilemu import compat


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Code keeps its file name and source, from which faults take their lines and buffers their names."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        return super().reducer_override(value)


def _code(data: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(data)
    linecache.cache[code.co_filename] = (sum(map(len, lines)), None, lines, code.co_filename)
    return code


def pack(value: object) -> tuple[bytes, bool]:
    _Pickler(out := io.BytesIO()).dump(value)
    return out.getvalue(), "asc" in sys.modules


def unpack(data: bytes, imports_asc: bool) -> Any:
    if imports_asc:
        compat.install()
    return cloudpickle.loads(data)
