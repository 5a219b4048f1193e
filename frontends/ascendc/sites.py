"""From the return addresses of a call to its site: the user's lines, and the name of what it declares."""

import linecache
import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tilemu.emulator.sites import NOWHERE, Line, Site

_VARIABLE = r"(?:this\s*->\s*)?(?P<name>[\w.]+(?:\[[^\]]*\])*)"
_ASSIGNED = rf"{_VARIABLE}\s*=[^=]|>\s+(?P<declared>\w+)\s*[({{]"
_OWNER = (
    rf"InitBuf\w+\s*\(\s*{_VARIABLE}|(?P<declared>\w+)\s*(?:\.|->)\s*(?:template\s+)?(?:Alloc|EnQ|DeQ|Free|Get\b|GetW)"
)
# How to find the name, for each call that declares something.
_NAMES = {
    "new_queue": _OWNER,
    "new_buffer": _OWNER,
    "new_pool": _OWNER,
    "tensor_by_address": _ASSIGNED,
    "malloc": r"&\s*\(?\s*(?P<name>[\w.]+)\s*\)*\s*,",
}
_OPEN_LOOP = re.compile(r"\bwhile\s*\(|\bdo\b|\bfor\s*\([^;]*;\s*;")


class SiteTable:
    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        """`rows` are the lines of debug_info.read."""
        self._rows, self._addresses = rows, [row[0] for row in rows]

    def site(self, call: str, addresses: Sequence[int]) -> Site:
        rows = [self._rows[at - 1] for address in addresses if (at := bisect_right(self._addresses, address))]
        rows = [row for row in rows if row[1]]
        if not rows:
            return NOWHERE
        first, *callers = lines = [Line(filename, lineno) for _, filename, lineno, _ in rows]
        # A launch adds frames of its own on the launching line, and an entry one on the kernel's first.
        callers = [line for line, inner in zip(callers, lines, strict=False) if line != inner]
        return Site(first, tuple(callers), _name(call, first, rows[0][3]))


def _name(call: str, line: Line, column: int) -> str | None:
    if call not in _NAMES:
        return None
    text = " ".join(line.source.split())
    if text.endswith(("(", ",")):
        text += " " + line._replace(lineno=line.lineno + 1).source
    if not re.search(_NAMES[call], text):  # a declaration that was wrapped before the call
        before = line._replace(lineno=line.lineno - 1).source
        text = f"{before} {text}" if before.endswith("=") else text
    matches = list(re.finditer(_NAMES[call], text))
    # Columns count in the preprocessed line, which has single spaces after its indent.
    column -= linecache.getline(*line).find(line.source)
    match = next((match for match in reversed(matches) if match.start() < column), matches[0] if matches else None)
    return match and next(filter(None, match.groups()))


@lru_cache(maxsize=1024)
def is_in_open_loop(site: Site) -> bool:
    """Whether the call or a caller stands in a loop that is not counted, going by the indents of the source.

    A load that is such a loop's test looks like any other when its signal is already there.
    """
    for filename, lineno in (site.line, *site.callers):
        indent = math.inf
        for text in map(str.expandtabs, reversed(linecache.getlines(filename)[:lineno])):
            code = text.partition("//")[0].strip()
            if code not in ("", "{") and code[0] != "#" and text.find(code) < indent:
                indent = text.find(code)
                if _OPEN_LOOP.search(code):
                    return True
    return False
