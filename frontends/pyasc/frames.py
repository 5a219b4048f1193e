"""The sites of a Python kernel, read from its frames."""

import ast
import linecache
import re
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from sys import _getframe
from types import CodeType, FrameType, TracebackType
from typing import Any, cast

from tilemu.emulator import reporting
from tilemu.emulator.runtime.tensors import core_at
from tilemu.emulator.sites import Line, Site
from tilemu.kernels.callers import is_library, user_frame

_ASSIGNMENT = re.compile(r"([\w.]+)\s*(?::[^=]+)?=[^=]")
_SEVERAL_TARGETS = re.compile(r"[\w.]+(?:\s*,\s*[\w.]+)+\s*=[^=]")
_FRAMES_KEPT = 256

Sites = dict[int, Site]  # those of one function under one chain of callers, by the position in its bytecode


class SiteFinder:
    """Asking a frame for its line and its callers is slow, so a launch does that once for each site."""

    def __init__(self, launch_site: Site) -> None:
        self._launch_site = launch_site
        self.of_frame: dict[FrameType, Sites] = {}  # a frame's callers never change
        self._of_function: dict[tuple[Site | None, int], tuple[Sites, tuple[Line, ...], CodeType]] = {}

    def find(self, frame: FrameType | None) -> Site:
        """The site of the innermost user frame from this one outward."""
        return self._find(frame) or self._launch_site

    def _find(self, frame: FrameType | None) -> Site | None:
        frame = frame if frame in self.of_frame else user_frame(frame)
        if frame is None:
            return None
        if (sites := self.of_frame.get(frame)) and (site := sites.get(frame.f_lasti)):
            return site
        caller, code = self._find(frame.f_back), frame.f_code
        key = (caller, id(code))
        if key not in self._of_function:  # holding the code keeps its id unique
            self._of_function[key] = {}, (caller.line, *caller.callers) if caller else (), code
        sites, callers, _ = self._of_function[key]
        if len(self.of_frame) > _FRAMES_KEPT:
            self.of_frame.clear()
        self.of_frame[frame] = sites
        if frame.f_lasti not in sites:
            line = Line(code.co_filename, frame.f_lineno)
            sites[frame.f_lasti] = Site(line, callers, _declared_name(line, frame))
        return sites[frame.f_lasti]


def _declared_name(line: Line, frame: FrameType) -> str | None:
    """The variable that the running call is assigned to, also in `a, b = f(), g()`."""
    source = line.source
    if assignment := _ASSIGNMENT.match(source):
        return assignment[1]
    if not _SEVERAL_TARGETS.match(source):
        return None
    _, _, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    indent = linecache.getline(*line).index(source)
    with suppress(SyntaxError):  # the statement goes on below
        match ast.parse(source).body[0]:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = zip(targets, values, strict=True)
                return next((ast.unparse(name) for name, value in pairs if value.col_offset + indent == column), None)
    return None


finder: ContextVar[SiteFinder] = ContextVar("tilemu.sites", default=cast(SiteFinder, reporting.NoCore()))  # noqa: B039
_current_finder = finder.get


def here() -> Site:
    """The site in the kernel that has called the caller of this function."""
    frame, found = _getframe(2), _current_finder()
    try:
        return found.of_frame[frame][frame.f_lasti]
    except KeyError:
        pass  # so that an error in `find` is not chained to this one
    return found.find(frame)


def in_kernel() -> bool:
    return isinstance(_current_finder(), SiteFinder)


def report(kind: str, summary: str, cure: str = "", **options: Any) -> None:
    """Report a fault of the running core, at the kernel's line."""
    core_at(here()).report(kind, summary, cure, **options)


def warn_unportable(summary: str, cure: str = "", site: Site | None = None, about: str | None = None) -> None:
    """Report what pyasc would reject, or translate to something else. That is no matter of one core."""
    core = core_at(site or here())
    core.log.add("portability", "warning", core.index, core.site, summary, cure, about)


def user_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without tilemu's frames, so that it ends at the kernel's line."""
    if traceback is None:
        return None
    traceback.tb_next = user_frames(traceback.tb_next)
    return traceback.tb_next if is_library(traceback.tb_frame) else traceback
