"""The user's C++ compiler: finding it, running it, and cutting its messages down to the user's lines."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from tilemu.emulator.sites import Line

# Without optimisation each line keeps its own code and each call its frame. runtime/hooks.h answers the sanitizers.
_COMMON = "-std=c++17 -fno-omit-frame-pointer -fdiagnostics-color=never"
_USER = "-O0 -g -gdwarf-4 -w -fno-builtin -ffp-contract=off -fno-threadsafe-statics -fstack-clash-protection"
_WATCH = "-fstack-protector-strong -fsanitize=thread,integer-divide-by-zero"
_GCC = (
    "-fsanitize=bounds -fpermissive -Wno-narrowing -fmax-errors=1 -ftrack-macro-expansion=0 "
    "--param=tsan-instrument-func-entry-exit=0"
)
_CLANG = (
    "-fno-sanitize=undefined -fsanitize=array-bounds -ferror-limit=1 -fstandalone-debug -Wno-c++11-narrowing "
    "-Wno-unknown-warning-option -Wno-missing-template-arg-list-after-template-kw "
    "-mllvm -tsan-instrument-read-before-write "
    "-mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-instrument-atomics=0"
)
_DIAGNOSTIC = re.compile(r"(?:.*/ld[\w.]*: )?(?P<file>[^:]+):(?P<line>\d+):(?:\d+:)? *(?P<text>.*)")
_ERROR = re.compile(r"(?:fatal )?error: |(?=undefined reference|multiple definition)")
_NOTES_SHOWN = 4
_REASON = re.compile(r"deduced conflicting types.*|(?:no known conversion|cannot convert) .*")


class CompileError(Exception):
    """A source does not compile or link, or there is no compiler. The message is the compiler's, at the user's line."""

    line: Line | None = None
    reason = ""  # the message without the line


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str

    @property
    def user_flags(self) -> list[str]:
        return f"{_COMMON} {_USER} {_CLANG if 'clang' in self.version else _GCC} {_WATCH}".split()

    @property
    def runtime_flags(self) -> list[str]:
        calls = "-fno-optimize-sibling-calls" * ("clang" in self.version)  # unwinding from its tail calls loses a frame
        return f"{_COMMON} -O1 -g0 -fno-exceptions -fasynchronous-unwind-tables -U_FORTIFY_SOURCE {calls}".split()

    def start(self, *arguments: str | Path) -> "subprocess.Popen[bytes]":
        return _start([*self.command, *arguments])

    def link(self, objects: Sequence[str | Path], program: Path) -> str | None:
        """The linker's complaint, if it has one."""
        return finish(self.start(*objects, "-o", program, "-no-pie", "-pthread", "-Wl,--as-needed"))[1]


def find_compiler() -> Compiler:
    if sys.platform != "linux":
        raise CompileError("Ascend C needs Linux here, as the vendor's toolkit does; use WSL or a container")
    return _find(os.environ.get("CXX", ""), os.environ.get("PATH", os.defpath))


@lru_cache(maxsize=8)
def _find(chosen: str, path: str) -> Compiler:
    commands = [[chosen] if os.path.isfile(chosen) else shlex.split(chosen)] if chosen.strip() else _usual_commands()
    for name, *options in commands:
        if found := shutil.which(name, path=path):
            version, complaint = finish(_start([found, *options, "--version"]))
            if complaint is None:
                return Compiler((found, *options), version.decode(errors="replace"))
    if chosen.strip():
        raise CompileError(f"CXX={chosen} is no C++ compiler that runs; unset it, or name g++ or clang++")
    raise CompileError("Ascend C needs a C++ compiler: install g++ or clang++, or run: pip install 'tilemu[cpp]'")


def _usual_commands() -> list[list[str]]:
    zig = find_spec("ziglang")
    return [["g++"], ["clang++"]] + ([[str(Path(zig.origin).with_name("zig")), "c++"]] if zig and zig.origin else [])


def _start(command: Sequence[str | Path]) -> "subprocess.Popen[bytes]":
    """In a process group of its own, so that `stop` reaches the programs that the compiler starts."""
    pipes = subprocess.DEVNULL, subprocess.PIPE, subprocess.PIPE
    environment = os.environ | {"LC_ALL": "C"}  # messages are picked by their English words
    return subprocess.Popen(command, 0, None, *pipes, env=environment, process_group=0)


def finish(job: "subprocess.Popen[bytes]") -> tuple[bytes, str | None]:
    """A job's output, and its messages if it failed."""
    try:
        output, messages = job.communicate()
    finally:
        stop(job)
    return output, messages.decode(errors="replace") if job.returncode else None


def stop(job: "subprocess.Popen[bytes]") -> None:
    if job.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.communicate()


def first_error(messages: str, user_files: Collection[str] | None = None) -> tuple[Line | None, str, list[str]]:
    """The user's line, the first error and its notes. An error in our headers goes to the line that led there."""
    messages = re.sub(r"ld.lld: (error: .*)\n>>> referenced by .*\((.*:\d+)\)", r"\2: \1", messages)
    found = [
        (Line(os.path.normpath(match["file"]), int(match["line"])), match["text"])
        for match in map(_DIAGNOSTIC.fullmatch, messages.splitlines())
        if match
    ]
    at = next((index for index, (_, text) in enumerate(found) if _ERROR.match(text)), None)
    if at is None:
        return None, "\n".join(messages.strip().splitlines()[:10]), []
    end = next((index for index in range(at + 1, len(found)) if _ERROR.match(found[index][1])), len(found))
    error, context = found[at], found[:at] + found[at + 1 : end]
    own = [(line, text) for line, text in (error, *context) if user_files is None or line.filename in user_files]
    reasons = [reason[0] for _, text in context if (reason := _REASON.search(text))]
    notes = [*list(dict.fromkeys(reasons))[:2], *dict.fromkeys(f"{line}: {text}" for line, text in own[1:])]
    return (own[0][0] if own else None), _ERROR.sub("", error[1], count=1), notes[:_NOTES_SHOWN]


def error_at(line: Line | None, text: str, notes: Sequence[str] = ()) -> CompileError:
    heading = [f"{line}: error: {text}", f"    {line.source}"] if line else [text]
    error = CompileError("\n".join([*heading, *(f"  {note}" for note in notes)]))
    error.line, error.reason = line, "\n  ".join([text, *notes])
    return error
