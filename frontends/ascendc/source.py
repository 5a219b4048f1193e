"""Preprocessed source: its kernels, and the few constructs that only the vendor's compiler knows.

After the preprocessor, includes, macros, `#if` and comments need no care here. Edits leave every line where it is.
"""

import codecs
import linecache
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tilemu.emulator.sites import Line
from tilemu.frontends.ascendc.compiler import error_at

ENTRY_PREFIX = "tilemu_entry_"  # of the variables whose debug information has the kernels' types

_MARKER = re.compile(rb'# (?<![^\n]# )(\d+) "(.*)"([ \d]*)')  # at a line's start; ^ would be ten times slower
_LITERAL = re.compile(
    rb"""R"([^(\s]*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|(?<![\da-fA-F])'(?:\\.|[^'\\\n])+'|^#.*""", re.M
)
_LANDMARK = re.compile(rb"namespace\s*([\w:]*)\s*\{|[{}]|\b__(?:global|cube)__\b|\b__mix__\s*\(([^)]*)\)|<< ?<")
_DECLARATOR = re.compile(rb"\bvoid\b.*?([\w:]+)\s*(<[^(]*>)?\s*(?<!__attribute__)\((?!\()", re.DOTALL)
_CALLEE = re.compile(rb"(?:::\s*)?(?:\w+\s*(?:::|\.|->)\s*)*\w+\s*$")
_PARAMETER = re.compile(rb"[\w>][\s*&]+(?:(?:const|__restrict|__restrict__)\s+)*(\w+)\s*(?:\[\w*\]\s*)?(?:=.*)?$", re.S)
_NESTING = {ord(c): 1 for c in "(<[{"} | {ord(c): -1 for c in ")>]}"}


class Declaration(NamedTuple):
    """A kernel that a source defines."""

    name: str  # with its namespaces
    parameters: list[str]
    is_template: bool
    filename: str
    lineno: int


def user_files(text: bytes) -> list[str]:
    """The files of a unit that are neither the system's nor ours."""
    first_flags: dict[bytes, bytes] = {}
    for _, name, flags in _MARKER.findall(text):
        first_flags.setdefault(name, flags)
    return [_path(name) for name, flags in first_flags.items() if b"3" not in flags and not name.startswith(b"<")]


def _path(escaped: bytes) -> str:
    return os.path.normpath(os.fsdecode(codecs.escape_decode(escaped)[0]))


def quoted(filename: str) -> bytes:
    return b'"%s"' % re.sub(rb"[^\w/. -]", lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(filename))


def read_lines(filename: str) -> list[str]:
    """Python's own reader gives up on a file with GBK comments."""
    try:
        with Path(filename).open(encoding="utf-8-sig", errors="replace") as file:
            return file.readlines()
    except OSError:  # a name from a #line
        return []


def quote_from(lines: dict[str, list[str]]) -> None:
    """Let reports quote the sources as they were compiled."""
    linecache.cache.update({name: (0, None, text, name) for name, text in lines.items()})


