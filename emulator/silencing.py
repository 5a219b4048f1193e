"""Which faults the user has asked not to hear of: by `capture(ignore=)`, or by a comment in the kernel."""

import linecache
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tilemu.emulator.faults import SEVERITIES
from tilemu.emulator.sites import Line

_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(#.*|//.*|/\*.*?(?:\*/|$))""")
_DIRECTIVE = re.compile(r"tilemu\s*:\s*ignore\b\s*(?:\[([^\]]*)\])?", re.IGNORECASE)
_LONGEST_CALL = 40  # lines


@dataclass(frozen=True, kw_only=True)
class FaultRules:
    """What a fault does."""

    collect: bool = False
    """Whether a kernel runs on after an error."""
    ignore: frozenset[str] = frozenset()
    """The kinds of fault that are not reported."""
    strict: bool = False
    """Whether a warning counts as an error."""
    quiet: bool = False
    """Whether warnings stay in the run, without going through `warnings`."""


def parse_kinds(names: str | Iterable[str]) -> frozenset[str]:
    """Fault kinds as people write them: one or several, with commas, capitals or underscores."""
    texts = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"fault kinds are strings, such as 'padding', not {names!r}")
    kinds = [part.strip().lower().replace("_", "-") for text in texts for part in text.split(",")]
    for kind in kinds:
        if kind not in SEVERITIES:
            raise ValueError(f"there is no fault kind {kind!r}; the kinds are {', '.join(sorted(SEVERITIES))}")
    return frozenset(kinds)


def kinds_ignored_at(line: Line) -> frozenset[str]:
    """The kinds that `tilemu: ignore[...]` comments name, on any line of the call that starts at `line`."""
    lists = [match[1] or "" for comment in _comments(line) for match in _DIRECTIVE.finditer(comment)]
    try:
        return parse_kinds(lists)
    except ValueError as error:
        raise ValueError(f"in the tilemu: ignore[kind] comment at {line}, {error}") from None


def _comments(line: Line) -> Iterator[str]:
    open_brackets = 0
    for lineno in range(line.lineno, line.lineno + _LONGEST_CALL):
        text = linecache.getline(line.filename, lineno)
        yield from filter(None, _STRING_OR_COMMENT.findall(text))
        code = _STRING_OR_COMMENT.sub("", text)
        open_brackets += code.count("(") - code.count(")")
        if open_brackets <= 0:
            return
