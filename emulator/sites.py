"""Where in a kernel's source a call comes from. Only a front end can tell, so it hands a site over with each call."""

import linecache
import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input")


class Line(NamedTuple):
    filename: str
    lineno: int

    def __str__(self) -> str:
        return f"{_short_name(self.filename)}:{self.lineno}"

    @property
    def source(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """One call in the source, reached through one chain of callers.

    Sites are compared by identity, so a front end makes each one once and a loop reuses it.
    """

    line: Line
    callers: tuple[Line, ...] = ()
    """Within the kernel, innermost first."""
    name: str | None = None
    """The variable that the call declares, if it makes a tensor, a queue or a pool."""
    placed: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    """The records that `trace.place` has made for it."""

    def __str__(self) -> str:
        return str(self.line)


NOWHERE = Site(Line("", 0))


@lru_cache(maxsize=256)
def _short_name(filename: str) -> str:
    return "cell" if _NOTEBOOK_CELL.search(filename) else os.path.basename(filename)
