"""Source lines: where in the user's code something happened."""

import linecache
import os
import re
import sys
from types import FrameType, TracebackType
from typing import NamedTuple

KERNEL_MARK = "__tilemu_kernel__"  # present in the builtins of every @asc.jit function
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input")
_ASSIGNMENT = re.compile(r"([\w.]+)\s*(?::[^=]+)?=[^=]")


class Line(NamedTuple):
    filename: str
    lineno: int

    def __str__(self) -> str:
        name = "cell" if _NOTEBOOK_CELL.search(self.filename) else os.path.basename(self.filename)
        return f"{name}:{self.lineno}"

    @property
    def source(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()

    @property
    def target(self) -> str | None:
        """The variable that this line assigns."""
        assignment = _ASSIGNMENT.match(self.source)
        return assignment[1] if assignment else None


NOWHERE = Line("", 0)


def is_library(frame: FrameType) -> bool:
    """Whether the frame is tilemu's own; its built-in kernels count as user code."""
    return KERNEL_MARK not in frame.f_builtins and frame.f_globals.get("__name__", "").startswith("tilemu.")


def user_line(otherwise: Line = NOWHERE) -> Line:
    """The innermost line of user code that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame and is_library(frame):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else otherwise


def user_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without tilemu's frames, so that it ends at the kernel's line."""
    if traceback is None:
        return None
    traceback.tb_next = user_frames(traceback.tb_next)
    return traceback.tb_next if is_library(traceback.tb_frame) else traceback
