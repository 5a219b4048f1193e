"""A summary of faults as a file: JSON for scripts, and SARIF 2.1.0 for code review tools."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tilemu import __version__

if TYPE_CHECKING:
    from tilemu.emulator.faults import Fault
    from tilemu.summary import Summary

Json = dict[str, Any]


def report_path(text: str) -> Path:
    """Checked before a long run, and absolute in case the program changes directory."""
    path = Path(os.path.abspath(text))
    if path.suffix.lower() not in (".json", ".sarif"):
        raise ValueError(f"a report's name ends in .json or .sarif, and {text!r} does not")
    existing = next(place for place in (path, *path.parents) if place.exists())
    if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
        raise ValueError(f"cannot write a report to {text}")
    return path


def write_report(summary: Summary, path: Path, root: Path) -> None:
    """SARIF names files relative to `root`, which review tools take for the top of the repository."""
    is_sarif = path.name.lower().endswith((".sarif", ".sarif.json"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(_sarif(summary, root) if is_sarif else _json(summary), indent=2) + "\n")


def _json(summary: Summary) -> Json:
    return {
        "tilemu": __version__,
        "completed": summary.completed,
        "launches": summary.launches,
        "errors": summary.errors,
        "warnings": summary.warnings,
        "faults": [asdict(fault) | {"message": fault.message} for fault in summary.faults],
    }


def _sarif(summary: Summary, root: Path) -> Json:
    rules = [{"id": kind} for kind in sorted({fault.kind for fault in summary.faults})]
    run = {
        "tool": {"driver": {"name": "tilemu", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": summary.completed}],
        "originalUriBaseIds": {"SRCROOT": {"uri": root.as_uri().rstrip("/") + "/"}},
        "results": [_result(fault, root) for fault in summary.faults],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(fault: Fault, root: Path) -> Json:
    here = _location(fault.filename, fault.lineno, root, fault.source)
    frames = [here, *(_location(*caller, root) for caller in fault.stack)]
    text = f"{fault.summary}. {fault.cure}".strip()
    return {
        "ruleId": fault.kind,
        "level": fault.severity,
        "message": {"text": text.replace("](", "] (")},  # or a viewer would make a link of it
        "locations": [here],
        "stacks": [{"frames": [{"location": frame} for frame in frames]}],
        "occurrenceCount": max(1, fault.count),
    }


def _location(filename: str, lineno: int, root: Path, source: str = "") -> Json:
    path = root / filename
    if path.is_relative_to(root):
        artifact = {"uri": quote(os.fsencode(path.relative_to(root).as_posix())), "uriBaseId": "SRCROOT"}
    else:
        artifact = {"uri": path.as_uri()}
    region = {"startLine": lineno, **({"snippet": {"text": source}} if source else {})}
    return {"physicalLocation": {"artifactLocation": artifact, **({"region": region} if lineno > 0 else {})}}