class Unit:
    """One source file with all that it includes."""

    def __init__(self, text: bytes) -> None:
        self.text, self.kernels = text, list[Declaration]()
        self._markers = list(_MARKER.finditer(text))
        self._edits: list[tuple[int, int, bytes]] = []
        self._code = self._bare_code()
        scopes: list[bytes] = []  # for each open brace, its namespace if it has one
        for landmark in _LANDMARK.finditer(self._code, len(self._code) - len(self._code.lstrip())):
            token = landmark[0]
            if token.endswith(b"{"):
                scopes.append(landmark[1] or b"")
            elif token == b"}":
                scopes[-1:] = []
            elif token.startswith(b"<"):
                self._launch(*landmark.span())
            else:
                self._qualifier(landmark, scopes)

    def _bare_code(self) -> bytes:
        """The text with blanks in place of all but the user's code, and of its strings."""
        files, code = set(user_files(self.text)), bytearray(b" " * len(self.text))
        for marker, end in zip(self._markers, [m.start() for m in self._markers[1:]] + [len(code)], strict=True):
            if _path(marker[2]) in files:
                code[marker.end() : end] = _LITERAL.sub(lambda m: b" " * len(m[0]), self.text[marker.end() : end])
        return bytes(code)

    def rewritten(self) -> bytes:
        pieces, done = list[bytes](), 0
        for start, end, new in sorted(self._edits):
            pieces += self.text[done:start], new
            done = end
        return b"".join([*pieces, self.text[done:]])

    def _line(self, position: int) -> Line:
        marker = self._markers[bisect_right(self._markers, position, key=re.Match.start) - 1]
        return Line(_path(marker[2]), int(marker[1]) + self.text.count(b"\n", marker.end(), position) - 1)

    def _qualifier(self, landmark: re.Match[bytes], scopes: list[bytes]) -> None:
        start, end = landmark.span()
        self._edits.append((start, end, re.sub(rb"[^\n]", b" ", landmark[0])))
        if landmark[0] != b"__global__":
            if not (landmark[2] or b"").strip().startswith(b"0"):
                raise error_at(self._line(start), "this kernel runs on the cube core, which tilemu does not emulate")
            return
        head = max(self._code.rfind(stop, 0, start) for stop in b";{}") + 1
        if not (declarator := _DECLARATOR.search(self._code, head)):
            return  # the compiler will say what is wrong
        *parameters, rest = self._split(declarator.end())
        is_definition = re.match(rb"[^;{]*\{", self._code[rest.start : rest.start + 4096])
        if is_definition and not declarator[2]:  # a specialisation is found through its template
            texts = [self._code[part].strip() for part in parameters]
            found = [_PARAMETER.search(text) for text in texts if text not in (b"", b"void")]
            names = [match[1].decode() if match else f"argument {index + 1}" for index, match in enumerate(found)]
            name = b"::".join(filter(None, [*scopes, declarator[1]])).decode()
            is_template = bool(re.search(rb"\btemplate\b", self._code[head : declarator.end()]))
            self.kernels.append(Declaration(name, names, is_template, *self._line(declarator.start(1))))

    def _split(self, start: int) -> Iterator[slice]:
        """The items of the list that opens before `start`, and then what follows it."""
        depth = 0
        for position in range(start, len(self._code)):
            depth += _NESTING.get(self._code[position], 0)
            if depth < 0 or (depth == 0 and self._code[position] == ord(",")):
                yield slice(start, position)
                start = position + 1
            if depth < 0:
                break
        yield slice(start, None)

    def _launch(self, start: int, end: int) -> None:
        """See Launcher in bridge.h."""
        code, before = self._code, len(self._code[:start].rstrip())
        name_end, depth = before, 0
        while name_end and (depth or code[name_end - 1] in b">]"):  # back over template arguments or an index
            name_end -= 1
            depth += _NESTING.get(code[name_end], 0)
        callee = _CALLEE.search(code, max(0, name_end - 512), name_end)
        closing = re.compile(rb">> ?>(?=\s*\()").search(code, end)
        if callee and callee[0].strip() == b"operator":
            return
        if not (callee and closing):
            raise error_at(self._line(start), "a launch is written kernel<<<blocks, nullptr, stream>>>(arguments)")
        name = b" ".join(code[callee.start() : before].split())
        self._edits += [
            (callee.start(), callee.start(), b"::tilemu::Launcher([=](auto... tilemu_arguments) { "),
            (start, end, b'(tilemu_arguments...); }, "%s", ' % name),
            (*closing.span(), b")"),
        ]
        # NULL would become a long on its way through the lambda.
        nulls = re.compile(rb"\b__null\b").finditer(code, closing.end(), code.find(b";", closing.end()))
        self._edits += [(*null.span(), b"nullptr") for null in nulls]
