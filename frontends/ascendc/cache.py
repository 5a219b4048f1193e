"""Builds on disk, one folder for each digest. A folder appears whole or not at all, so processes need no lock."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

LIMIT = 256 << 20  # bytes; beyond them the builds used longest ago are removed
_IN_USE = 60  # seconds after its last use in which a folder is left alone


def root() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TILEMU_CACHE") or Path(caches, "tilemu")).absolute() / "ascendc"


def digest(*parts: str | bytes) -> str:
    summed = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        summed.update(b"%d " % len(data))
        summed.update(data)
    return summed.hexdigest()[:32]


def folder(key: str, files: Iterable[str], fill: Callable[[Path], object]) -> Path:
    """The folder for a digest. If it is new, `fill` makes its `files`."""
    final = root() / key
    with suppress(FileNotFoundError, NotADirectoryError):
        os.utime(final)
        if all((final / name).is_file() for name in files):
            return final
        _discard(final)  # a cleaner of old files has been at it
    try:
        root().mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=root()))
    except OSError as error:
        raise OSError(f"cannot keep builds in {root()} ({error.strerror}); set TILEMU_CACHE to a folder") from None
    try:
        fill(draft)
        with suppress(OSError):  # another process was quicker
            draft.rename(final)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _trim()
    return final


def _discard(entry: Path) -> None:
    """It leaves under another name, so that nobody finds half of it."""
    with suppress(OSError), tempfile.TemporaryDirectory(dir=root()) as trash:
        entry.rename(Path(trash, entry.name))


def _trim() -> None:
    entries = []
    for entry in os.scandir(root()):
        with suppress(OSError):  # another process is removing it
            entries.append((entry.stat().st_mtime, sum(file.stat().st_size for file in os.scandir(entry)), entry.path))
    total = 0
    for used, size, path in sorted(entries, reverse=True):
        total += size
        if total > LIMIT and used < time.time() - _IN_USE:
            _discard(Path(path))
