"""What a program's DWARF says: the line of each address, the kernels' parameter types, and the user's structs."""

import os
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from tilemu.frontends.ascendc.source import ENTRY_PREFIX

# A type is a NumPy name, or one of {"pointer": type}, {"array": type, "count": n} and
# {"struct": name, "size": bytes, "fields": [[name, offset, type], ...]}. None is one that Python cannot fill.
Type = Any

_STRUCTS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_TRANSPARENT = ["DW_TAG_typedef", *(f"DW_TAG_{kind}_type" for kind in ("const", "volatile", "restrict", "reference"))]
_ENCODINGS = {4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint"}
_HALVES = {"Float16<5>": "float16", "Float16<8>": "bfloat16"}


def read(program: Path, user_files: Collection[str], with_types: bool) -> dict[str, Any]:
    """Data for JSON. `lines` has rows of (address, filename, lineno, column), with "" outside the user's code."""
    found: dict[str, Any] = {"lines": [], "entries": {}, "structs": []}
    with program.open("rb") as file:
        dwarf = ELFFile(file).get_dwarf_info(relocate_dwarf_sections=False)
        for unit in dwarf.iter_CUs():
            table = dwarf.line_program_for_CU(unit)
            files = [name if name in user_files else "" for name in _filenames(table)] if table else []
            if any(files):
                found["lines"] += _rows(table, files)
                if with_types:
                    _collect(unit.get_top_DIE(), files, found)
    found["lines"].sort(key=lambda row: (row[0], bool(row[1])))
    return found


@lru_cache(maxsize=64)
def table_at(program: Path, address: int) -> tuple[str, int, bytes] | None:
    """The name, the address and the first contents of the variable that has this address."""
    with program.open("rb") as file:
        elf: Any = ELFFile(file)
        for symbol in elf.get_section_by_name(".symtab").iter_symbols():
            start, size = symbol["st_value"], symbol["st_size"]
            if symbol["st_info"]["type"] == "STT_OBJECT" and start <= address < start + size:
                file.seek(next(elf.address_offsets(start)))
                return f"the table {_last_name(symbol.name)}", start, file.read(size)
    return None


def _last_name(symbol: str) -> str:
    """A C++ symbol has each name after its length."""
    name, rest = symbol, symbol * symbol.startswith("_Z")
    while part := re.search(r"(\d+)(\D.*)", rest):
        name, rest = part[2][: int(part[1])], part[2][int(part[1]) :]
    return name


def _filenames(table: Any) -> list[str]:
    """By the numbers that DWARF 4 gives them, from 1."""
    folders = [b"", *table["include_directory"]] if table["version"] < 5 else table["include_directory"]
    paths = [os.path.join(folders[entry.dir_index], entry.name) for entry in table["file_entry"]]
    return [""] * (table["version"] < 5) + [os.path.abspath(os.fsdecode(path)) for path in paths]


def _rows(table: Any, files: list[str]) -> Iterator[tuple[int, str, int, int]]:
    inside = discarded = False
    starts = True
    for state in filter(None, (entry.state for entry in table.get_entries())):
        discarded = state.address == 0 if starts else discarded  # the linker kept another copy of this function
        starts = state.end_sequence
        filename = "" if state.end_sequence else files[state.file]
        if not discarded and (state.line or state.end_sequence) and (filename or inside):
            inside = bool(filename)
            yield state.address, filename, state.line, state.column


def _collect(scope: Any, files: list[str], found: dict[str, Any]) -> None:
    for entry in scope.iter_children():
        if entry.tag == "DW_TAG_variable" and _name(entry).startswith(ENTRY_PREFIX):
            function = _target(_target(entry))
            types = [_type(_target(parameter)) for parameter in function.iter_children()]
            found["entries"][_name(entry).removeprefix(ENTRY_PREFIX)] = types
        elif entry.tag == "DW_TAG_namespace" and _name(entry) not in ("std", "__gnu_cxx", "tilemu", "AscendC"):
            _collect(entry, files, found)
        elif entry.tag in _STRUCTS and files[_value(entry, "decl_file", 0)]:
            layout = _type(entry, follows_pointers=False)
            found["structs"] += [layout] if layout and layout not in found["structs"] else []
            _collect(entry, files, found)


def _value(entry: Any, name: str, default: Any = None) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return default if attribute is None else attribute.value


def _name(entry: Any) -> str:
    return os.fsdecode(_value(entry, "name", b""))


def _target(entry: Any) -> Any:
    """The entry of its type, past aliases and qualifiers. None is void."""
    while "DW_AT_type" in entry.attributes:
        if (entry := entry.get_DIE_from_attribute("DW_AT_type")).tag not in _TRANSPARENT:
            return entry
    return None


def _type(entry: Any, follows_pointers: bool = True) -> Type:
    if entry is None:
        return None
    if entry.tag == "DW_TAG_pointer_type":
        return {"pointer": _type(_target(entry), False) if follows_pointers else None}
    if entry.tag == "DW_TAG_base_type":
        encoding = _value(entry, "encoding")
        return "bool" if encoding == 2 else f"{_ENCODINGS.get(encoding, 'uint')}{8 * _value(entry, 'byte_size')}"
    if entry.tag == "DW_TAG_enumeration_type":
        return _type(_target(entry))
    if entry.tag == "DW_TAG_array_type":
        layout = _type(_target(entry), False)
        for axis in reversed(list(entry.iter_children())):
            layout = layout and {"array": layout, "count": _value(axis, "count", _value(axis, "upper_bound", -1) + 1)}
        return layout
    if entry.tag not in _STRUCTS or _value(entry, "declaration"):
        return None
    return _HALVES.get(_name(entry)) or _struct(entry)


def _struct(entry: Any) -> Type:
    fields = []
    for member in entry.iter_children():
        if member.tag in ("DW_TAG_member", "DW_TAG_inheritance") and not _value(member, "declaration"):
            offset, layout = _value(member, "data_member_location", 0), _type(_target(member), False)
            if layout is None or _value(member, "bit_size") or not isinstance(offset, int):
                return None
            # A base class or an anonymous union lends its fields.
            inner: list[Any] = [[_name(member), 0, layout]] if _name(member) else layout["fields"]
            fields += [[name, offset + start, kind] for name, start, kind in inner]
    return {"struct": _name(entry) or "the struct", "size": _value(entry, "byte_size"), "fields": fields}
