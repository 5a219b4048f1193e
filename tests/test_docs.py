"""Every Python snippet in the docs runs, every link leads somewhere, and generated pages are current."""

import re
import runpy
from pathlib import Path

import pytest

from tilemu.emulator.faults import SEVERITIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("error::tilemu.KernelWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", text, flags=re.S)):
        assert (page.parent / target).exists(), target
    for source, name in re.findall(r"^```cpp\n(// (\S+)\n.*?)^```", text, re.S | re.M):
        (tmp_path / name).write_text(source, "utf-8")
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)), "utf-8")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(str(script))


def test_the_generated_files_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    files = runpy.run_path(str(ROOT / "docs" / "generate.py"))["files"]()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "run python docs/generate.py"


def test_the_catalogue_has_every_fault_kind():
    catalogue = (ROOT / "docs" / "faults.md").read_text("utf-8")
    assert dict(re.findall(r"^\| `([\w-]+)` \| (error|warning) \|", catalogue, re.M)) == SEVERITIES
