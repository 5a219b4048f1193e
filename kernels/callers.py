"""The line of the user's Python that has called into tilemu."""

from sys import _getframe
from types import FrameType

from tilemu.emulator.sites import NOWHERE, Line, Site


def is_library(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").startswith("tilemu."))


def user_frame(frame: FrameType | None) -> FrameType | None:
    """The innermost frame from this one outward that is not tilemu's."""
    while frame and is_library(frame):
        frame = frame.f_back
    return frame


def caller_site() -> Site:
    frame = user_frame(_getframe(1))
    return Site(Line(frame.f_code.co_filename, frame.f_lineno)) if frame else NOWHERE
