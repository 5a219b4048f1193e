"""Writes the files that are made from the package itself: python docs/generate.py"""

from pathlib import Path

import stubs
import supported

import tilemu
from tilemu import asc

ROOT = Path(__file__).parents[1]


def files():
    return {
        ROOT / "docs/supported.md": supported.page(),
        ROOT / "api/__init__.pyi": stubs.package_stub(tilemu),
        ROOT / "api/asc/__init__.pyi": str(stubs.Stub(asc)),
        ROOT / "api/asc/adv.pyi": str(stubs.Stub(asc.adv)),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8")
